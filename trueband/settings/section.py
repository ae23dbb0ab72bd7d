"""The base of every group of settings, and the messages for settings that are wrong."""

import difflib
import re
from typing import Any, Self

import pydantic

from trueband.errors import InputError


class Section(pydantic.BaseModel):
    """Frozen settings that refuse an unknown name and suggest the nearest known one."""

    model_config = pydantic.ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        defer_build=True,
        hide_input_in_errors=True,
    )

    @pydantic.model_validator(mode="before")
    @classmethod
    def _refuse_unknown_names(cls, given: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for name in given if isinstance(given, dict) else ():
            if name not in known:
                near = difflib.get_close_matches(str(name).lower(), known, n=1)
                hint = f"Did you mean `{near[0]}`?" if near else f"Known: {', '.join(known)}."
                raise ValueError(f"`{name}` is not a setting. {hint}")
        return given

    @classmethod
    def parse(cls, given: dict[str, Any], origin: str = "settings") -> Self:
        """Validate `given`. The error names each setting that is wrong, and its value."""
        try:
            return cls.model_validate(given)
        except pydantic.ValidationError as error:
            faults = "; ".join(_describe(dict(fault)) for fault in error.errors())
        # Raised out here, so that pydantic's error, which holds the settings, is not its context.
        raise InputError(f"{origin}: {faults}")


def _describe(fault: dict[str, Any]) -> str:
    name = ".".join(part for part in fault["loc"] if isinstance(part, str))
    if fault["type"] == "value_error":
        reason = str(fault["ctx"]["error"])
        return f"`{name}`: {reason}" if name else reason
    if fault["type"] == "missing":
        return f"`{name}` is missing"
    value = repr(fault["input"])
    if re.search("[:=@]", value):  # an address in the wrong place may hold a password
        value = f"a {type(fault['input']).__name__}"
    return f"`{name}` is {value}. {fault['msg']}"

"""The recipe: everything that decides which bands come out of given data.

A method's class needs NumPy, so it is imported only to check an option or to fit.
"""

import difflib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import pydantic
from pydantic import Field, field_validator, model_validator

from trueband.conformal.built_in import BUILT_IN
from trueband.errors import InputError
from trueband.settings.section import Section

if TYPE_CHECKING:
    from trueband.conformal.arrays import Bools
    from trueband.conformal.base import Method
    from trueband.conformal.calibrator import Calibrator
    from trueband.conformal.history import ModelHistory
    from trueband.conformal.stream import Stream

METHODS = tuple(BUILT_IN)


class Recipe(Section):
    """A method, the options that every method has, and beside them the method's own.

    `method` is given as a name or as a `Method`, and held as a name. The method's own options are
    held only where they differ from their defaults, so equal recipes compare equal.
    """

    model_config = pydantic.ConfigDict(extra="allow")

    method: str = "adaptive"
    coverage: Annotated[tuple[float, ...], Field(min_length=1, max_length=20)] = (0.8,)
    window: Annotated[int, Field(ge=2)] | None = None
    class_score: Literal["lac", "aps"] = "lac"
    flat: Annotated[float, Field(ge=0)] | None = None
    top_share: Annotated[float, Field(gt=0, lt=1)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_names(cls, given: Any) -> Any:
        """Section's check, for names that depend on the method."""
        if not isinstance(given, dict):
            return given
        common = {name: value for name, value in given.items() if name in cls.model_fields}
        name, options = _named(given.get("method", "adaptive"))
        options |= {name: value for name, value in given.items() if name not in common}
        if options or name not in BUILT_IN:
            options = _checked(name, options)
        return common | options | {"method": name}

    @field_validator("coverage", mode="before")
    @classmethod
    def _one_or_several(cls, given: Any) -> Any:
        return given if isinstance(given, list | tuple) else (given,)

    @field_validator("coverage")
    @classmethod
    def _fractions(cls, levels: tuple[float, ...]) -> tuple[float, ...]:
        for level in levels:
            if not 0 < level < 1:
                raise ValueError(f"{level:g} is not a fraction between 0 and 1, such as 0.8.")
        return tuple(dict.fromkeys(levels))

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        """Read the recipe of an artifact or a warehouse, which is never refused for its method.

        Release 0.1.0 stored every method's options, so those that do not apply are dropped. A
        method that is no longer installed keeps its name and options, and fails only in `build`.
        """
        common = {name: value for name, value in stored.items() if name in cls.model_fields}
        options = {name: value for name, value in stored.items() if name not in common}
        name = common.pop("method", "adaptive")
        if options or name not in BUILT_IN:
            with suppress(InputError):
                options = _checked(name, _accepted(name, options))
        return cls.parse(common, "the stored recipe").model_copy(update=options | {"method": name})

    @property
    def options(self) -> dict[str, Any]:
        """The method's own options that differ from their defaults."""
        return dict(self.model_extra or {})

    @property
    def window_length(self) -> int:
        """The dates of outcomes in the rolling window."""
        return self.window or _class(self.method).default_window

    def variants(self, methods: Sequence[str], given: Mapping[str, Any]) -> "list[Recipe]":
        """Make a recipe for each of `methods`, or for this one, with `given` over its options.

        Each gets the options that it has. One that none of them has is refused.
        """
        merged = self.model_dump() | dict(given)
        common = {name: value for name, value in merged.items() if name in Recipe.model_fields}
        options = {name: value for name, value in merged.items() if name not in common}
        names = [_named(method)[0] for method in methods or [common["method"]]]
        accepted = {name: _accepted(name, options) for name in names}
        unused = {
            option: value
            for option, value in options.items()
            if not any(option in own for own in accepted.values())
        }
        # Parsing a recipe with the unused options refuses them, and says why.
        return [
            Recipe.parse(common | own | unused | {"method": name}, "options")
            for name, own in accepted.items()
        ]

    def build(self) -> "Method":
        """Return the method, with its options."""
        return _class(self.method).model_validate(self.options)

    def calibrator(
        self, history: "ModelHistory", shared: "Bools | None" = None, *, quantiles: bool = True
    ) -> "Calibrator":
        """Set the method to work on a model. It fits on the `shared` symbols, or on all.

        Without `quantiles` it gives only bands, which is quicker.
        """
        from trueband.confidence import ConfidenceFilter

        streams = self.streams(history, shared, quantiles=quantiles)
        calibrator = self.build().calibrator(streams)
        return ConfidenceFilter(calibrator, self.top_share) if self.top_share else calibrator

    def streams(
        self, history: "ModelHistory", shared: "Bools | None" = None, *, quantiles: bool = True
    ) -> "dict[str, Stream]":
        """Return each horizon as the method sees it. The arguments are those of `calibrator`."""
        from trueband.conformal.bounds import ModelBounds
        from trueband.conformal.stream import Stream

        method, streams = self.build(), {}
        # Artifacts keep the name "aps" for the rule that could give an empty set.
        score = "aps_inclusive" if self.class_score == "aps" else self.class_score
        bounds = ModelBounds(history.streams.values(), shared)
        for horizon, own in history.streams.items():
            streams[horizon] = Stream(
                own, method, self.coverage, score, shared, model_bounds=bounds, quantiles=quantiles
            )
        return streams


def _class(name: str) -> "type[Method]":
    from trueband.conformal.base import find_method

    return find_method(name)


def _named(method: Any) -> tuple[str, dict[str, Any]]:
    """The name of a method that is given as a name or an object, and the object's options."""
    if isinstance(method, str):
        name = method.strip()
        return name.lower() if name.lower() in BUILT_IN else name, {}
    from trueband.conformal.base import Method, register

    if isinstance(method, Method):
        return register(type(method)), method.model_dump(mode="json", exclude_defaults=True)
    raise InputError(f"`method` is {method!r}. Give a name, or an instance of trueband.Method.")


def _accepted(method: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that the method has, and takes these values for."""
    try:
        _class(method).model_validate(options)
    except pydantic.ValidationError as error:
        refused = {fault["loc"][0] for fault in error.errors() if fault["loc"]}
        return {name: value for name, value in options.items() if name not in refused}
    return dict(options)


def _checked(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options as the method reads them, less its defaults. None leaves one to the method."""
    method = _class(name)
    if taken := sorted(set(method.model_fields) & set(Recipe.model_fields)):
        raise InputError(f"Every recipe has `{taken[0]}`. Give {name}'s option another name.")
    for option, value in options.items():
        if option not in method.model_fields and (value is not None or not _owners(option)):
            raise InputError(_not_an_option(name, option))
    given = {option: value for option, value in options.items() if value is not None}
    try:
        return method.model_validate(given).model_dump(mode="json", exclude_defaults=True)
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
    option = ".".join(map(str, fault["loc"][:1])) or "method"
    value = f" is {given[option]!r}" if option in given else ""
    raise InputError(f"`{option}`{value}. {fault['msg']} for the method {name}.")


def _owners(option: str) -> list[str]:
    return [name for name in BUILT_IN if option in _class(name).model_fields]


def _not_an_option(method: str, option: str) -> str:
    if owners := _owners(option):
        return (
            f"`{option}` is not an option of the method {method}. Remove it, or use a method that "
            f"has it: {', '.join(owners)}."
        )
    known = [*Recipe.model_fields, *_class(method).model_fields]
    near = difflib.get_close_matches(str(option).lower(), known, n=1)
    hint = f"Did you mean `{near[0]}`?" if near else f"Known: {', '.join(known)}."
    return f"`{option}` is not a setting. {hint}"

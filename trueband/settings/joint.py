"""The totals and paths that a project declares, to have them backtested and monitored."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from trueband.errors import InputError
from trueband.horizon import by_length, horizon_name
from trueband.settings.section import Section


class _Joint(Section):
    """Some of one model's forecasts of each date. With no list, all symbols or all horizons."""

    model: str | None = None
    symbols: tuple[str, ...] = ()
    horizons: tuple[str, ...] = ()
    coverage: Annotated[float, Field(gt=0, lt=1)] | None = None

    @field_validator("symbols", "horizons", mode="before")
    @classmethod
    def _one_or_several(cls, given: Any) -> Any:
        several = given if isinstance(given, list | tuple) else [given]
        return tuple(str(it) if isinstance(it, int) else it for it in several)

    @field_validator("horizons")
    @classmethod
    def _in_order(cls, given: tuple[str, ...]) -> tuple[str, ...]:
        try:
            return tuple(sorted({horizon_name(it, nowcast=True) for it in given}, key=by_length))
        except InputError as error:
            raise ValueError(str(error)) from None


class Total(_Joint):
    """A weighted sum over symbols and horizons. With `per = "symbol"`, one for each symbol."""

    weights: dict[str, float] = {}  # noqa: RUF012 (pydantic copies defaults)
    per: Literal["symbol"] | None = None

    @model_validator(mode="after")
    def _symbols_are_named_once(self) -> Self:
        if self.weights and self.symbols:
            raise ValueError("`weights` names the symbols already. Leave out `symbols`.")
        return self


class Path(_Joint):
    """For each symbol, a band for each of several horizons, which all hold together."""


class Declared(NamedTuple):
    """A total or a path, with the model that it is of. `name` is "total:NAME" or "path:NAME"."""

    name: str
    model: str
    section: Total | Path

    @property
    def symbols(self) -> tuple[str, ...]:
        """The symbols that it names, if any."""
        return tuple(getattr(self.section, "weights", ())) or self.section.symbols


def declared(
    totals: Mapping[str, Total],
    paths: Mapping[str, Path],
    aliases: Mapping[str, str],
    models: Collection[str],
) -> list[Declared]:
    """Find the model of each total and path, or refuse one that names none of `models`."""
    usual = aliases.get("default") or aliases.get("champion")
    usual = next(iter(models)) if len(models) == 1 else usual
    found = []
    for kind, sections in (("total", totals), ("path", paths)):
        for name, section in sections.items():
            model = aliases.get(section.model, section.model) if section.model else usual
            if model not in models:
                fault = (
                    f"names the model {model}, which the log lacks" if model else "has no `model`"
                )
                raise InputError(
                    f"[{kind}s.{name}] {fault}. Give it one of {', '.join(sorted(models))}."
                )
            found.append(Declared(f"{kind}:{name}", str(model), section))
    return found

"""Turns a Python caller's paths, dates and keywords into what the operations take."""

from collections.abc import Iterable, Mapping
from datetime import date, datetime
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, overload

from trueband.errors import InputError
from trueband.operations.sources import KINDS, Reading
from trueband.settings.moment import moment

if TYPE_CHECKING:
    import numpy as np

Place: TypeAlias = str | PathLike[str]
When: TypeAlias = "str | date | np.datetime64"
_DATE_LENGTH = len("2024-03-01")
_Item = TypeVar("_Item")


def time_text(time: "When | None", name: str) -> str | None:
    """Write a time in ISO form, in UTC. A date stays a date."""
    read = moment(None if time is None else str(time), name)
    is_date = len(str(time)) <= _DATE_LENGTH
    return None if read is None else (read.date() if is_date else read).isoformat()


def end_of(time: str | None) -> datetime | None:
    """Read `time_text`. A date stands for its last moment."""
    read = moment(time, "The time")
    is_date = read is not None and len(str(time)) <= _DATE_LENGTH
    return datetime.combine(read, datetime.max.time()) if read and is_date else read


@overload
def path(place: None) -> None: ...
@overload
def path(place: Place) -> Path: ...
def path(place: Place | None) -> Path | None:
    """Make a path, with `~` expanded as a shell would."""
    return None if place is None else Path(place).expanduser()


def several(given: _Item | Iterable[_Item] | None) -> tuple[_Item, ...]:
    """Gather what may be given as one value, as several, or not at all."""
    if isinstance(given, Iterable) and not isinstance(given, str):
        return tuple(given)
    return () if given is None else (given,)


def source_text(source: Place, name: str) -> str:
    """Write a path or an address as text."""
    if not isinstance(source, str | PathLike):
        raise InputError(
            f"`{name}` is a {type(source).__name__}. A project reads files and databases: save it "
            "with `to_parquet`, and give the path. `trueband.backtest`, `trueband.fit` and "
            "`Project.load().bands` take data frames."
        )
    return fspath(source)


def named_sources(*sources: Place | None) -> dict[str, str | None]:
    """Name the forecasts, prices and actuals, given in that order."""
    return {
        kind: None if it is None else source_text(it, kind)
        for kind, it in zip(KINDS, sources, strict=True)
    }


def reading_of(keywords: Mapping[str, Any]) -> tuple[Reading, dict[str, Any]]:
    """Part the keywords on how to read, such as `columns` and `sheet`, from the settings."""
    from trueband.settings.source import Source

    rest = dict(keywords)
    columns = rest.pop("columns", None) or {}
    if not isinstance(columns, Mapping):
        raise InputError('`columns` maps our names to yours, as in {"symbol": "Ticker"}.')
    pairs = tuple(f"{ours}={','.join(several(theirs))}" for ours, theirs in columns.items())
    how = {
        name: tuple(map(str, several(rest.pop(name))))
        for name in Source.model_fields
        if name in rest and name != "source"
    }
    lists = {it: [*several(rest[it])] for it in ("features", "categorical", "by") if it in rest}
    return Reading(pairs, how), rest | lists

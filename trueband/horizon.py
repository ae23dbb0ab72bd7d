"""Horizons: a number of steps such as 5, or a duration such as 5d."""

import re
from datetime import timedelta

from trueband.errors import InputError

_UNITS = {"w": 604_800, "d": 86_400, "h": 3_600, "min": 60, "s": 1}
_FORM = re.compile(r"(-?\d{1,7})(?:\.0*)?\s*(w|d|h|min|s)?")


def _parts(horizon: object, nowcast: bool) -> tuple[int, str | None]:
    match = _FORM.fullmatch(str(horizon).strip().lower())
    if not match or (int(match[1]) < 1 and (match[2] or not nowcast)):
        raise InputError(
            f"{horizon!r} is not a horizon. Give a number of steps, such as 5, "
            "or a duration, such as 90min, 6h, 5d or 2w."
        )
    return int(match[1]), match[2]


def horizon_name(horizon: object, *, nowcast: bool = False) -> str:
    """The one spelling that streams are keyed by: 5, 5.0 and "5" all give "5".

    With `nowcast`, 0 and -1 are horizons too: those of forecasts for the present and the past.
    """
    count, unit = _parts(horizon, nowcast)
    return f"{count}{unit or ''}"


def duration(horizon: object) -> timedelta | None:
    """The length of a horizon such as 5d. None for a number of steps."""
    count, unit = _parts(horizon, nowcast=True)
    return timedelta(seconds=count * _UNITS[unit]) if unit else None


def by_length(horizon: str) -> tuple[bool, float]:
    """A key that sorts horizons from the shortest, those in steps before any durations."""
    count, unit = _parts(horizon, nowcast=True)
    return unit is not None, count * _UNITS.get(unit or "", 1)

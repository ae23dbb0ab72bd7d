"""Calendars: what one step of a horizon is, such as a weekday, a month or 15 minutes."""

from contextlib import suppress

from trueband.errors import InputError
from trueband.horizon import duration, horizon_name

NAMED = ("weekdays", "days", "weeks", "months", "quarters", "years")
CHOICES = f"{', '.join(NAMED)}, or a duration such as 1h or 15min"
HOW_TO_SET = (
    "Name the calendar with `--calendar`, or as `calendar` in trueband.toml or in Python: "
    f"{CHOICES}."
)
_UNITS = {"w": 604_800, "d": 86_400, "h": 3_600, "min": 60, "s": 1}


def calendar_name(calendar: object) -> str:
    """The one spelling of a calendar.

    >>> [calendar_name(given) for given in ("Months", "7d", "60min")]
    ['months', 'weeks', '1h']
    """
    name = str(calendar).strip().lower()
    if name in NAMED:
        return name
    with suppress(InputError):
        if length := duration(horizon_name(name)):
            name = length_name(int(length.total_seconds()))
            return {"1d": "days", "1w": "weeks"}.get(name, name)
    raise InputError(f"{calendar!r} is not a calendar. Give {CHOICES}.")


def length_name(seconds: int) -> str:
    """A length of time in the largest unit that measures it, such as 90min or 2w."""
    return next(f"{seconds // size}{unit}" for unit, size in _UNITS.items() if seconds % size == 0)

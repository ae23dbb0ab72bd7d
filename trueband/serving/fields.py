"""Reads the fields of one request, and names the field in any error. Standard library only."""

import math
from collections.abc import Collection, Iterable
from datetime import date, datetime
from functools import lru_cache
from itertools import pairwise
from typing import Any

from trueband.errors import InputError

OVERFLOW = "The band overflows: `prediction`, `lower`, `upper` or `scale` is huge."


def text(value: Any, field: str) -> str | None:
    """Spell a name as artifacts do: 7203 and 7203.0 are "7203"; NaN and "" are not given."""
    if value is None or isinstance(value, str):
        return value or None
    if not hasattr(value, "__float__"):
        raise InputError(f"`{field}` is {value!r}, which is not text.")
    return None if value != value else str(value).removesuffix(".0")


def number(value: Any, field: str) -> float:
    """Return a finite float, or raise an error that names the field."""
    if value is None:
        raise InputError(f"`{field}` is missing.")
    try:
        if not isinstance(value, bool) and math.isfinite(value):
            return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"`{field}` is {value!r:.40}, which is not a finite number.")


def optional(value: Any, field: str) -> float | None:
    """Read a number that a row may leave out, as None or as NaN."""
    absent = value is None or (isinstance(value, float) and math.isnan(value))
    return None if absent else number(value, field)


def optional_scale(value: Any) -> float | None:
    """Read a row's own measure of its uncertainty."""
    scale = optional(value, "scale")
    if scale is not None and scale < 0:
        raise InputError(f"`scale` is {scale:g}, and cannot be negative.")
    return scale


def fraction(value: Any, field: str) -> float:
    """Read a level or a coverage. It is rounded, so that 1 - 0.9 is the level 0.1."""
    if not 0 < (given := number(value, field)) < 1:
        raise InputError(f"`{field}` has {value!r}. Give a fraction between 0 and 1, such as 0.9.")
    return min(max(float(f"{given:.12g}"), 1e-12), 1 - 1e-12)


def wanted_levels(given: Any, field: str = "quantiles") -> dict[str, float]:
    """Name the column for each level that a caller wants a quantile at, in rising order."""
    is_many = isinstance(given, Iterable) and not isinstance(given, str)
    listed = () if given is None else given if is_many else [given]
    levels = sorted({fraction(level, field) for level in listed})
    for first, second in pairwise(levels):
        if f"{first:g}" == f"{second:g}":
            raise InputError(
                f"`{field}` has {first!r} and {second!r}, which would share the column "
                f"quantile_{first:g}. Remove one."
            )
    return {f"quantile_{level:g}": level for level in levels}


def raw_quantiles(given: Any) -> dict[float, float]:
    """Read a row's raw quantiles by level. A level may be text, as JSON's keys are."""
    found = {}
    for key, value in _items(given, "quantiles", "{0.1: -0.01, 0.9: 0.01}"):
        if (level := _raw_level(key)) in found:
            raise InputError(f"`quantiles` has the level {level:g} twice.")
        is_plain = type(value) is float and math.isfinite(value)
        if is_plain or (value := optional(value, "quantiles")) is not None:
            found[level] = value
    return found


@lru_cache(maxsize=256)
def _raw_level(key: Any) -> float:
    try:
        return fraction(round(float(key), 8), "quantiles")  # as the reader names its columns
    except (TypeError, ValueError):
        raise InputError(
            f"`quantiles` has the level {key!r:.40}. Give a fraction between 0 and 1."
        ) from None


def known_features(given: Any, known: Collection[str]) -> dict[str, Any]:
    """Read a row's features by name. A misspelt one would otherwise get a plausible band."""
    found = dict(_items(given, "features", '{"earnings": 1}'))
    for name, value in found.items():
        if name not in known:
            raise InputError(
                f"`features` has {name!r:.40}, and this version was fitted with "
                f"{', '.join(known) or 'none'}. Leave it out, or fit with it as a feature."
            )
        if isinstance(value, Collection) and not isinstance(value, str):
            raise InputError(f"`features` has several values for {name!r}. Give one.")
    return found


def _items(given: Any, field: str, example: str) -> Iterable[tuple[Any, Any]]:
    if given is not None and not hasattr(given, "items"):
        raise InputError(f"`{field}` is {given!r:.40}. Give a mapping, such as {example}.")
    return () if given is None else given.items()


def clock_reading(value: Any, field: str) -> datetime | None:
    """Read a time as it is written: a date, a datetime, NumPy's or pandas', or ISO text."""
    if value is None or value != value or value == "":
        return None
    if isinstance(value, date) or hasattr(value, "astype"):
        value = str(value)
    try:
        return datetime.fromisoformat(value)
    except (TypeError, ValueError):
        raise InputError(
            f"`{field}` is {value!r:.40}, which is not a time. Write it as 2024-03-04 or "
            "2024-03-04T14:30."
        ) from None

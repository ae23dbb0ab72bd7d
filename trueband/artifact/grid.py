"""The levels at which a distribution is kept, and how a quantile at any other is read off them.

A value here is a float, a NumPy array or a SQL expression, so that the fit and every way of
serving run the same code. Standard library only.
"""

from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache
from math import log
from typing import Any, Protocol, TypeAlias

Value: TypeAlias = Any

LEVELS = (
    *(0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25),
    0.5,
    *(0.75, 0.9, 0.95, 0.975, 0.99, 0.995, 0.999),
)
SEEN = 3  # outcomes that must lie beyond a level for it to be read from the data


class Rounding(Protocol):
    """What `finish` needs of an `ops` object."""

    def clip(self, value: Value, low: Value, high: Value, /) -> Value: ...
    def floor(self, value: Value, /) -> Value: ...
    def where(self, condition: Value, then: Value, otherwise: Value, /) -> Value: ...


def logit(level: float) -> float:
    """Return log(level / (1 - level))."""
    return log(level / (1 - level))


LOGITS = tuple(map(logit, LEVELS))


def tails(coverage: float) -> tuple[float, float]:
    """Return the two levels that bound a central band.

    >>> tails(0.8)
    (0.1, 0.9)
    """
    return round((1 - coverage) / 2, 14), round((1 + coverage) / 2, 14)


@lru_cache(maxsize=4096)
def bracket(levels: tuple[float, ...], level: float) -> tuple[int, int, float]:
    """Find the two of some rising levels that `level` is read from, and the second's weight.

    The weight is linear in the logit of the level, also beyond the ends, which makes tails
    exponential. A level that is one of them is read from that one alone.
    """
    right = bisect_left(levels, level)
    if right < len(levels) and levels[right] == level:
        return right, right, 0.0
    right = min(max(right, 1), len(levels) - 1)
    start, end = logit(levels[right - 1]), logit(levels[right])
    return right - 1, right, (logit(level) - start) / (end - start)


def interpolate(
    quantiles: Sequence[Value], level: float, levels: tuple[float, ...] = LEVELS
) -> Value:
    """Return the quantile at `level`, given one at each of two or more `levels`.

    An array of rows by levels is passed as its transpose.

    >>> round(interpolate([-1.0, 1.0], 0.75, levels=(0.1, 0.9)), 9)
    0.5
    """
    left, right, weight = bracket(levels, level)
    if left == right:
        return quantiles[left]
    return quantiles[left] + weight * (quantiles[right] - quantiles[left])


def is_extrapolated(level: float, rows: Value) -> Value:
    """Whether a level lies beyond the grid, or beyond the third most extreme of a fit's rows."""
    tail = round(min(level, 1 - level), 15)
    return (tail * (rows + 1) < SEEN) | (tail < LEVELS[0])


def finish(ops: Rounding, value: Value, floor: Value, cap: Value, integer: Value) -> Value:
    """Keep a quantile inside the outcome's bounds, and round it if outcomes are whole numbers.

    Halves round up. No bound is an infinite one, and whole numbers have whole bounds.
    """
    bounded = ops.clip(value, floor, cap)
    return ops.where(integer, ops.floor(bounded + 0.5), bounded)

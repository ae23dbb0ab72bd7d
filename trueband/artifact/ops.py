"""The few operations that the serving formula is written in, and their meaning for floats.

A value is a float, an array or a SQL expression, with `+ - * /`, unary minus, `<` and `>`. A grid
is a value for each of `grid.LEVELS`, and can be indexed. Standard library only.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

from trueband.artifact.grid import Rounding, Value, interpolate

Grid: TypeAlias = Any


class Ops(Rounding, Protocol):
    """An arithmetic. Both branches of `where` may be evaluated, and any argument may be a float."""

    def log(self, value: Value, /) -> Value: ...
    def exp(self, value: Value, /) -> Value: ...
    def abs(self, value: Value, /) -> Value: ...
    def maximum(self, first: Value, second: Value, /) -> Value: ...
    def missing(self, value: Value, /) -> Value: ...

    def grid(self, values: Sequence[Value], /) -> Grid:
        """Gather a value for each level."""

    def each(self, function: Callable[..., Value], /, *grids: Grid) -> Grid:
        """Apply a function level by level."""

    def sort(self, grid: Grid, /) -> Grid:
        """Put each row's values in rising order."""

    def read(self, grid: Grid, level: Value, /) -> Value:
        """`grid.interpolate`, at a level within the grid that may differ from row to row."""


class Scalars:
    """`Ops` on one row's floats. NaN is missing."""

    log, exp, abs = staticmethod(math.log), staticmethod(math.exp), staticmethod(math.fabs)
    missing, read = staticmethod(math.isnan), staticmethod(interpolate)

    def floor(self, value: float) -> float:
        return value // 1

    def maximum(self, first: float, second: float) -> float:
        return max(first, second)

    def clip(self, value: float, low: float, high: float) -> float:
        return low if value < low else high if value > high else value

    def where(self, condition: bool, then: float, otherwise: float) -> float:
        return then if condition else otherwise

    def grid(self, values: Sequence[float]) -> Sequence[float]:
        return values

    def each(self, function: Callable[..., float], *grids: Sequence[float]) -> list[float]:
        return list(map(function, *grids))

    def sort(self, grid: Sequence[float]) -> list[float]:
        return sorted(grid)


SCALARS: Ops = Scalars()

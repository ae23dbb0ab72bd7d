"""The few operations that the serving formula is written in, and their meaning for floats.

A value is a float, an array or a SQL expression, with `+ - * /`, unary minus, `<` and `>`. A grid
is a value for each of `grid.LEVELS`, and can be indexed. Standard library only.
"""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, Protocol, TypeAlias

from trueband.artifact.grid import LOGITS, Rounding, Value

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

    def read(self, grid: Grid, levels: Grid, /) -> Grid:
        """`grid.interpolate`, at levels within the grid that may differ from row to row."""


def read_by_pieces(ops: Ops, grid: Grid, levels: Grid) -> list[Value]:
    """Do `Ops.read` by adding up the rise over every piece of the grid, as SQL cannot pick one."""
    pieces = [
        (start, end, (grid[piece + 1] - grid[piece]) / (end - start))
        for piece, (start, end) in enumerate(pairwise(LOGITS))
    ]
    return [
        grid[0] + sum(slope * (ops.clip(logit, start, end) - start) for start, end, slope in pieces)
        for logit in (ops.log(level / (1 - level)) for level in levels)
    ]


class Scalars:
    """`Ops` on one row's floats. NaN is missing."""

    log, exp, abs = staticmethod(math.log), staticmethod(math.exp), staticmethod(math.fabs)
    missing, read = staticmethod(math.isnan), read_by_pieces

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

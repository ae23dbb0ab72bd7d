"""The serving formula's operations on NumPy arrays. A grid is an array of levels by rows."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from trueband.artifact.grid import LEVELS, LOGITS
from trueband.artifact.ops import Ops
from trueband.artifact.terms import MIDDLE, Row, raw_grid, raw_points
from trueband.conformal.arrays import Floats

_STARTS, _LENGTHS = np.array(LOGITS), np.diff(LOGITS)[:, None]  # of the pieces of a grid


class Arrays:
    """`Ops` on many rows at once. NaN is missing."""

    log, exp, abs, floor, maximum, missing = np.log, np.exp, np.abs, np.floor, np.maximum, np.isnan
    where = staticmethod(np.where)

    def clip(self, value: Any, low: Any, high: Any) -> Any:
        return np.asarray(value).clip(low, high)

    def grid(self, values: Sequence[Any]) -> Floats:
        return np.array(values, np.float64).reshape(len(values), -1)

    def each(self, function: Callable[..., Floats], *grids: Floats) -> Floats:
        return function(*grids)

    def sort(self, grid: Floats) -> Floats:
        falls = grid[1:] < grid[:-1]
        if np.count_nonzero(falls):  # few rows are crossed, and sorting is slow
            grid, crossed = grid.copy(), falls.any(axis=0)
            grid[:, crossed] = np.sort(grid[:, crossed], axis=0)
        return grid

    def read(self, grid: Floats, levels: Floats) -> Floats:
        logit, count = np.log(levels / (1 - levels)), grid.shape[1]
        piece = np.zeros(logit.shape, np.int8)
        for start in LOGITS[1:-1]:  # quicker than a search, among so few
            piece += (logit > start).view(np.int8)
        wide = piece.astype(np.intp)
        place, slopes = wide * count + np.arange(count), np.diff(grid, axis=0) / _LENGTHS
        found: Floats = grid.take(place) + slopes.take(place) * (logit - _STARTS.take(wide))
        return found


ARRAYS: Ops = Arrays()


def raw_rows(
    prediction: Floats,
    lower: Floats,
    upper: Floats,
    quantiles: Mapping[float, Floats],
    coverage: float,
) -> Row:
    """Return each row's centre and raw grid, from whichever of these it has. NaN is missing."""
    columns = [prediction, lower + upper, *quantiles.values()]
    given = np.array([it == it for it in columns])
    if not given[1:].any():
        return Row(prediction)
    raw = np.full((len(LEVELS), len(prediction)), np.nan)
    left = np.ones(len(prediction), bool)
    while left.any():  # once for each set of columns that rows have
        has = given[:, left.argmax()]
        alike = (given == has[:, None]).all(axis=0)
        rows = slice(None) if alike.all() else np.flatnonzero(alike)
        left[rows] = False
        own = {it: quantiles[it][rows] for it, used in zip(quantiles, has[2:], strict=True) if used}
        points = raw_points(own, (lower[rows], upper[rows]) if has[1] else None, coverage)
        grid = raw_grid(ARRAYS, points, prediction[rows] if has[0] else None)
        if grid is not None:
            raw[:, rows] = grid
    return Row(np.where(given[0], prediction, raw[MIDDLE]), raw, ~np.isnan(raw[MIDDLE]))

"""Exponential moving averages of many cells, which can be read as they stood on any date.

A cell's clock is its own observations. With S the decayed sum and k the decay, the mean of the n
observations that are still remembered, up to the i-th, is

    (S[i] - k^n S[i - n]) * (1 - k) / (1 - k^n)

Older ones are forgotten entirely, so a mean does not depend on where the loaded history starts.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from trueband.conformal.arrays import Floats, Ints
from trueband.conformal.quantile import group_order

PIECE = 32  # observations that are summed in one pass
BATCH = 30_000  # readings at a time, which stay in the processor's cache
DENSE = 8  # with at most this many cells and dates to an observation, a table beats a search


class Averages:
    """Observations of cells, in the order in which they became known.

    Args:
        cell, date: Of each observation.
        since: For each date, the first that is still remembered.
        column: Gives the observations' values by name. It is asked only for those that are read.
    """

    def __init__(
        self, cell: Ints, date: Ints, since: Ints, column: Callable[[str], Floats]
    ) -> None:
        order, starts = group_order(cell, int(cell.max(initial=0)) + 1)
        counts = np.diff(starts)
        self.since, self._column, self._dates = since, column, len(since) + 1
        # Each cell has whole pieces of a table, and an empty place before its first observation.
        self._pieces = np.where(counts > 0, counts // PIECE + 1, 0)
        self._first_piece = np.cumsum(self._pieces) - self._pieces
        self._shift = self._first_piece * PIECE - starts[:-1]
        self._place = np.empty(len(cell), np.min_scalar_type(self._pieces.sum() * PIECE))
        self._place[order] = np.arange(1, len(cell) + 1) + np.repeat(self._shift, counts)
        # Dates by cells: the observations before each date.
        self._counted: np.typing.NDArray[np.int32] | None = None
        if self._dates * len(starts) <= DENSE * len(cell):
            table = np.zeros((self._dates, len(starts)), np.int32)
            np.add.at(table.ravel(), (date + 1) * len(starts) + cell, np.int32(1))
            table[0] = starts
            self._counted = table.cumsum(axis=0, out=table)
        else:
            self._keys = (cell * self._dates + date)[order]
        self._most = int(counts.max())
        self._fades: dict[float, Floats] = {}
        self._sums: dict[tuple[str, float], Floats] = {}

    def at(self, cell: Ints, date: Ints) -> "Reading":
        """Read these cells as they stood on these dates, with what became known on them."""
        end = self._before(cell, date + 1)
        count = (end - self._before(cell, self.since[date])).astype(np.int64)
        last = (end + self._shift.take(cell, mode="clip")) * (count > 0)
        return Reading(self, last, count)

    def _before(self, cell: Ints, date: Ints) -> Ints:
        """The number of observations of lower cells, and of this one before this date."""
        found: Ints
        if self._counted is None:
            found = self._keys.searchsorted(cell * self._dates + date)
        else:
            width = self._counted.shape[1]  # the last cell, which is also cell -1, has none
            found = self._counted.take(date * width + np.minimum(cell, width - 1) % width)
        return found

    def sums(self, name: str, half_life: float) -> Floats:
        """Return a column's decayed sum at each place. With no half-life, its value."""
        if (name, half_life) not in self._sums:
            table = np.zeros((max(self._pieces.sum(), 1), PIECE))
            table.ravel()[self._place] = self._column(name)
            if half_life:
                self._accumulate(table, 0.5 ** (1 / half_life))
            self._sums[name, half_life] = table.ravel()
        return self._sums[name, half_life]

    def fades(self, half_life: float) -> Floats:
        """Return, for each count n: k^n, the n summed weights, and those or at least 1."""
        if half_life not in self._fades:
            fade = np.exp2(np.arange(self._most + 1) / -half_life)
            weight = (1 - fade) / (1 - 0.5 ** (1 / half_life))
            self._fades[half_life] = np.array([fade, weight, np.maximum(weight, 1)])
        return self._fades[half_life]

    def _accumulate(self, table: Floats, decay: float) -> None:
        """S[i] = x[i] + k S[i - 1]: within each piece at once, and then from piece to piece."""
        powers = decay ** np.arange(1, PIECE + 1)
        table /= powers
        np.cumsum(table, axis=1, out=table)
        carried, totals = np.zeros(len(table)), table[:, -1].copy()
        for pieces in self._later_pieces:
            carried[pieces] = (carried[pieces - 1] + totals[pieces - 1]) * powers[-1]
        table += carried[:, None]
        table *= powers

    @cached_property
    def _later_pieces(self) -> list[Ints]:
        """Every cell's second piece, then every third, and so on."""
        ranks = range(1, self._pieces.max())
        return [self._first_piece[self._pieces > rank] + rank for rank in ranks]


class Reading:
    """Some cells on some dates. `count` is how many observations each remembers."""

    def __init__(self, averages: Averages, last: Ints, count: Ints) -> None:
        self._averages, self._last, self._before, self.count = averages, last, last - count, count
        self._fades: dict[tuple[float, int], Floats] = {}
        self._means: dict[tuple[str, float], Floats] = {}

    def mean(self, name: str, half_life: float) -> Floats:
        """Return a column's mean, or 0 with no observations. A half-life of 0 gives the newest."""
        if (name, half_life) not in self._means:
            sums = self._averages.sums(name, half_life)
            mean = sums.take(self._last)
            if half_life:
                mean -= self._fade(half_life, 0) * sums.take(self._before)
                mean /= self._fade(half_life, 2)
            self._means[name, half_life] = mean
        return self._means[name, half_life]

    def weight(self, half_life: float) -> Floats:
        """Return the observations' summed weights, the newest counting as 1."""
        return self._fade(half_life, 1)

    def level(self, half_life: float) -> Floats:
        """Return the usual size: the square of the mean "root", which tames jumps."""
        return self.mean("root", half_life) ** 2

    def _fade(self, half_life: float, part: int) -> Floats:
        if (half_life, part) not in self._fades:
            self._fades[half_life, part] = self._averages.fades(half_life)[part].take(self.count)
        return self._fades[half_life, part]

"""Exponential moving averages of many cells, which can be read as they stood on any date.

A cell's clock is its own observations. With S the decayed sum and k the decay, the mean of the n
observations that are still remembered, up to the i-th, is

    (S[i] - k^n S[i - n]) * (1 - k) / (1 - k^n)

Older ones are forgotten entirely, so a mean does not depend on where the loaded history starts.
To save room, S is kept at every PIECE-th observation only, and summed on from there.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from trueband.compiled import compiled
from trueband.conformal.arrays import Floats, Ints

PIECE = 32
BATCH = 12_000  # readings at a time, which stay in the processor's cache
RUN, LONGEST_BATCH = 16, 100_000  # dates, and readings: see `batch_dates`
FADED = 60  # half-lives, after which k^n is lost in rounding

# What can be averaged: an observation's value x, sqrt(abs(x)), x^2, its centre's size, the centre
# plus x, its extra value or 0, and whether it has one.
VALUE, ROOT, SQUARE, SIZE, TOTAL, EXTRA, HAS_EXTRA = range(7)
Columns = Mapping[str, tuple[int, Sequence[float]]]  # by name: one of those, and its half-lives


class Observations(NamedTuple):
    """Values in the order in which they became known. No centres are zeros, and no extras NaN."""

    value: Floats
    centre: Floats = np.zeros(0)
    extra: Floats = np.zeros(0)


class _Sums(NamedTuple):
    """The column and the decay of each of some sums."""

    column: Ints
    decay: Floats


def batch_dates(cells: int, readings: int = BATCH) -> int:
    """Return how many dates of so many cells to read at once, to make about so many `readings`.

    A cell's first reading in a batch costs many times its later ones, so a wide panel takes more.
    """
    return max(readings // cells, min(RUN, LONGEST_BATCH // cells), 1)


class Averages:
    """Observations of cells, sorted by cell.

    Args:
        cell, date, given: Of each observation.
        since: For each date, the first that is still remembered.
        columns: What can be read.
    """

    def __init__(
        self, cell: Ints, date: Ints, given: Observations, since: Ints, columns: Columns
    ) -> None:
        order, self._starts = _by_cell(cell.astype(np.int32, copy=False))
        self._date, self._since = date.astype(np.int32, copy=False)[order], since
        self._given = Observations._make(it[order] if len(it) else it for it in given)
        self._names = [(name, life) for name, (_, lives) in columns.items() for life in lives]
        lives = np.array([life for _, life in self._names])
        decay = 0.5 ** (1 / np.maximum(lives, 1e-9))
        self._sums = _Sums(np.array([columns[name][0] for name, _ in self._names]), decay)
        self._kept = _kept_sums(self._given, self._starts, self._sums)
        most = min(np.diff(self._starts).max(initial=0), FADED * lives.max() + 1)
        self._fades = np.exp2(np.arange(most + 1)[:, None] / -np.maximum(lives, 1e-9))
        self._weights = (1 - self._fades) / (1 - decay)

    def at(self, cell: Ints, date: Ints, only: Sequence[str] = ()) -> "Reading":
        """Read these cells as they stood on these dates, with what became known on them.

        `only` names the columns that are wanted, if not all are.
        """
        cell, date = np.broadcast_arrays(cell, date)
        wanted = [n for n, (name, _) in enumerate(self._names) if not only or name in only]
        cells, dates = (it.astype(np.int64).ravel() for it in (cell, date))
        first, end = _remembered(self._starts, self._date, self._since, cells, dates)
        means = _means(
            self._given,
            self._starts,
            self._sums,
            self._kept,
            self._fades,
            self._weights,
            np.array(wanted),
            cells,
            first,
            end,
        ).reshape(len(wanted), *cell.shape)
        by_name = {self._names[it]: own for it, own in zip(wanted, means, strict=True)}
        return Reading(self, by_name, (end - first).reshape(cell.shape))

    def values(self, cell: Ints) -> Floats:
        """Return the first observations' values in the order they came, given their cells."""
        order, starts = _by_cell(cell.astype(np.int32, copy=False))
        values, shift = np.empty(len(cell)), self._starts[: len(starts)] - starts
        values[order] = self._given.value[np.arange(len(cell)) + shift[cell[order]]]
        return values

    def weights(self, half_life: float) -> Floats:
        """Return the summed weights of 0, 1, 2 and so on observations. More have the last."""
        weights: Floats = self._weights[:, [life for _, life in self._names].index(half_life)]
        return weights


class Reading(NamedTuple):
    """Some cells on some dates. `remembered` is how many observations each remembers."""

    averages: Averages
    means: dict[tuple[str, float], Floats]
    remembered: Ints

    def mean(self, name: str, half_life: float) -> Floats:
        """Return a column's mean, or 0 with no observations. A half-life of 0 gives the newest."""
        return self.means[name, half_life]

    def weight(self, half_life: float) -> Floats:
        """Return the observations' summed weights, the newest counting as 1."""
        weights: Floats = self.averages.weights(half_life).take(self.remembered, mode="clip")
        return weights

    def level(self, half_life: float) -> Floats:
        """Return the usual size: the square of the mean "root", which tames jumps."""
        return self.mean("root", half_life) ** 2


@compiled
def _by_cell(cell: Ints) -> tuple[Ints, Ints]:
    """The stable order that brings each cell together, and where each starts and the last ends."""
    cells = 0
    for own in cell:
        cells = max(cells, own + 1)
    starts, order = np.zeros(cells + 2, np.int64), np.empty(len(cell), np.int32)
    for own in cell:
        starts[own + 2] += 1
    for own in range(cells):
        starts[own + 2] += starts[own + 1]
    for place, own in enumerate(cell):
        order[starts[own + 1]] = place
        starts[own + 1] += 1
    return order, starts[:-1]


@compiled
def _derive(given: Observations, place: int, columns: Floats) -> None:
    """Write out the columns of one observation."""
    value = given.value[place]
    centre = given.centre[place] if len(given.centre) else 0.0
    extra = given.extra[place] if len(given.extra) else np.nan
    columns[VALUE], columns[ROOT], columns[SQUARE] = value, math.sqrt(abs(value)), value * value
    columns[SIZE], columns[TOTAL] = abs(centre), centre + value
    columns[EXTRA], columns[HAS_EXTRA] = extra if extra == extra else 0.0, extra == extra


@compiled
def _kept_sums(given: Observations, starts: Ints, sums: _Sums) -> Floats:
    """The sums that its cell had before each PIECE-th observation."""
    kept, columns = np.empty((starts[-1] // PIECE + 1, len(sums.decay))), np.empty(HAS_EXTRA + 1)
    for cell in range(len(starts) - 1):
        total = np.zeros(len(sums.decay))
        for place in range(starts[cell], starts[cell + 1]):
            _derive(given, place, columns)
            for own in range(len(total)):
                total[own] = sums.decay[own] * total[own] + columns[sums.column[own]]
            for own in range(0 if (place + 1) % PIECE else len(total)):
                kept[(place + 1) // PIECE, own] = total[own]
    return kept


@compiled
def _remembered(
    starts: Ints, dates: Ints, since: Ints, cell: Ints, date: Ints
) -> tuple[Ints, Ints]:
    """Where the observations that each reading remembers start and end. Other cells have none."""
    first, end = np.zeros(len(cell), np.int64), np.zeros(len(cell), np.int64)
    last = np.zeros((len(starts), 2), np.int64)  # most readings are near their cell's last one
    for row, own in enumerate(cell):
        if not 0 <= own < len(starts) - 1:
            continue
        for side in range(2):
            wanted = date[row] + 1 if side else since[date[row]]
            low, high, guess = starts[own], starts[own + 1], last[own, side]
            if low < guess <= high and dates[guess - 1] < wanted:
                low = guess
                if guess + 1 < high and dates[guess + 1] >= wanted:
                    high = guess + 1
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if dates[middle] < wanted else (low, middle)
            last[own, side] = low
        first[row], end[row] = last[own, 0], last[own, 1]
    return first, end


@compiled
def _means(
    given: Observations,
    starts: Ints,
    sums: _Sums,
    kept: Floats,
    fades: Floats,
    weights: Floats,
    wanted: Ints,
    cell: Ints,
    first: Ints,
    end: Ints,
) -> Floats:
    """The `wanted` means by readings. A cell's sums go on from its last reading, if near."""
    count, columns = len(wanted), np.empty(HAS_EXTRA + 1)
    means, decay, column = np.zeros((count, len(cell))), np.empty(count), np.empty(count, np.uint64)
    for own in range(count):
        decay[own], column[own] = sums.decay[wanted[own]], sums.column[wanted[own]]
    cursor, used = np.zeros(len(starts), np.int64), 0
    most = min(len(starts), len(cell)) + 1
    reached, totals = np.zeros((most, 2), np.int64), np.empty((most, 2, count))
    for row in range(len(cell)):
        if first[row] == end[row]:
            continue
        if not cursor[cell[row]]:
            cursor[cell[row]] = used = used + 1
        at, start = cursor[cell[row]], starts[cell[row]]
        for side in range(2):
            stop = end[row] if side else first[row]
            place, piece = reached[at, side], stop // PIECE
            if not max(piece * PIECE - 1, start + 1) <= place <= stop:
                place = max(piece * PIECE, start)
                for own in range(count):
                    totals[at, side, own] = kept[piece, wanted[own]] if place > start else 0.0
            for later in range(place, stop):
                _derive(given, later, columns)
                for own in range(count):
                    totals[at, side, own] = (
                        decay[own] * totals[at, side, own] + columns[column[own]]
                    )
            reached[at, side] = stop
        seen = min(end[row] - first[row], len(fades) - 1)
        for own in range(count):
            faded = fades[seen, wanted[own]] * totals[at, 0, own]
            means[own, row] = (totals[at, 1, own] - faded) / weights[seen, wanted[own]]
    return means

"""What the online methods share: their interface, and one date's outcomes grouped by cell."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from trueband.conformal.arrays import Bools, Floats, Ints
from trueband.conformal.offsets import Pool

State = dict[str, Floats]  # the first axis of each array is the cells, from the pool on


@dataclass(frozen=True, eq=False)
class Basis:
    """What the last refit gives a tracker, for one coverage level."""

    alpha: float  # the target miss rate of the whole band
    separate: bool
    offsets: Floats  # cells by sides
    pool: Pool
    delay: int
    date_noise: float  # the variance of a date's miss rate, as a share of a single row's

    @property
    def side_alpha(self) -> float:
        return self.alpha / 2 if self.separate else self.alpha


class Served(NamedTuple):
    offsets: Floats  # cells by sides
    saturated: Bools  # for each cell
    memo: Floats  # a row for each cell; handed back when this date's outcomes arrive


@dataclass(frozen=True, eq=False)
class Feedback:
    """The outcomes that matured on one date, each with what its own date of issue served."""

    cell: Ints
    scores: Floats  # rows by tails
    shared: Bools | None  # false for held-out rows, which may move only their own symbol
    memos: Floats  # dates of issue by cells
    issue: Ints  # each row's index into `memos`

    @cached_property
    def by_cell(self) -> "CellFeedback":
        """Each row counts once for the pool and once for its own group."""
        pooled = np.arange(len(self.cell)) if self.shared is None else np.flatnonzero(self.shared)
        grouped = np.flatnonzero(self.cell)
        grouped = grouped[np.argsort(self.cell[grouped], kind="stable")]
        rows = np.concatenate([pooled, grouped])
        cell = np.concatenate([np.zeros_like(pooled), self.cell[grouped]])
        counts = np.bincount(cell)
        cells = np.flatnonzero(counts)
        memo = self.memos[self.issue[rows], cell]
        return CellFeedback(cell, self.scores.take(rows, axis=0), memo, cells, counts[cells])


@dataclass(frozen=True, eq=False)
class CellFeedback:
    cell: Ints
    scores: Floats
    memo: Floats
    cells: Ints  # those that have an outcome
    counts: Ints

    def mean(self, values: Floats | Bools) -> Floats:
        """Each cell's mean of values that are rows by sides by experts: one step a date."""
        starts = np.cumsum(self.counts) - self.counts
        return np.add.reduceat(values, starts, dtype=np.float64) / self.counts[:, None, None]


class Tracker(Protocol):
    """An online method for one coverage level. It steps once a date."""

    def start(self, basis: Basis) -> State: ...

    def serve(self, state: State, basis: Basis) -> Served: ...

    def update(self, state: State, basis: Basis, feedback: Feedback) -> None: ...

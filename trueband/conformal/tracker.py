"""What the online methods share: their interface, and one date's outcomes grouped by cell."""

from dataclasses import dataclass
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

    @property
    def side_alpha(self) -> float:
        return self.alpha / 2 if self.separate else self.alpha


class Served(NamedTuple):
    offsets: Floats  # cells by sides
    saturated: Bools | np.bool_  # for each cell
    memo: Floats  # a row for each cell; handed back when this date's outcomes arrive


class Feedback(NamedTuple):
    """The outcomes that matured on one date, sorted by cell."""

    cell: Ints
    scores: Floats  # rows by tails
    memo: Floats  # what each row's cell served on the row's own date of issue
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

    def update(self, state: State, basis: Basis, date: Feedback) -> None: ...

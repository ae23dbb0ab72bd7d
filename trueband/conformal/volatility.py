"""Moving averages of each symbol's moves. Every table is dates by symbols, and causal."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trueband.compiled import compiled
from trueband.conformal.arrays import Bools, Floats
from trueband.conformal.tables import Entries, Table
from trueband.conformal.wild import wild_moves

FAST, MEDIUM, SLOW = 4, 20, 250  # half-lives, in dates
# Averages forget a move entirely after this many dates. So they do not depend on where the history
# starts, and a daily run needs no more than a window of it to agree with a backtest.
MEMORY = 600
MIN_MOVES = 5
REALISED = 60


@compiled
def decayed_sum(values: Floats, half_life: int) -> Floats:
    """Exponentially weighted sums over the last MEMORY dates."""
    decay, total = 0.5 ** (1 / half_life), np.empty(values.shape)
    faded = decay**MEMORY if decay**MEMORY > 1e-16 else 0.0
    for date in range(len(values)):
        for symbol in range(values.shape[1]):
            before = decay * total[date - 1, symbol] if date else 0.0
            forgotten = faded * values[date - MEMORY, symbol] if date >= MEMORY else 0.0
            total[date, symbol] = values[date, symbol] - forgotten + before
    return total


def moving_sum(values: Floats, dates: int) -> Floats:
    """Sum the last so many dates. Nothing is subtracted, so a large value leaves no trace."""
    if dates == 1:
        return values
    half = moving_sum(values, dates // 2)
    total = half.copy()
    total[dates // 2 :] += half[: -(dates // 2)]
    if dates % 2:
        total[dates - 1 :] += values[: 1 - dates]
    return total


@dataclass(frozen=True, eq=False)
class Volatility:
    """The volatility of a panel's moves, signed or not. `screened` leaves wild ones out."""

    moves: Entries
    screened: bool = False

    @cached_property
    def level(self) -> Table:
        """The log of the medium volatility; NaN for a symbol that has not moved often enough."""

        def level(moves: Floats) -> Floats:
            averages = self._averages(moves)
            return np.where(averages.seen, averages.level(), np.nan)

        return self.moves.table(level, MEMORY)

    @cached_property
    def realised(self) -> Table:
        """The root mean square of the last REALISED dates' moves; NaN with too few of them."""
        return self.moves.table(lambda moves: self._averages(moves).realised(), REALISED)

    @cached_property
    def spike(self) -> Floats:
        """Each date's fast volatility over the slow one, across symbols."""
        return np.exp(np.nan_to_num(self._across(lambda it: it.relative(FAST))))

    @cached_property
    def recent(self) -> Floats:
        """The log of each date's recent volatility over the slow one, across symbols."""
        return np.nan_to_num(self._across(lambda it: it.relative(MEDIUM)))

    def typical(self, symbols: Bools | None) -> Floats:
        """Return each date's mean `level` over these symbols, or all. NaN while none has one."""
        return self._across(_Averages.level, symbols)

    def _across(self, read: "Callable[[_Averages], Floats]", among: Bools | None = None) -> Floats:
        """Each date's mean over the symbols, weighted by how often they have moved of late."""
        total, weight = np.zeros((2, self.moves.shape[0]))
        for dates, symbols, moves in self.moves.tiles(MEMORY):
            averages = self._averages(moves)
            counted = averages.seen if among is None else averages.seen & among[symbols]
            weights = (averages.counts[FAST] + 1e-6) * counted
            total[dates] += np.einsum("ts,ts->t", read(averages), weights)
            weight[dates] += weights.sum(axis=1)
        return total / np.where(weight > 0, weight, np.nan)

    def _averages(self, moves: Floats) -> "_Averages":
        sizes = np.abs(moves)
        return _Averages(np.where(wild_moves(sizes), 0, sizes) if self.screened else sizes)


@dataclass(frozen=True, eq=False)
class _Averages:
    """A tile's fast, medium and slow volatility: the square of a moving average of sqrt(size).

    The root keeps one jump from dominating. A move of exactly zero counts as no observation: it is
    a holiday or a stale price far more often than a calm day, and a run of them would shrink the
    band to nothing.
    """

    sizes: Floats

    @cached_property
    def counts(self) -> dict[int, Floats]:
        moved = np.sign(self.sizes)
        return {half_life: decayed_sum(moved, half_life) for half_life in (FAST, MEDIUM, SLOW)}

    @cached_property
    def seen(self) -> Bools:
        """Whether the symbol has moved often enough to have a volatility of its own."""
        return self.counts[SLOW] > MIN_MOVES - 0.5

    def level(self) -> Floats:
        level: Floats = 2 * np.log(self._roots[SLOW]) + self.relative(MEDIUM)
        return level

    def relative(self, half_life: int) -> Floats:
        """Return the log of a faster volatility over the slow one."""
        relative: Floats = np.clip(2 * np.log(self._roots[half_life] / self._roots[SLOW]), -3, 3)
        return relative

    def realised(self) -> Floats:
        squares, counts = (
            moving_sum(it, REALISED) for it in (self.sizes**2, (self.sizes > 0).astype(float))
        )
        return np.sqrt(squares / np.where(counts >= MIN_MOVES, counts, np.nan))

    @cached_property
    def _roots(self) -> dict[int, Floats]:
        roots, counts = np.sqrt(self.sizes), self.counts
        average = np.ones_like(roots)
        np.divide(decayed_sum(roots, SLOW), counts[SLOW], out=average, where=self.seen)
        averages = {SLOW: average}
        # Half an observation of the slower average carries each faster one across a gap.
        for half_life in (MEDIUM, FAST):
            average = (decayed_sum(roots, half_life) + 0.5 * average) / (counts[half_life] + 0.5)
            averages[half_life] = average
        return averages

"""Moving averages of each symbol's moves. Every table is dates by symbols, and causal."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from trueband.conformal.arrays import Bools, Floats

FAST, MEDIUM, SLOW = 4, 20, 250  # half-lives, in dates
# Averages forget a move entirely after this many dates. So they do not depend on where the history
# starts, and a daily run needs no more than a window of it to agree with a backtest.
MEMORY = 600
MIN_MOVES = 5
REALISED = 60


def decayed_sum(values: Floats, half_life: float) -> Floats:
    """Exponentially weighted sums over the last MEMORY dates."""
    decay = 0.5 ** (1 / half_life)
    total = values.astype(np.float64)
    if decay**MEMORY > 1e-16:
        total[MEMORY:] -= decay**MEMORY * total[:-MEMORY]
    for before, now in zip(total, total[1:], strict=False):  # noqa: RUF007 (rows change in place)
        now += decay * before
    return total


@dataclass(frozen=True, eq=False)
class Volatility:
    """Fast, medium and slow volatility: the square of a moving average of sqrt(abs(move)).

    The root keeps one jump from dominating. A move of exactly zero counts as no observation: it is
    a holiday or a stale price far more often than a calm day, and a run of them would shrink the
    band to nothing.
    """

    sizes: Floats

    @cached_property
    def seen(self) -> Bools:
        """Whether the symbol has moved often enough to have a volatility of its own."""
        return self._counts[SLOW] > MIN_MOVES - 0.5

    @cached_property
    def slow(self) -> Floats:
        """The log of the slow volatility; 0 where not seen."""
        return 2 * np.log(self._roots[SLOW])

    @cached_property
    def medium(self) -> Floats:
        """The log of the medium volatility over the slow one."""
        return self._relative(MEDIUM)

    @cached_property
    def fast(self) -> Floats:
        """The log of the fast volatility over the slow one."""
        return self._relative(FAST)

    @cached_property
    def realised(self) -> Floats:
        """The root mean square of the last REALISED dates' moves; NaN with too few of them."""
        squares = pd.DataFrame(np.where(self.sizes > 0, self.sizes**2, np.nan))
        mean: Floats = squares.rolling(REALISED, min_periods=MIN_MOVES).mean().to_numpy()
        return np.sqrt(mean)

    def across(self, values: Floats, symbols: Bools | None = None) -> Floats:
        """Each date's mean over the symbols (all of them by default) that are still moving."""
        weights = self._activity if symbols is None else self._activity * symbols
        mean: Floats = np.einsum("ts,ts->t", values, weights) / np.maximum(weights.sum(1), 1e-300)
        return mean

    @cached_property
    def spike(self) -> Floats:
        """Each date's fast volatility over the slow one, across symbols."""
        return np.exp(self.across(self.fast))

    @cached_property
    def recent(self) -> Floats:
        """The log of each date's recent volatility over the slow one, across symbols."""
        return self.across(self.medium)

    @cached_property
    def _activity(self) -> Floats:
        return (self._counts[FAST] + 1e-6) * self.seen

    @cached_property
    def _counts(self) -> dict[int, Floats]:
        moved = (self.sizes > 0).astype(np.float64)
        return {half_life: decayed_sum(moved, half_life) for half_life in (FAST, MEDIUM, SLOW)}

    @cached_property
    def _roots(self) -> dict[int, Floats]:
        roots, counts = np.sqrt(self.sizes), self._counts
        average = np.ones_like(roots)
        np.divide(decayed_sum(roots, SLOW), counts[SLOW], out=average, where=self.seen)
        averages = {SLOW: average}
        # Half an observation of the slower average carries each faster one across a gap.
        for half_life in (MEDIUM, FAST):
            average = (decayed_sum(roots, half_life) + 0.5 * average) / (counts[half_life] + 0.5)
            averages[half_life] = average
        return averages

    def _relative(self, half_life: int) -> Floats:
        ratio = self._roots[half_life] / self._roots[SLOW]
        relative: Floats = np.clip(2 * np.log(ratio), -3, 3) * self.seen
        return relative

"""Rolling coverage: each date's own share of outcomes, averaged over the last dates.

Dates count equally however many rows they hold, for symbols move together. The monitor, the
backtest's figures and the report's charts all take it from here.
"""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from trueband.conformal.arrays import Floats


def rolling_mean(daily: Floats, window: int) -> Floats:
    """Average each date's value with those of the `window - 1` before it. NaN is skipped."""
    return pd.Series(daily).rolling(window, min_periods=1).mean().to_numpy(np.float64)


@dataclass
class RecentMisses:
    """The last dates' shares of outcomes below their bands, above them, and just on a bound."""

    below: list[float] = field(default_factory=list)
    above: list[float] = field(default_factory=list)
    tied: list[float] = field(default_factory=list)

    def add(self, below: float, above: float, window: int, tied: float = 0.0) -> None:
        self.below.append(below)
        self.above.append(above)
        self.tied.append(tied)
        del self.below[:-window], self.above[:-window], self.tied[:-window]

    def rates(self, span: int) -> tuple[int, float, float]:
        """Return the dates that there are, up to `span`, and each tail's mean over them."""
        dates = min(span, len(self.below))
        return dates, sum(self.below[-dates:]) / dates, sum(self.above[-dates:]) / dates

    def coverage(self) -> float | None:
        """Return the rolling coverage, or None before any outcome."""
        return 1 - (sum(self.below) + sum(self.above)) / len(self.below) if self.below else None

"""Rolling coverage: each date's own share of outcomes, averaged over the last dates.

Dates count equally however many rows they hold, for symbols move together. The monitor, the
backtest's figures, the warehouse's table and the report's charts all take it from here.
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
        for shares, share in ((self.below, below), (self.above, above), (self.tied, tied)):
            shares.append(share)
            del shares[:-window]

    def rates(self, span: int) -> tuple[int, float, float]:
        """Return the dates that there are, up to `span`, and each tail's mean over them."""
        dates = min(span, len(self.below))
        return dates, sum(self.below[-dates:]) / dates, sum(self.above[-dates:]) / dates

    def coverage(self) -> float | None:
        """Return the rolling coverage, or None before any outcome."""
        return 1 - (sum(self.below) + sum(self.above)) / len(self.below) if self.below else None


def rolling_coverage(scores: pd.DataFrame, window: int) -> pd.DataFrame:
    """Make the rows of the warehouse's `rolling_coverage` from one stream's scores.

    Args:
        scores: With `coverage`, `scored_at`, `live`, `regime`, `outcome`, `band_lower` and
            `band_upper`. Only live rows count. For a date's figures to be whole, include the
            `window - 1` scored dates before it.
        window: `Monitor.window`.

    Returns:
        `coverage` (the target), `as_of`, `regime`, `dates`, `covered`, `below` and `above`: a row
        for each level and scored date with no regime, and one for each regime scored on that date.
        A regime's window is the stream's, and `dates` counts those on which it had an outcome.
    """
    live = scores[scores["live"]]
    misses = live[["coverage", "scored_at", "regime"]].assign(
        below=live["outcome"] < live["band_lower"], above=live["outcome"] > live["band_upper"]
    )
    dates = pd.Index(np.unique(live["scored_at"]))
    parts = [_rolled(misses[:0], dates, window, 0.0, None)]
    for coverage, level in misses.groupby("coverage"):
        for regime, rows in [(None, level), *level.groupby("regime", observed=True)]:
            parts.append(_rolled(rows, dates, window, coverage, regime))
    return pd.concat(parts, ignore_index=True)


def _rolled(
    misses: pd.DataFrame, dates: pd.Index, window: int, coverage: object, regime: object
) -> pd.DataFrame:
    daily = misses.groupby("scored_at")[["below", "above"]].mean().reindex(dates)
    below, above = (rolling_mean(daily[tail].to_numpy(np.float64), window) for tail in daily)
    rolled = {
        "coverage": coverage,
        "as_of": dates,
        "regime": np.full(len(dates), regime, object),
        "dates": daily["below"].rolling(window, min_periods=0).count().to_numpy(np.int64),
        "covered": 1 - below - above,
        "below": below,
        "above": above,
    }
    return pd.DataFrame(rolled)[daily["below"].notna().to_numpy()]

"""How good a set of bands was: coverage, each tail, width and interval score."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from trueband.conformal.arrays import Bools, Floats, Ints
from trueband.conformal.blocks import mean_interval

QUARTER = 63  # dates


@dataclass(frozen=True, eq=False)
class Scored:
    """Bands with their outcomes. Symbols and dates are numbers; `delay` counts dates."""

    outcome: Floats
    lower: Floats
    upper: Floats
    symbol: Ints
    date: Ints
    coverage: float
    delay: int

    def where(self, rows: Bools) -> "Scored":
        names = ("outcome", "lower", "upper", "symbol", "date")
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

    @cached_property
    def covered(self) -> Bools:
        return (self.lower <= self.outcome) & (self.outcome <= self.upper)

    @cached_property
    def interval_score(self) -> Floats:
        """Gneiting and Raftery 2007: the width, plus 2 / (1 - coverage) times any miss."""
        outside = np.maximum(np.maximum(self.lower - self.outcome, self.outcome - self.upper), 0)
        score: Floats = self.upper - self.lower + 2 / (1 - self.coverage) * outside
        return score

    def by_date(self, values: Floats | Bools) -> tuple[Floats, Floats]:
        """Each date's total of `values`, and its number of rows."""
        sizes = np.bincount(self.date).astype(np.float64)
        return np.bincount(self.date, values)[sizes > 0].astype(np.float64), sizes[sizes > 0]

    def by_symbol(self, values: Floats | Bools) -> Floats:
        """Each symbol's mean of `values`; 0 for one with no rows."""
        return np.bincount(self.symbol, values) / np.maximum(np.bincount(self.symbol), 1)

    def interval(self, values: Floats | Bools) -> tuple[float, float] | None:
        """A 95% block-bootstrap interval for the mean of `values`."""
        return mean_interval(*self.by_date(values), self.delay)


def measure(scored: Scored) -> dict[str, Any]:
    """The figures that artifacts and backtests report, as JSON."""
    return {
        "rows": len(scored.outcome),
        "dates": int(np.count_nonzero(np.bincount(scored.date))),
        "coverage": float(scored.covered.mean()),
        "coverage_interval": scored.interval(scored.covered),
        "below": float((scored.outcome < scored.lower).mean()),
        "above": float((scored.outcome > scored.upper).mean()),
        "width": float((scored.upper - scored.lower).mean()),
        "interval_score": float(scored.interval_score.mean()),
    }


def rolling_coverage(scored: Scored, dates: int = QUARTER) -> Floats:
    """The mean of each date's coverage over every run of `dates` dates."""
    covered, sizes = scored.by_date(scored.covered)
    if len(sizes) < dates:
        return np.zeros(0)
    return np.convolve(covered / sizes, np.full(dates, 1 / dates), "valid").astype(np.float64)


def score_difference(ours: Scored, theirs: Scored) -> dict[str, Any]:
    """How much higher our interval score is on the same rows, as a share of theirs.

    Each symbol's scores are taken relative to the two methods' mean for it, so that the largest
    symbols do not decide alone.
    """
    typical = ours.by_symbol((ours.interval_score + theirs.interval_score) / 2)[ours.symbol]
    typical = np.where(typical > 0, typical, 1)
    excess = (ours.interval_score - theirs.interval_score) / typical
    excess /= (theirs.interval_score / typical).mean() or 1
    return {"difference": float(excess.mean()), "interval": ours.interval(excess)}

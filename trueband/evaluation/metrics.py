"""How good a set of bands was: coverage, each tail, width and interval score."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from trueband.conformal.arrays import Bools, Floats, Ints
from trueband.conformal.bootstrap import mean_interval
from trueband.evaluation.rolling import rolling_mean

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
    def tied(self) -> Bools:
        """Whether each outcome is just on a bound, as counts often are."""
        tied: Bools = (self.outcome == self.lower) | (self.outcome == self.upper)
        return tied

    @cached_property
    def interval_score(self) -> Floats:
        return interval_score(self.outcome, self.lower, self.upper, self.coverage)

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


def interval_score(
    outcome: Floats, lower: Floats, upper: Floats, coverage: Floats | float
) -> Floats:
    """Gneiting and Raftery 2007: the width, plus 2 / (1 - coverage) times any miss."""
    outside = np.maximum(np.maximum(lower - outcome, outcome - upper), 0)
    score: Floats = upper - lower + 2 / (1 - coverage) * outside
    return score


def measure(scored: Scored) -> dict[str, Any]:
    """The figures that artifacts and backtests report, as JSON."""
    return {
        "rows": len(scored.outcome),
        "dates": int(np.count_nonzero(np.bincount(scored.date))),
        "coverage": float(scored.covered.mean()),
        "coverage_interval": scored.interval(scored.covered),
        "below": float((scored.outcome < scored.lower).mean()),
        "above": float((scored.outcome > scored.upper).mean()),
        "tied": float(scored.tied.mean()),
        "width": float((scored.upper - scored.lower).mean()),
        "interval_score": float(scored.interval_score.mean()),
    }


def quarter_coverage(scored: Scored, dates: int = QUARTER) -> Floats:
    """The rolling coverage over every full run of `dates` dates."""
    return _rolling(scored, scored.covered, dates)


def quarter_error(scored: Scored) -> Floats:
    """How far each of those quarters is from target, with ties counted whichever way is nearer."""
    tied = _rolling(scored, scored.tied, QUARTER)
    return off_target(quarter_coverage(scored), tied, scored.coverage)


def off_target(covered: Floats, tied: Floats, target: float) -> Floats:
    """The distance from `target` to the coverages that a band has without its bounds and with."""
    distance: Floats = np.maximum(np.maximum(target - covered, covered - tied - target), 0)
    return distance


def score_difference(scored: Scored, reference: Scored) -> dict[str, Any]:
    """How much higher the interval score is than the reference's on the same rows, as a share."""
    return loss_difference(scored, scored.interval_score, reference.interval_score)


def loss_difference(rows: Scored, loss: Floats, reference: Floats) -> dict[str, Any]:
    """How much higher one loss on these rows is than another, as a share, with its 95% interval.

    Each symbol's losses are taken relative to the mean of the two for it, so that the largest
    symbols do not decide alone.
    """
    typical = rows.by_symbol((loss + reference) / 2)[rows.symbol]
    typical = np.where(typical > 0, typical, 1)
    excess = (loss - reference) / typical
    excess /= (reference / typical).mean() or 1
    return {"difference": float(excess.mean()), "interval": rows.interval(excess)}


def _rolling(scored: Scored, values: Bools, dates: int) -> Floats:
    return rolling_mean(np.divide(*scored.by_date(values)), dates)[dates - 1 :]

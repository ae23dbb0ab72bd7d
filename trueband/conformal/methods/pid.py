"""Conformal PID control (Angelopoulos, Candès and Tibshirani 2023)."""

import numpy as np

from trueband.conformal.arrays import Floats
from trueband.conformal.methods.feedback import Feedback
from trueband.conformal.methods.tracker import Basis, Proposal, Rate, Tracked, Tracker
from trueband.conformal.mondrian import sides

SATURATION = 2.0  # the paper's C_sat
FORECAST_RATE = 0.1


class Pid(Tracker):
    """Tracks the offset itself, adds a saturating integral of the misses, and may forecast scores.

    Steps are measured in the spread of the window's scores, so `rate` has no unit.
    """

    rate: Rate | None = None
    forecast_scores: bool = False

    def start(self, basis: Basis) -> Tracked:
        shape = (*basis.offsets.shape, 1)
        return {name: np.zeros(shape) for name in ("moved", "excess", "dates", "forecast")} | {
            "first": np.full(shape, np.nan)
        }

    def propose(self, tracked: Tracked, basis: Basis) -> Proposal:
        smallest, spread, largest = _extent(basis)
        dates = tracked["dates"]
        angle = tracked["excess"] * np.log1p(dates) / (SATURATION * (dates + 25 * basis.delay))
        wanted = (
            _first(tracked, basis) + tracked["moved"] + spread * np.tan(np.clip(angle, -1.5, 1.5))
        )
        if self.forecast_scores:
            wanted = wanted + tracked["forecast"]
        offsets = np.clip(wanted, smallest, largest)
        return Proposal(offsets[..., 0], wanted > largest, offsets)

    def step(self, tracked: Tracked, basis: Basis, feedback: Feedback) -> None:
        groups = feedback.groups
        smallest, spread, largest = (values[groups] for values in _extent(basis))
        scores = sides(feedback.scores, basis.separate)[..., None]
        excess = feedback.mean((scores > feedback.experts).astype(np.float64)) - basis.side_alpha
        rate = 0.1 / np.sqrt(basis.delay) if self.rate is None else self.rate
        first = tracked["first"][groups] = _first(tracked, basis)[groups]
        moved = first + tracked["moved"][groups] + rate * spread * excess
        tracked["moved"][groups] = np.clip(moved, smallest, largest) - first
        # While the offset is capped, further misses would only wind the integral up.
        tracked["excess"][groups] += np.where(moved > largest, np.minimum(excess, 0), excess)
        tracked["dates"][groups] += 1
        median = basis.sorted.at(np.full_like(tracked["dates"], 0.5))[0][groups]
        surprise = np.clip(feedback.mean(scores) - median, -spread, spread)
        tracked["forecast"][groups] += FORECAST_RATE * (surprise - tracked["forecast"][groups])


def _first(tracked: Tracked, basis: Basis) -> Floats:
    """Where tracking began. A group that has had no outcome yet stands at its batch offset."""
    return np.where(np.isnan(tracked["first"]), basis.offsets[..., None], tracked["first"])


def _extent(basis: Basis) -> tuple[Floats, Floats, Floats]:
    """Each group's smallest score, the spread of its middle 80%, and its largest score."""
    rates = np.broadcast_to([1.0, 0.9, 0.1, 0.0], (*basis.offsets.shape, 4))
    smallest, low, high, largest = np.split(basis.sorted.at(rates)[0], 4, axis=2)
    return smallest, np.where(high > low, high - low, largest - smallest), largest

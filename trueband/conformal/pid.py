"""Conformal PID control (Angelopoulos, Candès and Tibshirani 2023)."""

from dataclasses import dataclass

import numpy as np

from trueband.conformal.arrays import Floats
from trueband.conformal.offsets import sides
from trueband.conformal.tracker import Basis, Feedback, Served, State

SATURATION = 2.0  # the paper's C_sat
FORECAST_RATE = 0.1


@dataclass(frozen=True)
class Pid:
    """Tracks the offset itself, adds a saturating integral of the misses, and may forecast scores.

    Steps are measured in the spread of the window's scores, so `rate` has no unit.
    """

    rate: float | None = None
    forecast_scores: bool = False

    def start(self, basis: Basis) -> State:
        shape = (*basis.offsets.shape, 1)
        return {name: np.zeros(shape) for name in ("tracked", "excess", "dates", "forecast")} | {
            "first": np.full(shape, np.nan)
        }

    def serve(self, state: State, basis: Basis) -> Served:
        smallest, spread, largest = _extent(basis)
        dates = state["dates"]
        angle = state["excess"] * np.log1p(dates) / (SATURATION * (dates + 25 * basis.delay))
        wanted = (
            _first(state, basis) + state["tracked"] + spread * np.tan(np.clip(angle, -1.5, 1.5))
        )
        if self.forecast_scores:
            wanted = wanted + state["forecast"]
        offsets = np.clip(wanted, smallest, largest)
        return Served(offsets[..., 0], (wanted > largest).any(axis=(1, 2)), offsets)

    def update(self, state: State, basis: Basis, date: Feedback) -> None:
        cells = date.cells
        smallest, spread, largest = (values[cells] for values in _extent(basis))
        scores = sides(date.scores, basis.separate)[..., None]
        excess = date.mean(scores > date.memo) - basis.side_alpha
        rate = 0.1 / np.sqrt(basis.delay) if self.rate is None else self.rate
        first = state["first"][cells] = _first(state, basis)[cells]
        moved = first + state["tracked"][cells] + rate * spread * excess
        state["tracked"][cells] = np.clip(moved, smallest, largest) - first
        # While the offset is capped, further misses would only wind the integral up.
        state["excess"][cells] += np.where(moved > largest, np.minimum(excess, 0), excess)
        state["dates"][cells] += 1
        median = basis.pool.at(np.full_like(state["dates"], 0.5))[0][cells]
        surprise = np.clip(date.mean(scores) - median, -spread, spread)
        state["forecast"][cells] += FORECAST_RATE * (surprise - state["forecast"][cells])


def _first(state: State, basis: Basis) -> Floats:
    """Where tracking began. A cell that has had no outcome yet stands at its batch offset."""
    return np.where(np.isnan(state["first"]), basis.offsets[..., None], state["first"])


def _extent(basis: Basis) -> tuple[Floats, Floats, Floats]:
    """Each cell's smallest score, the spread of its middle 80%, and its largest score."""
    rates = np.broadcast_to([1.0, 0.9, 0.1, 0.0], (*basis.offsets.shape, 4))
    smallest, low, high, largest = np.split(basis.pool.at(rates)[0], 4, axis=2)
    return smallest, np.where(high > low, high - low, largest - smallest), largest

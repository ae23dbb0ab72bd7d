"""Adaptive conformal inference, and DtACI, which chooses its rate online."""

import math
from dataclasses import dataclass

import numpy as np

from trueband.conformal.arrays import Floats
from trueband.conformal.offsets import sides
from trueband.conformal.tracker import Basis, Feedback, Served, State


def start_levels(basis: Basis, experts: int) -> Floats:
    """Cells by sides by experts, all at the target miss rate."""
    return np.full((*basis.offsets.shape, experts), basis.side_alpha)


def stepped(levels: Floats, rates: Floats | float, alpha: float, missed: Floats) -> Floats:
    """a += rate (alpha - missed), stopped at -alpha so that a long crash does not wind it up."""
    return np.minimum(np.maximum(levels + rates * (alpha - missed), -alpha), 1)


@dataclass(frozen=True)
class Aci:
    """Gibbs and Candès 2021: the offset is the score quantile at a miss rate that moves."""

    rate: float = 0.01

    def start(self, basis: Basis) -> State:
        return {"levels": start_levels(basis, 1)}

    def serve(self, state: State, basis: Basis) -> Served:
        offsets, capped = basis.pool.at(state["levels"])
        return Served(offsets[..., 0], capped.any(axis=(1, 2)), offsets)

    def update(self, state: State, basis: Basis, date: Feedback) -> None:
        levels = state["levels"]
        missed = date.mean(sides(date.scores, basis.separate)[..., None] > date.memo)
        levels[date.cells] = stepped(levels[date.cells], self.rate, basis.side_alpha, missed)


class DtAci:
    """Gibbs and Candès 2024: ACI experts, weighted exponentially by their pinball loss."""

    RATES = 0.001 * 2.0 ** np.arange(8)
    SPAN = 500  # the length of the stretches on which the regret is kept low

    def start(self, basis: Basis) -> State:
        levels = start_levels(basis, len(self.RATES))
        return {"levels": levels, "weights": np.full_like(levels, 1 / len(self.RATES))}

    def serve(self, state: State, basis: Basis) -> Served:
        level = (state["weights"] * state["levels"]).sum(axis=2, keepdims=True)
        offsets, capped = basis.pool.at(level)
        return Served(offsets[..., 0], capped.any(axis=(1, 2)), state["levels"].copy())

    def update(self, state: State, basis: Basis, date: Feedback) -> None:
        alpha, experts = basis.side_alpha, len(self.RATES)
        enough = basis.pool.miss_rate(date.cell, sides(date.scores, basis.separate))
        slack = enough[..., None] - date.memo
        loss = date.mean(alpha * slack - np.minimum(slack, 0))
        eta = math.sqrt(3 * (math.log(experts * self.SPAN) + 2) / self.SPAN) / (alpha * (1 - alpha))
        weights = state["weights"][date.cells] * np.exp(-eta * (loss - loss.min(2, keepdims=True)))
        mix = 1 / (2 * self.SPAN)
        state["weights"][date.cells] = (1 - mix) * weights / weights.sum(2, keepdims=True) + (
            mix / experts
        )
        levels = state["levels"]
        levels[date.cells] = stepped(levels[date.cells], self.RATES, alpha, date.mean(slack <= 0))

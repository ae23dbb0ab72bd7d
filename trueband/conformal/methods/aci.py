"""Adaptive conformal inference."""

import numpy as np

from trueband.conformal.arrays import Floats
from trueband.conformal.methods.tracker import Basis, Feedback, Proposal, Rate, Tracked, Tracker
from trueband.conformal.mondrian import sides


def at_target(basis: Basis, experts: int) -> Floats:
    """Groups by sides by experts, all at the target miss rate."""
    return np.full((*basis.offsets.shape, experts), basis.side_alpha)


def stepped(miss_rates: Floats, rates: Floats | float, alpha: float, missed: Floats) -> Floats:
    """a += rate (alpha - missed), stopped at -alpha so that a long crash does not wind it up."""
    return np.minimum(np.maximum(miss_rates + rates * (alpha - missed), -alpha), 1)


class Aci(Tracker):
    """Gibbs and Candès 2021: the offset is the score quantile at a miss rate that moves."""

    rate: Rate = 0.01

    def start(self, basis: Basis) -> Tracked:
        return {"miss_rates": at_target(basis, 1)}

    def propose(self, tracked: Tracked, basis: Basis) -> Proposal:
        offsets, capped = basis.sorted.at(tracked["miss_rates"])
        return Proposal(offsets[..., 0], capped, offsets)

    def step(self, tracked: Tracked, basis: Basis, feedback: Feedback) -> None:
        miss_rates = tracked["miss_rates"]
        missed = feedback.mean(sides(feedback.scores, basis.separate)[..., None] > feedback.experts)
        miss_rates[feedback.groups] = stepped(
            miss_rates.take(feedback.groups, axis=0), self.rate, basis.side_alpha, missed
        )

"""DtACI, which chooses the rate of adaptive conformal inference online."""

import math

import numpy as np

from trueband.conformal.methods.aci import at_target, step_miss_rates
from trueband.conformal.methods.feedback import Feedback
from trueband.conformal.methods.tracker import Basis, Proposal, Tracked, Tracker
from trueband.conformal.mondrian import sides

RATES = 0.001 * 2.0 ** np.arange(8)
SPAN = 500  # the length of the stretches on which the regret is kept low


class DtAci(Tracker):
    """Gibbs and Candès 2024: ACI experts, weighted exponentially by their pinball loss."""

    def start(self, basis: Basis) -> Tracked:
        miss_rates = at_target(basis, len(RATES))
        return {"miss_rates": miss_rates, "weights": np.full_like(miss_rates, 1 / len(RATES))}

    def propose(self, tracked: Tracked, basis: Basis) -> Proposal:
        miss_rate = (tracked["weights"] * tracked["miss_rates"]).sum(axis=2, keepdims=True)
        offsets, capped = basis.sorted.at(miss_rate)
        return Proposal(offsets[..., 0], capped, tracked["miss_rates"].copy())

    def step(self, tracked: Tracked, basis: Basis, feedback: Feedback) -> None:
        alpha, experts = basis.side_alpha, len(RATES)
        enough = basis.sorted.miss_rate(feedback.group, sides(feedback.scores, basis.separate))
        slack = enough[..., None] - feedback.experts
        loss = feedback.mean(alpha * slack - np.minimum(slack, 0))
        eta = math.sqrt(3 * (math.log(experts * SPAN) + 2) / SPAN) / (alpha * (1 - alpha))
        weights = tracked["weights"][feedback.groups] * np.exp(
            -eta * (loss - loss.min(2, keepdims=True))
        )
        mix = 1 / (2 * SPAN)
        tracked["weights"][feedback.groups] = (1 - mix) * weights / weights.sum(
            2, keepdims=True
        ) + (mix / experts)
        missed = feedback.mean((slack <= 0).astype(np.float64))
        step_miss_rates(tracked["miss_rates"], feedback.groups, RATES, alpha, missed)

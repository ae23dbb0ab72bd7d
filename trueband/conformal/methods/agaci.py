"""AgACI (Zaffran, Féron, Goude, Josse and Dieuleveut 2022): aggregated ACI experts."""

import math

import numpy as np

from trueband.conformal.arrays import Floats
from trueband.conformal.methods.aci import at_target, step_miss_rates
from trueband.conformal.methods.feedback import Feedback, missed_shares
from trueband.conformal.methods.tracker import Basis, Proposal, Tracked, Tracker

RATES = np.array(
    [0, 5e-6, 5e-5, *(k * power for power in (1e-4, 1e-3, 1e-2) for k in range(1, 10))]
)
SMALLEST_RANGE = 2.0**-20


def bernstein_start(shape: tuple[int, ...]) -> Tracked:
    """Bernstein online aggregation (Wintenberger 2017). The last axis is the experts."""
    return {
        "regret": np.zeros(shape),
        "variance": np.zeros(shape),
        "range": np.full(shape, SMALLEST_RANGE),
    }


def bernstein_mean(tracked: Tracked, experts: Floats) -> Floats:
    """The experts' mean under weights that go as eta exp(eta R)."""
    eta = _eta(tracked["range"], tracked["variance"])
    exponent = np.log(eta) + eta * tracked["regret"]
    weights = np.exp(exponent - exponent.max(axis=-1, keepdims=True))
    mean: Floats = (weights * experts).sum(axis=-1) / weights.sum(axis=-1)
    return mean


def pinball_regret(outcome: Floats, mean: Floats, experts: Floats, tau: float) -> Floats:
    """Each expert's instant regret, on the gradient of the pinball loss at the aggregate."""
    return ((outcome < mean) - tau)[..., None] * (mean[..., None] - experts)


def bernstein_step(tracked: Tracked, regret: Floats) -> Tracked:
    variance = tracked["variance"] + regret**2
    extent = 2 ** np.ceil(np.log2(np.maximum(tracked["range"], np.abs(regret))))
    eta = _eta(extent, variance)
    gained = (regret - eta * regret**2 + extent * (eta * regret > 0.5)) / 2
    return {"regret": tracked["regret"] + gained, "variance": variance, "range": extent}


def _eta(extent: Floats, variance: Floats) -> Floats:
    return 1 / np.maximum(extent, np.sqrt(variance / math.log(extent.shape[-1])))


class AgAci(Tracker):
    """Thirty ACI experts. Their lower and upper offsets are aggregated separately."""

    def start(self, basis: Basis) -> Tracked:
        groups = len(basis.offsets)
        # Regrets are measured in typical scores, or rounding to powers of two would tie the
        # weights to the data's unit.
        typical = float(np.abs(basis.sorted.scores[: basis.sorted.sizes[0]]).mean()) or 1.0
        return {
            "miss_rates": at_target(basis, len(RATES)),
            "typical_score": np.array([typical]),
            **bernstein_start((groups, 2, len(RATES))),
        }

    def propose(self, tracked: Tracked, basis: Basis) -> Proposal:
        experts, capped = basis.sorted.at(tracked["miss_rates"])
        experts = np.broadcast_to(experts, tracked["regret"].shape)
        offsets, capped_share = bernstein_mean(
            tracked, np.array(np.broadcast_arrays(experts, capped))
        )
        saturated = capped_share.max(axis=1)[:, None, None] > 0.5
        return Proposal(offsets, saturated, np.concatenate([experts, offsets[..., None]], axis=2))

    def step(self, tracked: Tracked, basis: Basis, feedback: Feedback) -> None:
        experts, offsets, groups = (
            feedback.experts[..., :-1],
            feedback.experts[..., -1],
            feedback.groups,
        )
        miss_rates = tracked["miss_rates"]
        missed = missed_shares(feedback.scores, feedback.experts, feedback.counts, miss_rates)
        step_miss_rates(miss_rates, groups, RATES, basis.side_alpha, missed)
        regret = feedback.mean(
            pinball_regret(feedback.scores, offsets, experts, 1 - basis.alpha / 2)
        )
        before = {name: tracked[name][groups] for name in ("regret", "variance", "range")}
        for name, values in bernstein_step(before, regret / tracked["typical_score"][0]).items():
            tracked[name][groups] = values

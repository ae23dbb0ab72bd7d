"""Adaptive conformal inference."""

from collections.abc import Iterable

import numpy as np

from trueband.compiled import compiled
from trueband.conformal.arrays import Floats, Ints
from trueband.conformal.methods.feedback import Feedback, missed_shares
from trueband.conformal.methods.tracker import Basis, Proposal, Rate, Tracked, Tracker


def at_target(basis: Basis, experts: int) -> Floats:
    """Groups by sides by experts, all at the target miss rate."""
    return np.full((*basis.offsets.shape, experts), basis.side_alpha)


@compiled
def step_miss_rates(
    miss_rates: Floats, groups: Ints, rates: Iterable[float], alpha: float, missed: Floats
) -> None:
    """a += rate (alpha - missed), stopped at -alpha so that a long crash does not wind it up.

    `missed` is by those groups, sides and experts, and each expert has one of the `rates`.
    """
    for place, group in enumerate(groups):
        for side in range(miss_rates.shape[1]):
            for expert, rate in enumerate(rates):
                step = rate * (alpha - missed[place, side, expert])
                moved = miss_rates[group, side, expert] + step
                miss_rates[group, side, expert] = min(max(moved, -alpha), 1.0)


class Aci(Tracker):
    """Gibbs and Candès 2021: the offset is the score quantile at a miss rate that moves."""

    rate: Rate = 0.01

    def start(self, basis: Basis) -> Tracked:
        return {"miss_rates": at_target(basis, 1)}

    def propose(self, tracked: Tracked, basis: Basis) -> Proposal:
        offsets, capped = basis.sorted.at(tracked["miss_rates"])
        return Proposal(offsets[..., 0], capped, offsets)

    def step(self, tracked: Tracked, basis: Basis, feedback: Feedback) -> None:
        _step(tracked["miss_rates"], *feedback, self.rate, basis.side_alpha)


@compiled
def _step(
    miss_rates: Floats,
    scores: Floats,
    experts: Floats,
    groups: Ints,
    counts: Ints,
    rate: float,
    alpha: float,
) -> None:
    missed = missed_shares(scores, experts, counts, miss_rates)
    step_miss_rates(miss_rates, groups, (rate,), alpha, missed)

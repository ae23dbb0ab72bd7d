"""AgACI (Zaffran, Féron, Goude, Josse and Dieuleveut 2022): aggregated ACI experts."""

import math

import numpy as np

from trueband.conformal.aci import start_levels, stepped
from trueband.conformal.arrays import Floats
from trueband.conformal.offsets import sides
from trueband.conformal.tracker import Basis, Feedback, Served, State

RATES = np.array([0, 5e-6, 5e-5, *(k * unit for unit in (1e-4, 1e-3, 1e-2) for k in range(1, 10))])
SMALLEST_RANGE = 2.0**-20


def bernstein_start(shape: tuple[int, ...]) -> State:
    """Bernstein online aggregation (Wintenberger 2017). The last axis is the experts."""
    return {
        "regret": np.zeros(shape),
        "variance": np.zeros(shape),
        "range": np.full(shape, SMALLEST_RANGE),
    }


def bernstein_mean(state: State, experts: Floats) -> Floats:
    """The experts' mean under weights that go as eta exp(eta R)."""
    eta = _eta(state["range"], state["variance"])
    exponent = np.log(eta) + eta * state["regret"]
    weights = np.exp(exponent - exponent.max(axis=-1, keepdims=True))
    mean: Floats = (weights * experts).sum(axis=-1) / weights.sum(axis=-1)
    return mean


def pinball_regret(outcome: Floats, mean: Floats, experts: Floats, tau: float) -> Floats:
    """Each expert's instant regret, on the gradient of the pinball loss at the aggregate."""
    return ((outcome < mean) - tau)[..., None] * (mean[..., None] - experts)


def bernstein_step(state: State, regret: Floats) -> State:
    variance = state["variance"] + regret**2
    extent = 2 ** np.ceil(np.log2(np.maximum(state["range"], np.abs(regret))))
    eta = _eta(extent, variance)
    gained = (regret - eta * regret**2 + extent * (eta * regret > 0.5)) / 2
    return {"regret": state["regret"] + gained, "variance": variance, "range": extent}


def _eta(extent: Floats, variance: Floats) -> Floats:
    return 1 / np.maximum(extent, np.sqrt(variance / math.log(extent.shape[-1])))


class AgAci:
    """Thirty ACI experts. Their lower and upper offsets are aggregated separately."""

    def start(self, basis: Basis) -> State:
        cells = len(basis.offsets)
        # Regrets are measured in typical scores, or rounding to powers of two would tie the
        # weights to the data's unit.
        unit = float(np.abs(basis.pool.scores[: basis.pool.sizes[0]]).mean()) or 1.0
        return {
            "levels": start_levels(basis, len(RATES)),
            "unit": np.array([unit]),
            **bernstein_start((cells, 2, len(RATES))),
        }

    def serve(self, state: State, basis: Basis) -> Served:
        experts, capped = basis.pool.at(state["levels"])
        experts = np.broadcast_to(experts, state["regret"].shape)
        offsets = bernstein_mean(state, experts)
        saturated = (bernstein_mean(state, capped.astype(np.float64)) > 0.5).any(axis=1)
        return Served(offsets, saturated, np.concatenate([experts, offsets[..., None]], axis=2))

    def update(self, state: State, basis: Basis, date: Feedback) -> None:
        experts, offsets, cells = date.memo[..., :-1], date.memo[..., -1], date.cells
        scores = sides(date.scores, basis.separate)
        missed = date.mean(scores[..., None] > experts[:, : scores.shape[1]])
        state["levels"][cells] = stepped(state["levels"][cells], RATES, basis.side_alpha, missed)
        regret = date.mean(pinball_regret(date.scores, offsets, experts, 1 - basis.alpha / 2))
        before = {name: state[name][cells] for name in ("regret", "variance", "range")}
        for name, values in bernstein_step(before, regret / state["unit"][0]).items():
            state[name][cells] = values

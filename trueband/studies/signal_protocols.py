"""The signal study's two protocols: from one signal's log to each method's bands and trades."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from trueband.conformal.arrays import Bools, Floats
from trueband.conformal.band import confidence
from trueband.conformal.history import History, ModelHistory
from trueband.evaluation.holdout import hold_out
from trueband.evaluation.splits import Fold, Plan
from trueband.replay.backtest import run_backtest
from trueband.settings.policy import Policy

WALK_FORWARD, PUBLISHED = "walk-forward", "published"
# split keeps one width for all rows, as the control. cqr has its scale in the raw band.
METHODS: dict[str, dict[str, Any]] = {
    "split": {},
    "normalized": {},
    "cqr": {},
    "regime": {"scaled": True},
    "weighted": {"scaled": True},
    "aci": {"scaled": True},
    "adaptive": {},
}
WARM_UP = 250  # the fewest dates before the walk-forward test: half for beta, half for bands


@dataclass(frozen=True)
class Protocol:
    """Dates are positions in the prices' calendar."""

    name: str
    dates: int
    horizon: int
    coverage: float
    top_share: float
    cost: float  # of each unit traded

    @property
    def first_fit(self) -> int:
        return int(0.6 * self.dates) if self.name == PUBLISHED else self.first_test // 2

    @property
    def first_test(self) -> int:
        return int(0.8 * self.dates) if self.name == PUBLISHED else max(self.dates // 5, WARM_UP)

    def forecaster(self, signal: str) -> dict[str, Any]:
        once = {"refit_every": self.dates, "embargo": 0} if self.name == PUBLISHED else {}
        return {"name": signal, "first_fit": self.first_fit, **once}

    def policy(self, method: str) -> Policy:
        return Policy.from_options(
            method=method,
            coverage=self.coverage,
            horizon=self.horizon,
            top_share=self.top_share,
            refit="quarterly",
            **METHODS[method],
        )


@dataclass(frozen=True, eq=False)
class Filtered:
    """A method's bands and choices on the history's rows. Bands are NaN outside the test."""

    lower: Floats
    upper: Floats
    selected: Bools
    tied: Bools  # ties decided whether the row was selected


def walk_forward(history: History, policy: Policy, start: np.datetime64) -> Filtered:
    """The product's backtest and threshold. Where ties leave no threshold, every row is traded."""
    (made,) = run_backtest(ModelHistory({policy.horizon: history}), policy, start).values()
    assert made.threshold is not None
    lower, upper, threshold = made.lower[0], made.upper[0], made.threshold[0]
    tied = ~np.isnan(lower) & np.isnan(threshold)
    selected = confidence(history.centre, lower, upper) >= threshold
    return Filtered(lower, upper, tied | selected, tied)


def published(history: History, policy: Policy, start: np.datetime64, signal: Floats) -> Filtered:
    """One calibration, on scores over abs(signal). The top share is that of the test itself.

    That is look-ahead, kept because it is what was published. Ties there are drawn by lot.
    """
    if policy.recipe.method != "adaptive":
        history = replace(history, scale=np.abs(signal))
    boundary, end = history.date_at(start), len(history.dates) - 1
    fold = Fold(0, None, history.matured(boundary, end), np.flatnonzero(history.time >= start))
    plan = Plan(history, [fold], 0, boundary, end)
    (held,) = hold_out({policy.horizon: plan}, policy.recipe).values()
    rows, (lower, upper) = held.rows, np.full((2, len(signal)), np.nan)
    lower[rows], upper[rows] = held.lower[0], held.upper[0]
    selected, tied = np.zeros((2, len(signal)), bool)
    if len(rows):
        sizes = confidence(history.prediction[rows], lower[rows], upper[rows])
        selected[rows], tied[rows] = top_share(sizes, policy.recipe.top_share or 1)
    return Filtered(lower, upper, selected, tied)


def top_share(sizes: Floats, share: float) -> tuple[Bools, Bools]:
    """The largest share of `sizes`, and the rows that tie for its last place."""
    count = max(round(share * len(sizes)), 1)
    last = np.sort(sizes)[-count]
    tied = np.isclose(sizes, last, rtol=1e-9, atol=0)
    selected = (sizes > last) & ~tied
    drawn = np.random.default_rng(0).permutation(np.flatnonzero(tied))
    selected[drawn[: count - selected.sum()]] = True
    # A tie at zero means too few trades to fill the share, so the filter has chosen nothing.
    return selected, (tied & (tied.sum() > 1)) | (last == 0)

"""The held-out check: each fold's bands come from other symbols and earlier dates."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from trueband.conformal.arrays import Floats, Ints
from trueband.conformal.fitting import Fitter
from trueband.conformal.online import begin_walk
from trueband.evaluation.measures import Scored, measure
from trueband.evaluation.splits import Plan
from trueband.settings.recipe import Recipe


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The bands of every fold's holdout rows. `lower` and `upper` are levels by rows."""

    fitter: Fitter
    rows: Ints
    regime: Ints
    lower: Floats
    upper: Floats

    def calibrated(self, level: int) -> Scored:
        return self._scored(level, self.lower[level], self.upper[level])

    def raw(self, level: int) -> Scored:
        history = self.fitter.history
        return self._scored(level, history.lower[self.rows], history.upper[self.rows])

    def evidence(self) -> list[dict[str, Any]]:
        """For each level, raw beside calibrated, overall and by regime."""
        return [self._level(level) for level in range(len(self.lower))]

    def _level(self, level: int) -> dict[str, Any]:
        sides = {"calibrated": self.calibrated(level), "raw": self.raw(level)}

        def figures(regime: int | None) -> dict[str, Any]:
            chosen = True if regime is None else self.regime == regime
            rows = {name: chosen & np.isfinite(it.lower + it.upper) for name, it in sides.items()}
            return {
                name: measure(it.where(rows[name])) if rows[name].any() else None
                for name, it in sides.items()
            }

        names = self.fitter.regimes.names
        regimes = {names[code]: figures(code) for code in np.unique(self.regime).tolist() if code}
        return {"coverage": self.fitter.recipe.coverage[level], **figures(None), "regimes": regimes}

    def _scored(self, level: int, lower: Floats, upper: Floats) -> Scored:
        fitter, history, rows = self.fitter, self.fitter.history, self.rows
        return Scored(
            outcome=fitter.outcome[rows],
            lower=lower,
            upper=upper,
            symbol=history.symbol[rows],
            date=history.issued[rows],
            coverage=fitter.recipe.coverage[level],
            delay=history.delay(rows),
        )


def hold_out(plan: Plan, recipe: Recipe) -> HeldOut:
    """Fit each fold at the boundary, then walk on through its holdout without a refit."""
    parts = []
    for fold in plan.folds:
        fitter = Fitter(plan.history, recipe, fold.shared)
        calibration = fold.calibration
        if recipe.window is not None:  # a rival recipe may look back less far than the plan does
            window = plan.history.matured(plan.boundary, recipe.window)
            calibration = calibration[np.isin(calibration, window)]
        walk = begin_walk(fitter, fitter.fit(calibration))
        for step in range(plan.boundary, plan.end + 1):
            walk.learn(step)
            walk.issue(step)
        rows = fold.holdout[~np.isnan(walk.lower[0, fold.holdout])]
        regime = fitter.regimes.of_rows(rows, fitter.regimes.edges(calibration))
        parts.append((rows, regime, walk.lower[:, rows], walk.upper[:, rows]))
    return HeldOut(fitter, *(np.concatenate(part, axis=-1) for part in zip(*parts, strict=True)))

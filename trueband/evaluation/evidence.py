"""The held-out evidence for a recipe, beside the live one's where the two differ."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from trueband.artifact import evidence as record
from trueband.conformal.arrays import Bools, iso
from trueband.conformal.history import ModelHistory
from trueband.conformal.quantile import TooFewError
from trueband.conformal.raw import raw_quantiles
from trueband.errors import InputError
from trueband.evaluation.holdout import HeldOut, hold_out
from trueband.evaluation.metrics import Scored, measure, score_difference
from trueband.evaluation.pinball import beside_raw
from trueband.evaluation.splits import Plan
from trueband.settings.policy import Policy
from trueband.settings.recipe import Recipe


@dataclass(frozen=True, eq=False)
class Evidence:
    """One horizon's check: the artifact's two records, and `Plan.spans` for validation."""

    splits: record.Splits
    spans: pd.DataFrame
    evidence: record.Evidence


def evaluate(
    history: ModelHistory, plans: Mapping[str, Plan], policy: Policy, rival: Recipe | None = None
) -> dict[str, Evidence]:
    """Check the policy's recipe on symbols and dates that it was not fitted on.

    Args:
        history: The model.
        plans: From `plan_splits`, for the horizons to check.
        policy: Its recipe is checked.
        rival: The live version's recipe. If it differs by more than its coverage, and can still be
            fitted to a horizon, that horizon's `against_live` compares the two.

    Returns:
        Each horizon's evidence. A provisional one whose folds are too thin to fit has none.

    Raises:
        TooFewError: A fold of any other has too few usable rows.
    """
    recipe, rivals = policy.recipe, {}
    try:
        held = hold_out(plans, recipe)
    except TooFewError:
        held = hold_out({name: it for name, it in plans.items() if not it.provisional}, recipe)
        for horizon in sorted(plans.keys() - held.keys()):
            held |= _hold_out_where_possible({horizon: plans[horizon]}, recipe)
    plans = {horizon: plan for horizon, plan in plans.items() if horizon in held}
    if rival and (rival := rival.model_copy(update={"coverage": recipe.coverage})) != recipe:
        banded = {name: plan for name, plan in plans.items() if not history.streams[name].classes}
        rivals = {
            horizon: _compare(held[horizon], other, rival.method)
            for horizon, other in _hold_out_where_possible(banded, rival).items()
        }
    found = {}
    for horizon, plan in plans.items():
        levels = tuple(_level(held[horizon], level) for level in range(len(recipe.coverage)))
        if levels[0].calibrated is None:
            raise TooFewError(
                f"At horizon {horizon}, no held-out forecast has the columns that the recipe "
                "bands. Fill them in on the latest dates, or choose another `method` or `anchor`."
            )
        evidence = record.Evidence(
            as_of=iso(plan.history.dates[plan.end]),
            dates=levels[0].calibrated.dates,
            levels=levels,
            quantiles=_quantiles(held[horizon]),
            against_live=rivals.get(horizon),
        )
        found[horizon] = Evidence(record.Splits.from_json(plan.summary()), plan.spans(), evidence)
    return found


def _hold_out_where_possible(plans: Mapping[str, Plan], recipe: Recipe) -> dict[str, HeldOut]:
    """A live recipe may no longer fit the data of one horizon, which must not excuse the others."""
    with suppress(InputError, TooFewError):
        return hold_out(plans, recipe)
    held: dict[str, HeldOut] = {}
    for horizon, plan in plans.items() if len(plans) > 1 else ():
        held |= _hold_out_where_possible({horizon: plan}, recipe)
    return held


def _level(held: HeldOut, level: int) -> record.LevelEvidence:
    calibrated, raw = held.calibrated(level), held.raw(level)
    regimes = {
        held.stream.regimes.names[code]: record.RegimeEvidence(
            calibrated=_measures(calibrated, held.regime == code),
            raw=_measures(raw, held.regime == code),
        )
        for code in np.unique(held.regime).tolist()
        if code
    }
    against_raw = None
    if (given := np.isfinite(raw.lower + raw.upper)).any():
        difference = score_difference(calibrated.where(given), raw.where(given))
        against_raw = record.Comparison(method="raw", **difference)
    return record.LevelEvidence(
        coverage=calibrated.coverage,
        calibrated=_measures(calibrated, True),
        raw=_measures(raw, True),
        regimes=regimes,
        against_raw=against_raw,
    )


def _quantiles(held: HeldOut) -> tuple[record.QuantileEvidence, ...]:
    rows, raw = held.calibrated(0), raw_quantiles(held.stream.history, held.stream.coverage)
    return tuple(
        record.QuantileEvidence.from_json(
            beside_raw(rows, level, values, raw[level][held.rows] if level in raw else None)
        )
        for level, values in zip(held.levels, held.quantiles, strict=True)
    )


def _measures(scored: Scored, among: Bools | bool) -> record.Measures | None:
    rows = among & np.isfinite(scored.lower + scored.upper)
    return record.Measures(**measure(scored.where(rows))) if rows.any() else None


def _compare(held: HeldOut, live: HeldOut, method: str) -> record.Comparison | None:
    """At the level where the recipe does worst, on the rows that both could band."""
    in_live, in_held = np.isin(held.rows, live.rows), np.isin(live.rows, held.rows)
    if not in_live.any():
        return None
    differences = [
        score_difference(
            held.calibrated(level).where(in_live), live.calibrated(level).where(in_held)
        )
        for level in range(len(held.lower))
    ]
    worst = max(differences, key=lambda found: float(found["difference"]))
    return record.Comparison(method=method, **worst)

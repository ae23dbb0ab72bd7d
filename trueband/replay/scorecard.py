"""The figures of a backtest: each method beside the raw bands and a plain baseline."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from trueband.conformal.arrays import Bools, Floats, iso
from trueband.conformal.design import has_scale
from trueband.conformal.history import History, ModelHistory
from trueband.conformal.raw import raw_band, raw_quantiles
from trueband.evaluation.coverage_tests import symbol_tests
from trueband.evaluation.metrics import (
    Scored,
    measure,
    off_target,
    quarter_coverage,
    quarter_error,
    score_difference,
)
from trueband.evaluation.pinball import quantile_card
from trueband.replay.backtest import Backtest
from trueband.settings.policy import Monitor, Policy
from trueband.settings.recipe import Recipe

BASELINE = "volatility-scaled"
WORST_SYMBOLS = 5
YEAR = np.timedelta64(365 * 24 + 6, "h")


def baseline(history: ModelHistory, policy: Policy) -> tuple[ModelHistory, Policy]:
    """Return what to backtest for split conformal on residuals over their volatility.

    It is refitted each quarter. Horizons that are classifications are left out.
    """
    recipe = Recipe(method="normalized", coverage=policy.recipe.coverage)
    plain = policy.model_copy(update={"recipe": recipe, "monitor": Monitor(refit="quarterly")})
    without_scale = {
        horizon: replace(it, scale=np.full(len(it.scale), np.nan)) if has_scale(it) else it
        for horizon, it in history.streams.items()
        if not it.classes
    }
    return ModelHistory(without_scale), plain


def scorecard(
    history: History, results: Mapping[str, Backtest], targets: tuple[float, ...], level: int
) -> dict[str, Any] | None:
    """Methods are scored on the same rows, and against the first. None if there are no rows.

    "raw" is among them if those rows have a raw band at this very coverage. The first level's card
    has `quantiles` too, where the backtests have any: see `quantile_card`.
    """
    coverage, raw = targets[level], raw_quantiles(history, targets)
    first = next(iter(results.values()))
    rows: Bools = np.isfinite(first.outcome)
    for result in results.values():
        rows &= np.isfinite(result.lower[level])
    if not rows.any():
        return None
    delay = history.delay(np.flatnonzero(rows))

    def scored(outcome: Floats, lower: Floats, upper: Floats) -> Scored:
        whole = Scored(outcome, lower, upper, history.symbol, history.issued, coverage, delay)
        return whole.where(rows)

    bands = {
        name: scored(it.outcome, it.lower[level], it.upper[level]) for name, it in results.items()
    }
    reference = next(iter(bands.values()))
    if (band := raw_band(raw, coverage)) and np.isfinite((band[0] + band[1])[rows]).all():
        bands["raw"] = scored(first.outcome, *band)
    times = history.time[rows]
    years = max(float((times[-1] - times[0]) / YEAR), 1 / 365)
    methods = {}
    for name, it in bands.items():
        methods[name] = measure(it) | _steadiness(history, it)
        methods[name]["tests"] = symbol_tests(
            it, history.arrivals.date[rows], bool(history.classes)
        )
        methods[name]["against_first"] = (
            None if it is reference else score_difference(it, reference)
        )
        if name in results:
            methods[name] |= _activity(results[name], years)
            if (sets := results[name].sets) is not None:
                methods[name]["set_size"] = float(sets[level][rows].sum(axis=1).mean())
    quantiles = None
    if first.quantiles and not level:
        ours = {name: it.quantiles for name, it in results.items()}
        quantiles = quantile_card(reference, rows, ours, raw)
    return {
        "coverage": coverage,
        "first": iso(times[0]),
        "last": iso(times[-1]),
        "methods": methods,
        "quantiles": quantiles,
    }


def _steadiness(history: History, scored: Scored) -> dict[str, Any]:
    rolling = quarter_coverage(scored)
    by_symbol, counts = scored.by_symbol(scored.covered), np.bincount(scored.symbol)
    # A symbol with a short record would be the worst by chance alone.
    judged = np.flatnonzero(counts >= counts.max() / 4)
    distance = off_target(by_symbol, scored.by_symbol(scored.tied), scored.coverage)
    worst = judged[np.argsort(-distance[judged])][:WORST_SYMBOLS]
    return {
        "quarter_error": float(quarter_error(scored).mean()) if len(rolling) else None,
        "worst_quarter": float(rolling.min()) if len(rolling) else None,
        "worst_symbols": {history.symbols[code]: float(by_symbol[code]) for code in worst},
    }


def _activity(result: Backtest, years: float) -> dict[str, Any]:
    refits = [event for event in result.events if event.kind == "refit"]
    return {
        "refits": len(refits),
        "refits_a_year": (len(refits) - 1) / years,
        "alerts": [iso(event.as_of) for event in result.events if event.kind == "alert"],
    }

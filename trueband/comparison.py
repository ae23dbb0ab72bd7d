"""Backtests of several methods on a project's sources, scored side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trueband.api import Inputs
from trueband.forecasters import catalog
from trueband.inputs.read import read_prices
from trueband.inputs.repeats import drop_repeats
from trueband.replay.backtest import Backtest, run_backtest
from trueband.replay.scorecard import BASELINE, baseline, scorecard
from trueband.runtime.parallel import fan_out
from trueband.settings.moment import moment
from trueband.settings.policy import Policy
from trueband.settings.project import Settings
from trueband.warehouse.known import Stream


@dataclass(frozen=True, eq=False)
class Comparison:
    """Each method's backtest of each stream, and their figures."""

    inputs: Inputs
    policies: dict[str, Policy]
    results: dict[Stream, dict[str, Backtest]]  # by method, with the baseline last
    scorecards: list[dict[str, Any]]  # one for each stream and coverage level

    def bands(self) -> pd.DataFrame:
        """The log with the first method's bands. The others' columns end in their names."""
        parts = []
        for place, (method, policy) in enumerate(self.policies.items()):
            results = {stream: by_method[method] for stream, by_method in self.results.items()}
            added = self.inputs.band_columns(results, policy)
            parts.append(added.add_suffix(f"_{method}") if place else added)
        return self.inputs.table.output(pd.concat(parts, axis=1))


def compare(
    settings: Settings,
    folder: Path,
    methods: Sequence[str],
    start: str | None,
    options: Mapping[str, Any] | None = None,
) -> Comparison:
    """Backtest several methods and the baseline on the same sources.

    Args:
        settings: The sources and the policy.
        folder: Where relative paths start.
        methods: Their names. With none, the method of the settings.
        start: The date of the first version.
        options: Recipe options, over those of the settings. Each method gets those that it has.
    """
    policy, first = settings.policy(), moment(start, "--start")
    begin = None if first is None else np.datetime64(first)
    recipes = policy.recipe.variants(methods, options or {})
    policy.refuse_unread_features(recipes)
    policies = {it.method: policy.model_copy(update={"recipe": it}) for it in recipes}
    policy = policies[recipes[0].method]
    inputs = _read(settings, policy, folder)
    work = {}
    for model, history in inputs.models.items():
        for method, variant in policies.items():
            work[model, method] = partial(run_backtest, history, variant, begin)
        work[model, BASELINE] = partial(baseline, history, policy, begin)
    results: dict[Stream, dict[str, Backtest]] = {stream: {} for stream in inputs.streams}
    done = fan_out(lambda piece: piece(), work.values(), settings.dask)
    for (model, method), by_horizon in zip(work, done, strict=True):
        for horizon, result in by_horizon.items():
            results[Stream(model, horizon)][method] = result
    inputs.refuse_no_bands({stream: it[recipes[0].method] for stream, it in results.items()})
    cards = [
        stream._asdict()
        | (
            scorecard(history, results[stream], coverage, level)
            or {"coverage": coverage, "methods": {}}
        )
        for stream, (history, _) in inputs.streams.items()
        for level, coverage in enumerate(policy.recipe.coverage)
    ]
    return Comparison(inputs, policies, results, cards)


def _read(settings: Settings, policy: Policy, folder: Path) -> Inputs:
    log: Any = settings.forecasts
    if log is None:
        prices = drop_repeats(read_prices(settings.prices, folder=folder).accepted())
        model = settings.forecaster
        log = catalog.forecast(
            model.model, prices, horizons=[settings.horizon], options=model.options
        )
    return Inputs.read(log, settings.prices, policy, folder=folder, actuals=settings.actuals)

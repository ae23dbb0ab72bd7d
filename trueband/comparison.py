"""Backtests of several methods on a project's sources, scored side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trueband.api import Inputs, quantile_levels
from trueband.conformal.raw import raw_quantiles
from trueband.evaluation.pinball import judged_levels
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
    """Each method's backtest of each stream, and their figures.

    Each backtest has quantiles at `pinball.LEVELS`, at the log's raw levels and at `quantiles`.
    """

    inputs: Inputs
    policies: dict[str, Policy]
    results: dict[Stream, dict[str, Backtest]]  # by method, with the baseline last
    scorecards: list[dict[str, Any]]  # one for each stream and coverage level
    quantiles: tuple[float, ...] = ()  # the levels that were asked for

    def bands(self) -> pd.DataFrame:
        """The log with the first method's bands and quantiles. The others' end in their names."""
        parts = []
        for place, (method, policy) in enumerate(self.policies.items()):
            results = {stream: by_method[method] for stream, by_method in self.results.items()}
            added = self.inputs.band_columns(results, policy, self.quantiles)
            parts.append(added.add_suffix(f"_{method}") if place else added)
        return self.inputs.table.output(pd.concat(parts, axis=1))


def compare(
    settings: Settings,
    folder: Path,
    methods: Sequence[str],
    start: str | None,
    options: Mapping[str, Any] | None = None,
    quantiles: Sequence[float] = (),
) -> Comparison:
    """Backtest several methods and the baseline on the same sources.

    Args:
        settings: The sources and the policy.
        folder: Where relative paths start.
        methods: Their names. With none, the method of the settings.
        start: The date of the first version.
        options: Recipe options, over those of the settings. Each method gets those that it has.
        quantiles: The levels whose quantiles `Comparison.bands` is to add.
    """
    policy, first = settings.policy(), moment(start, "--start")
    begin = None if first is None else np.datetime64(first)
    recipes = policy.recipe.variants(methods, options or {})
    policy.refuse_unread_features(recipes)
    policies = {it.method: policy.model_copy(update={"recipe": it}) for it in recipes}
    policy = policies[recipes[0].method]
    asked = quantile_levels(quantiles)
    inputs = _read(settings, policy, folder)
    inputs.refuse_quantiles_of_classes(asked)
    work = {}
    for model, history in inputs.models.items():
        raw = [raw_quantiles(it, policy.recipe.coverage) for it in history.streams.values()]
        levels = judged_levels(chain(asked, *raw))
        for method, variant in policies.items():
            work[model, method] = partial(run_backtest, history, variant, begin, levels)
        work[model, BASELINE] = partial(baseline, history, policy, begin, levels)
    results: dict[Stream, dict[str, Backtest]] = {stream: {} for stream in inputs.streams}
    done = fan_out(lambda piece: piece(), work.values(), settings.dask)
    for (model, method), by_horizon in zip(work, done, strict=True):
        for horizon, result in by_horizon.items():
            results[Stream(model, horizon)][method] = result
    inputs.refuse_no_bands({stream: it[recipes[0].method] for stream, it in results.items()})
    cards = [
        stream._asdict()
        | (
            scorecard(history, results[stream], policy.recipe.coverage, level)
            or {"coverage": coverage, "methods": {}, "quantiles": None}
        )
        for stream, (history, _) in inputs.streams.items()
        for level, coverage in enumerate(policy.recipe.coverage)
    ]
    return Comparison(inputs, policies, results, cards, asked)


def _read(settings: Settings, policy: Policy, folder: Path) -> Inputs:
    log: Any = settings.forecasts
    if log is None:
        prices = drop_repeats(read_prices(settings.prices, folder=folder).accepted())
        model = settings.forecaster
        log = catalog.forecast(
            model.model, prices, horizons=[settings.horizon], options=model.options
        )
    return Inputs.read(log, settings.prices, policy, folder=folder, actuals=settings.actuals)

"""Backtests of several methods on a project's sources, scored side by side."""

from collections.abc import Sequence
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
from trueband.policy.backtest import Backtest, run_backtest
from trueband.policy.scorecard import BASELINE, baseline, scorecard
from trueband.runtime.parallel import fan_out
from trueband.settings.moment import moment
from trueband.settings.policy import Policy
from trueband.settings.project import Settings
from trueband.settings.recipe import Recipe
from trueband.warehouse.known import Stream


@dataclass(frozen=True, eq=False)
class Comparison:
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
    settings: Settings, folder: Path, methods: Sequence[str], start: str | None
) -> Comparison:
    """With no `methods`, that of the settings."""
    policy, first = settings.policy(), moment(start, "--start")
    begin = None if first is None else np.datetime64(first)
    recipes = [
        Recipe.parse(policy.recipe.model_dump() | {"method": method}, "options")
        for method in methods or [policy.recipe.method]
    ]
    policies = {str(it.method): policy.model_copy(update={"recipe": it}) for it in recipes}
    inputs = _read(settings, folder)
    work = {}
    for stream, (history, _) in inputs.streams.items():
        for method, variant in policies.items():
            work[stream, method] = partial(run_backtest, history, variant, begin)
        if not history.classes:
            work[stream, BASELINE] = partial(baseline, history, policy, begin)
    results: dict[Stream, dict[str, Backtest]] = {stream: {} for stream in inputs.streams}
    done = fan_out(lambda piece: piece(), work.values(), settings.dask)
    for (stream, method), result in zip(work, done, strict=True):
        results[stream][method] = result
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


def _read(settings: Settings, folder: Path) -> Inputs:
    log: Any = settings.forecasts
    if log is None:
        prices = drop_repeats(read_prices(settings.prices, folder=folder).accepted())
        model = settings.forecaster
        log = catalog.forecast(
            model.model, prices, horizons=[settings.horizon], options=model.options
        )
    return Inputs.read(
        log, settings.prices, settings.policy(), folder=folder, actuals=settings.actuals
    )

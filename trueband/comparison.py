"""Backtests of several methods on a project's sources, scored side by side."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trueband.api import Inputs, quantile_levels
from trueband.conformal.raw import raw_quantiles
from trueband.evaluation.pinball import judged_levels
from trueband.evaluation.rivals import common_rows, measured
from trueband.forecasters import catalog
from trueband.inputs.read import read_prices
from trueband.inputs.repeats import drop_repeats
from trueband.inputs.slices import slice_columns
from trueband.lag import lagged_backtest
from trueband.replay.backtest import Backtest
from trueband.replay.scorecard import BASELINE, baseline, scorecard
from trueband.replay.triggers import Event
from trueband.replay.watched import Watched, backtest_scores, watch
from trueband.runtime.parallel import fan_out
from trueband.settings.moment import moment
from trueband.settings.policy import Policy
from trueband.settings.project import Settings
from trueband.warehouse.known import Stream

_PROGRESS = logging.getLogger("trueband.progress")


@dataclass(frozen=True, eq=False, kw_only=True)
class Comparison:
    """Each method's backtest of each stream, and their figures.

    Each backtest has quantiles at `pinball.LEVELS`, at the log's raw levels and at `quantiles`.

    Attributes:
        policy, methods: The first method's policy, and all their names. A model with a recipe of
            its own has that method's name in `results`.
        by: The columns that the user asked to slice by.
        watched: The first method's verdict, alerts and slices, for each model that was scored.
        rivals: Each later model beside the first: `rivals.measured` at the first level.
        lag: The dates between a version and the first forecasts that it bands.
    """

    inputs: Inputs
    policy: Policy
    methods: tuple[str, ...]
    results: dict[Stream, dict[str, Backtest]]  # by method, with the baseline last
    scorecards: list[dict[str, Any]]  # one for each stream and coverage level
    quantiles: tuple[float, ...]  # the levels that were asked for
    watched: dict[str, Watched]
    rivals: list[dict[str, Any]]
    lag: int
    by: tuple[str, ...]

    def bands(self) -> pd.DataFrame:
        """The log with the first method's bands and quantiles. The others' end in their names."""
        parts = []
        for place, method in enumerate(self.methods):
            results = {stream: [*own.values()][place] for stream, own in self.results.items()}
            added = self.inputs.band_columns(results, self.policy, self.quantiles)
            parts.append(added.add_suffix(f"_{method}") if place else added)
        return self.inputs.table.output(pd.concat(parts, axis=1))

    def tails(self) -> pd.DataFrame:
        """The first method's asked quantiles and shortfalls, as `evaluation.risk` takes them."""
        parts = []
        for stream, (history, _) in self.inputs.streams.items():
            result = next(iter(self.results[stream].values()))
            values = {"outcome": result.outcome}
            for level in sorted({*self.quantiles, *result.shortfalls} & {*result.quantiles}):
                values[f"quantile_{level:g}"] = result.quantiles[level]
            values |= {f"shortfall_{level:g}": it for level, it in result.shortfalls.items()}
            part = (
                pd.DataFrame(values)
                .mul(history.adjustment, axis=0)
                .assign(
                    model=stream.model,
                    horizon=stream.horizon,
                    symbol=np.array(history.symbols)[history.symbol],
                    time=history.time,
                    outcome_time=history.outcome_time,
                )
            )
            parts.append(part[history.arrivals.date < len(history.dates)])
        return pd.concat(parts, ignore_index=True)


def compare(
    settings: Settings,
    folder: Path,
    methods: Sequence[str],
    start: str | None,
    options: Mapping[str, Any] | None = None,
    quantiles: Sequence[float] = (),
    shortfall: Sequence[float] = (),
    lag: int = 0,
) -> Comparison:
    """Backtest several methods and the baseline on the same sources.

    Args:
        settings: The sources and the policy.
        folder: Where relative paths start.
        methods: Their names. With none, the method of the settings.
        start: The date of the first version.
        options: Recipe options, over those of the settings. Each method gets those that it has.
        quantiles: The levels whose quantiles `Comparison.bands` is to add.
        shortfall: Those whose expected shortfall it is to add.
        lag: The dates between a version and the first forecasts that it bands.
    """
    first = moment(start, "--start")
    begin = None if first is None else np.datetime64(first)
    policies = _policies(settings, None, methods, options or {})
    policy = policies[0]
    asked, tails = quantile_levels(quantiles), quantile_levels(shortfall, "shortfall")
    inputs = read_inputs(settings, policy, folder)
    inputs.refuse_quantiles_of_classes(asked + tails)
    slices = slice_columns(inputs.table, settings.by)
    replay, work = partial(lagged_backtest, start=begin, lag=lag), {}
    for model, history in inputs.models.items():
        raw = [raw_quantiles(it, policy.recipe.coverage) for it in history.streams.values()]
        levels = judged_levels(chain(asked, tails, *raw))
        for own in _policies(settings, model, methods, options or {}):
            work[model, own.recipe.method] = partial(
                replay, history, own, quantiles=levels, shortfalls=tails
            )
        if (plain := baseline(history, policy))[0].streams:
            work[model, BASELINE] = partial(replay, *plain, quantiles=levels)
    results: dict[Stream, dict[str, Backtest]] = {stream: {} for stream in inputs.streams}
    watched, scores = dict[str, Watched](), {}
    done = fan_out(_replayed, work.items(), settings.dask)
    _PROGRESS.debug("Scoring")
    for (model, method), by_horizon in zip(work, done, strict=True):
        streams = {Stream(model, horizon): result for horizon, result in by_horizon.items()}
        table, target = scores_of(inputs, streams, policy, slices), policy.recipe.coverage[0]
        seen = watch(table, policy.monitor, target, sets_of(inputs))
        if seen and not any(results[it] for it in streams):  # the model's first method
            watched[model] = seen
            if len(inputs.models) > 1:
                scores[model] = table[table["live"] & (table["coverage"] == target)]
        del table  # before the next is made
        for stream, result in streams.items():
            results[stream][method] = _with_alerts(result, stream.horizon, seen)
    inputs.refuse_no_bands({stream: next(iter(it.values())) for stream, it in results.items()})
    return Comparison(
        inputs=inputs,
        policy=policy,
        methods=tuple(it.recipe.method for it in policies),
        results=results,
        scorecards=_scorecards(inputs, results, policy.recipe.coverage),
        quantiles=asked,
        by=settings.by,
        watched=watched,
        rivals=_rivals(scores, sets_of(inputs)),
        lag=lag,
    )


def _replayed(
    piece: tuple[tuple[str, str], Callable[[], dict[str, Backtest]]],
) -> dict[str, Backtest]:
    (model, method), replay = piece
    _PROGRESS.debug("Replaying %s with %s", model, method)
    return replay()


def _policies(
    settings: Settings, model: str | None, methods: Sequence[str], options: Mapping[str, Any]
) -> list[Policy]:
    """A policy for each method. With none named, a model keeps its own recipe.

    Every model gets the project's coverage levels, for the bands share their columns.
    """
    policy = settings.policy(None if methods else model)
    recipes = policy.recipe.variants(methods, {"coverage": settings.recipe.coverage, **options})
    if not settings.recipes or methods:
        policy.refuse_unread_features(recipes)
    return [policy.model_copy(update={"recipe": it}) for it in recipes]


def _scorecards(
    inputs: Inputs, results: Mapping[Stream, Mapping[str, Backtest]], levels: tuple[float, ...]
) -> list[dict[str, Any]]:
    return [
        stream._asdict()
        | (
            scorecard(history, results[stream], levels, level)
            or {"coverage": coverage, "methods": {}, "quantiles": None}
        )
        for stream, (history, _) in inputs.streams.items()
        for level, coverage in enumerate(levels)
    ]


def _rivals(scores: Mapping[str, pd.DataFrame], sets: Sequence[str]) -> list[dict[str, Any]]:
    models = list(scores)
    pairs = {(models[0], it): common_rows(scores[models[0]], scores[it]) for it in models[1:]}
    return [measured(rows, names, None, sets) for names, rows in pairs.items() if len(rows)]


def scores_of(
    inputs: Inputs, results: Mapping[Stream, Backtest], policy: Policy, slices: pd.DataFrame
) -> pd.DataFrame:
    """Make one model's table of scores. `slices` has the index of the log's rows."""
    streams = {
        it.horizon: (inputs.streams[it][0], result, slices.loc[inputs.streams[it][1]])
        for it, result in results.items()
    }
    return backtest_scores(streams, policy.recipe.coverage)


def sets_of(inputs: Inputs) -> list[str]:
    """Return the horizons that are classifications."""
    return [it.horizon for it, (history, _) in inputs.streams.items() if history.classes]


def _with_alerts(result: Backtest, horizon: str, watched: Watched | None) -> Backtest:
    alerts = [
        Event(np.datetime64(it.as_of), "alert", "breach", it.detail)
        for it in (watched.judgement.alerts if watched else ())
        if it.horizon in (None, horizon)
    ]
    return replace(result, events=sorted([*alerts, *result.events], key=lambda it: it.as_of))


def read_inputs(settings: Settings, policy: Policy, folder: Path) -> Inputs:
    """Read the settings' sources. With no log, make the built-in forecaster's."""
    log: Any = settings.forecasts
    if log is None:
        prices = drop_repeats(read_prices(settings.prices, folder=folder).accepted())
        model = settings.forecaster
        log = catalog.forecast(
            model.model, prices, horizons=[settings.horizon], options=model.options
        )
    return Inputs.read(
        log, settings.prices, policy, folder=folder, actuals=settings.actuals, by=settings.by
    )

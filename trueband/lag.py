"""A backtest for callers who band a forecast before its own date's run has published."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from trueband.artifact.build import build_artifact
from trueband.artifact.record import StreamRecord
from trueband.conformal.arrays import Ints
from trueband.conformal.history import History, ModelHistory
from trueband.errors import InputError
from trueband.replay.backtest import FIRST, Backtest, begin_backtest, results_of, run_backtest
from trueband.replay.engine import Replay
from trueband.replay.progress import servable
from trueband.serving.past import bounds, served_columns
from trueband.settings.policy import Policy

Served = list[tuple[Ints, list[pd.DataFrame]]]  # rows, and their band columns at each level


def lagged_backtest(
    history: ModelHistory,
    policy: Policy,
    start: np.datetime64 | None = None,
    quantiles: Sequence[float] = (),
    shortfalls: Sequence[float] = (),
    lag: int = 0,
) -> dict[str, Backtest]:
    """As `run_backtest`, but each forecast gets the version of `lag` dates before its own.

    Every date's version is made and served, so a lag takes far longer than none.
    """
    if isinstance(lag, bool) or not isinstance(lag, int | np.integer) or lag < 0:
        raise InputError(f"`lag` is {lag!r}. Give a number of dates, such as 0 or 1.")
    if not lag:
        return run_backtest(history, policy, start, quantiles, shortfalls)
    replay = begin_backtest(history, policy, start, bool(quantiles or shortfalls))
    served: dict[str, Served] = {horizon: [] for horizon in history.horizons}
    spans = {name: range(it.date_at(it.time[-1]) + 1) for name, it in history.streams.items()}
    for dates in history.walk(spans):
        replay.advance(next(history.streams[it].dates[date] for it, date in dates.items()))
        for horizon in dates.keys() & replay.live.keys():
            own, later = history.streams[horizon], dates[horizon] + lag
            if later < len(own.dates) and len(rows := np.arange(*own.starts[later : later + 2])):
                wanted = {} if own.classes else {"quantiles": quantiles, "shortfall": shortfalls}
                served[horizon].append((rows, _serve(replay, horizon, rows, wanted)))
    return {
        horizon: _as_served(result, history.streams[horizon], served[horizon])
        for horizon, result in results_of(replay, quantiles, shortfalls).items()
    }


def _serve(
    replay: Replay, horizon: str, rows: Ints, wanted: dict[str, Sequence[float]]
) -> list[pd.DataFrame]:
    """Band rows at each level with the version that the replay would now publish."""
    live = replay.live[horizon]
    record = StreamRecord(
        model="default",
        horizon=horizon,
        method=replay.policy.recipe.method,
        as_of=live.refit.as_of,
        stale_after=live.refit.as_of,
        fit=servable(live, replay.calibrator.record(horizon, live.date)),
        refit=live.refit,
    )
    version = build_artifact(streams=[record], config={}, trigger=FIRST)
    times = live.history.time[rows]
    return [
        served_columns(version, record, live.history, rows, times, coverage, **wanted)
        for coverage in replay.policy.recipe.coverage
    ]


def _as_served(result: Backtest, history: History, served: Served) -> Backtest:
    """Put what was served in place of the policy's own bands, in the history's unit."""
    band = np.full((2, *result.lower.shape), np.nan)
    figures = {
        kind: {level: np.full(len(history.time), np.nan) for level in levels}
        for kind, levels in (("quantile", result.quantiles), ("shortfall", result.shortfalls))
    }
    sets = None if result.sets is None else np.zeros_like(result.sets)
    threshold = None if result.threshold is None else np.full_like(result.threshold, np.nan)
    for rows, levels in served:
        unit = history.adjustment[rows]
        for level, columns in enumerate(levels):
            band[:, level, rows] = bounds(history, rows, columns) / unit
            if sets is not None:
                sets[level, rows] = [np.isin(history.classes, it) for it in columns["band_set"]]
            if threshold is not None and "band_selected" in columns:
                chosen = columns["band_selected"].map({True: -np.inf, False: np.inf})
                threshold[level, rows] = chosen.to_numpy(float, na_value=np.nan)
        for kind, own in figures.items():
            for at, values in own.items():
                values[rows] = levels[0][f"{kind}_{at:g}"] / unit
    return replace(
        result,
        lower=band[0],
        upper=band[1],
        sets=sets,
        threshold=threshold,
        quantiles=figures["quantile"],
        shortfalls=figures["shortfall"],
    )

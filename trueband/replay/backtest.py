"""A walk-forward backtest of one model: the policy, replayed over all of its history."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd

from trueband.artifact.record import Trigger
from trueband.conformal.arrays import Bools, Floats, Ints
from trueband.conformal.history import ModelHistory
from trueband.replay.engine import Replay
from trueband.replay.live import LiveStream
from trueband.replay.triggers import Event
from trueband.settings.policy import Policy

FIRST = Trigger(cause="first")
BATCH = 20_000  # rows whose quantiles are worked out at a time, to save memory


@dataclass(frozen=True, eq=False)
class Backtest:
    """One horizon's bands, levels by its history's rows. NaN before the first version."""

    outcome: Floats  # what the bands aim at: for a classification, the true class's score
    lower: Floats
    upper: Floats
    events: list[Event]
    sets: Bools | None = None  # levels by rows by classes
    threshold: Floats | None = None  # levels by rows: the confidence that `top_share` asked for
    quantiles: Mapping[float, Floats] = field(default_factory=dict)  # by level, rising
    waiting: str | None = None  # why no version was ever made
    shortfalls: Mapping[float, Floats] = field(default_factory=dict)  # by level, rising
    fitted_rows: Ints | None = None  # how many rows the fit behind each row's quantiles had
    warm_up: Floats | None = None  # bounds by levels by the rows before the first version
    regimes: "Callable[[], pd.Categorical] | None" = None  # finds those of the matured rows


def run_backtest(
    history: ModelHistory,
    policy: Policy,
    start: np.datetime64 | None = None,
    quantiles: Sequence[float] = (),
    shortfalls: Sequence[float] = (),
) -> dict[str, Backtest]:
    """Replay each horizon from `start`, or from as soon after it as the gate would allow.

    `quantiles` and `shortfalls` are the rising levels to give beside the bands. Sets have none.
    """
    replay = begin_backtest(history, policy, start, bool(quantiles or shortfalls))
    replay.advance(max(it.time[-1] for it in history.streams.values()))
    return results_of(replay, quantiles, shortfalls)


def begin_backtest(
    history: ModelHistory, policy: Policy, start: np.datetime64 | None, quantiles: bool
) -> Replay:
    """Set up the replay of a backtest, which keeps what `quantiles` need only if asked."""
    starts = {
        horizon: (it.dates[0] if start is None else start, FIRST)
        for horizon, it in history.streams.items()
    }
    return Replay(history, policy, starts=starts, quantiles=quantiles)


def results_of(
    replay: Replay, quantiles: Sequence[float], shortfalls: Sequence[float]
) -> dict[str, Backtest]:
    """Collect each horizon's bands from a replay that has reached its last forecast."""
    return {it: _result(replay, it, quantiles, shortfalls) for it in replay.history.horizons}


def _result(
    replay: Replay, horizon: str, levels: Sequence[float], tails: Sequence[float]
) -> Backtest:
    stream, live = replay.calibrator.streams[horizon], replay.live.get(horizon)
    issued, last = stream.issued, stream.history.time[-1]
    warm_up = regimes = None
    if live:
        warm_up = np.array([issued.lower[:, : live.first_live], issued.upper[:, : live.first_live]])
        regimes = partial(_regimes, live, np.isnan(issued.lower[0]))
    issued.clear(slice(live.first_live if live else None))
    quantiles, shortfalls = {}, {}
    if stream.gives_quantiles:
        values = np.full((len(levels), len(stream.outcome)), np.nan)
        means = np.full((len(tails), len(stream.outcome)), np.nan)
        banded = np.flatnonzero(~np.isnan(issued.lower[0]))
        for start in range(0, len(banded) if levels or tails else 0, BATCH):
            rows = banded[start : start + BATCH]
            values[:, rows] = replay.calibrator.quantiles(horizon, rows, levels)
            means[:, rows] = replay.calibrator.shortfalls(horizon, rows, tails)
        for lower, higher in pairwise(values):  # rounding must not cross two levels
            np.maximum(lower, higher, out=higher)
        shortfalls = dict(zip(tails, means, strict=True))
        quantiles = dict(zip(levels, values, strict=True))
    why = replay.waiting.get(horizon, "`start` is after the last forecast.")
    return Backtest(
        outcome=stream.outcome,
        lower=issued.lower,
        upper=issued.upper,
        events=[event for event in live.events if event.as_of <= last] if live else [],
        sets=None if stream.class_scores is None else stream.class_scores <= issued.limits,
        threshold=issued.threshold if replay.policy.recipe.top_share else None,
        quantiles=quantiles,
        waiting=None if live else str(why),
        shortfalls=shortfalls,
        warm_up=warm_up,
        regimes=regimes,
        fitted_rows=issued.fitted_rows() if stream.gives_quantiles else None,
    )


def _regimes(live: LiveStream, unbanded: Bools) -> pd.Categorical:
    matured = live.history.arrivals.between(0, live.date)
    matured = matured[~unbanded[matured]]
    codes = np.zeros(len(live.stream.outcome), np.int64)
    codes[matured] = live.regimes(matured)
    names = pd.Index(live.stream.regimes.names[1:], dtype="str")
    return pd.Categorical.from_codes(codes - 1, names)

"""A walk-forward backtest of one model: the policy, replayed over all of its history."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from trueband.artifact.record import Trigger
from trueband.conformal.arrays import Bools, Floats
from trueband.conformal.history import ModelHistory
from trueband.replay.engine import Replay
from trueband.replay.triggers import Event
from trueband.settings.policy import Policy

FIRST = Trigger(cause="first")


@dataclass(frozen=True, eq=False)
class Backtest:
    """One horizon's bands, levels by its history's rows. NaN before the first version."""

    outcome: Floats  # what the bands aim at: for a classification, the true class's score
    lower: Floats
    upper: Floats
    events: list[Event]
    sets: Bools | None = None  # levels by rows by classes
    extras: Mapping[int, Mapping[str, Any]] = field(
        default_factory=dict
    )  # `Offsets.extras` by date
    waiting: str | None = None  # why no version was ever made


def run_backtest(
    history: ModelHistory, policy: Policy, start: np.datetime64 | None = None
) -> dict[str, Backtest]:
    """Replay each horizon from `start`, or from as soon after it as the gate would allow."""
    starts = {
        horizon: (it.dates[0] if start is None else start, FIRST)
        for horizon, it in history.streams.items()
    }
    replay = Replay(history, policy, starts=starts)
    replay.advance(max(it.time[-1] for it in history.streams.values()))
    return {horizon: _result(replay, horizon) for horizon in history.horizons}


def _result(replay: Replay, horizon: str) -> Backtest:
    stream, live = replay.calibrator.streams[horizon], replay.live.get(horizon)
    issued, last = stream.issued, stream.history.time[-1]
    if live is None:
        why = str(replay.waiting.get(horizon, "`start` is after the last forecast."))
        return Backtest(stream.outcome, issued.lower, issued.upper, [], waiting=why)
    issued.clear(slice(live.first_live))
    return Backtest(
        outcome=stream.outcome,
        lower=issued.lower,
        upper=issued.upper,
        events=[event for event in live.events if event.as_of <= last],
        sets=None if stream.class_scores is None else stream.class_scores <= issued.limits,
        extras=replay.extras[horizon],
    )

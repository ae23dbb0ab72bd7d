"""A walk-forward backtest of one stream: the policy, replayed over all of its history."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from trueband.conformal.arrays import Bools, Floats
from trueband.conformal.band import confidence
from trueband.conformal.fitting import Fitter, TooFewError
from trueband.conformal.history import History
from trueband.evaluation.splits import plan_splits
from trueband.policy.replay import Event, Replay, Trigger
from trueband.settings.policy import Policy


@dataclass(frozen=True, eq=False)
class Backtest:
    """Bands in the order of the history's rows, levels by rows. NaN before the first version."""

    outcome: Floats  # what the bands aim at: for a classification, the true class's score
    lower: Floats
    upper: Floats
    events: list[Event]
    sets: Bools | None = None  # levels by rows by classes
    confidence: Floats | None = None
    threshold: Floats | None = None


def run_backtest(history: History, policy: Policy, start: np.datetime64 | None = None) -> Backtest:
    """The first version is made at `start`, or as soon after it as the gate would allow one."""
    fitter = Fitter(history, policy.recipe)
    keep_tables = bool(history.classes) or policy.recipe.top_share is not None
    replay = _first_version(fitter, policy, start, keep_tables)
    if replay is None:
        empty = np.full((len(policy.recipe.coverage), len(history.time)), np.nan)
        return Backtest(fitter.outcome, empty, empty, [])
    replay.advance(max(int(history.issued[-1]), replay.step))
    lower, upper = replay.walk.lower, replay.walk.upper
    lower[:, : replay.first_live] = upper[:, : replay.first_live] = np.nan
    if fitter.class_scores is not None:
        sets = _sets(replay, fitter.class_scores)
        return Backtest(fitter.outcome, lower, upper, replay.events, sets=sets)
    if not replay.tables:
        return Backtest(fitter.outcome, lower, upper, replay.events)
    threshold = np.full_like(lower, np.nan)
    for step, table in replay.tables.items():
        threshold[:, history.issued_at(step)] = table.thresholds[:, None]
    sizes = confidence(history.centre, lower, upper)
    return Backtest(fitter.outcome, lower, upper, replay.events, None, sizes, threshold)


def _first_version(
    fitter: Fitter, policy: Policy, start: np.datetime64 | None, keep_tables: bool
) -> Replay | None:
    history = fitter.history
    first = 0 if start is None else max(history.step_at(start), 0)
    for step in range(first, int(history.issued[-1]) + 1):
        with suppress(TooFewError):
            plan_splits(fitter, step, policy)
            return Replay.start(fitter, policy, step, Trigger("first"), keep_tables)
    return None


def _sets(replay: Replay, scores: Floats) -> Bools:
    limits = np.repeat(replay.walk.upper[..., None], scores.shape[1], axis=2)
    if replay.fitter.design.group_by == "class":
        for step, table in (replay.tables or {}).items():
            cells = np.arange(1, len(table.active)) * table.active[1:]
            limits[:, replay.history.issued_at(step)] = table.offsets[:, None, cells, 1]
    return scores <= limits

"""Finds where a model's replay goes on from: its newest saved state whose data still stands.

A replay depends only on the data, the policy and the schedule.
So when the source changes its past, the replay goes back to a state from before the change, or to
its start, and ends where a project that never saw the old values would.
"""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd

from trueband.artifact.record import Trigger
from trueband.conformal.arrays import Times
from trueband.conformal.history import ModelHistory
from trueband.evaluation.splits import plan_splits
from trueband.replay import TooFewError
from trueband.replay.record import method_version
from trueband.settings.policy import Policy
from trueband.steps.ingest import Ingested, Model
from trueband.steps.window import EARLIEST, history_start, settled_start
from trueband.warehouse import batches, checkpoints, states
from trueband.warehouse.checkpoints import Checkpoint
from trueband.warehouse.connection import Connection
from trueband.warehouse.known import Stream
from trueband.warehouse.states import Digests, State

ASKED = Trigger(cause="manual", detail="`trueband run` asked for a refit.")
FIRST = Trigger(cause="first", detail="The first version.")


@dataclass(frozen=True)
class Schedule:
    """When each horizon's first version was made, and when a person asked for a refit."""

    starts: dict[str, datetime]
    refits: tuple[datetime, ...]

    @classmethod
    def of(cls, made: Iterable[Checkpoint]) -> "Schedule":
        made = list(made)
        refits = {time for checkpoint in made for time in checkpoint.refits}
        return cls({it.horizon: it.started for it in made}, tuple(sorted(refits)))

    def key(self, policy: Policy, as_of: datetime) -> str:
        """Hash all but the data that a state of this date depends on."""
        asked = [time for time in self.refits if time <= as_of]
        parts = method_version(policy), policy.model_dump_json(), sorted(self.starts.items()), asked
        return hashlib.sha256(repr(parts).encode()).hexdigest()


@dataclass(frozen=True, kw_only=True, eq=False)
class Resume:
    """How a model's replay is to be run.

    Attributes:
        fresh: Why each horizon that makes its first version now does so.
        state: The state to go on from. None replays from the start.
        since: Where the history must begin for that.
        changed: The first date already passed whose data is not as it was, if there is one.
        restated: For each horizon, a description of the values that were corrected or deleted.
    """

    schedule: Schedule
    fresh: dict[str, Trigger]
    state: State | None
    since: datetime
    digests: Digests
    changed: datetime | None
    restated: dict[str, Trigger]


def plan_resume(
    connection: Connection, ingested: Ingested, model: Model, history: ModelHistory
) -> Resume:
    """Compare the history with what the saved states saw, and choose the state to go on from."""
    policy, (dates, hashes) = ingested.policy_of(model.name), history.digests()
    passed = dates <= np.datetime64(ingested.as_of)
    now, today = Digests(dates[passed], hashes[passed]), _last(dates, ingested.as_of)
    heads = {
        horizon: head
        for horizon, head in model.heads.items()
        if horizon in history.horizons and _same_recipe(head.settings, policy)
    }
    fresh = _fresh_starts(ingested, model, history, heads)
    old = Schedule.of(heads.values())
    seen = states.digests(connection, model.name) if heads else None
    changed = None
    if seen and model.cursor:
        settled = settled_start(model.days, model.cursor, policy, model.horizons)
        changed = _first_change(seen, now, settled, model.cursor)
        after = min(head.batch for head in heads.values())
        if (batches.earliest_change(connection, model.name, after) or settled) < settled:
            changed = EARLIEST
        old = _on_surviving_dates(connection, model.name, old, seen.dates, now.dates)
    asked = {today} if ingested.request.manual and heads else set()
    schedule = Schedule(
        old.starts | dict.fromkeys(fresh, today), tuple(sorted({*old.refits, *asked}))
    )

    state, since = None, ingested.since(model)
    for as_of, key in states.keys(connection, model.name) if seen else ():
        if as_of < (changed or datetime.max) and key == schedule.key(policy, as_of):
            state = states.read(connection, model.name, as_of)
            since = history_start(model.days, as_of, policy, model.horizons, slack=0)
            break
    if state is None and heads:
        since = checkpoints.earliest_since(connection, list(heads.values()))
    restated = _restatements(connection, model.name, heads) if changed else {}
    return Resume(
        schedule=schedule,
        fresh=fresh,
        state=state,
        since=since,
        digests=now,
        changed=changed,
        restated=restated,
    )


def _same_recipe(before: Policy, policy: Policy) -> bool:
    parts = "recipe", "step", "target", "features", "categorical", "limits"
    return all(getattr(before, it) == getattr(policy, it) for it in parts)


def _fresh_starts(
    ingested: Ingested, model: Model, history: ModelHistory, heads: dict[str, Checkpoint]
) -> dict[str, Trigger]:
    """Name the horizons that have nothing to go on from, and enough history to start."""
    if heads.keys() >= set(history.horizons):
        return {}

    def cause(horizon: str) -> Trigger:
        name = str(Stream(model.name, horizon))
        if horizon in model.heads:
            return Trigger(cause="config", detail="The recipe changed.")
        if ingested.live is None:
            return FIRST
        new = Trigger(cause="new_stream", detail=f"{name} has enough history.")
        return ASKED if ingested.live.stream(name) else new

    plans = plan_splits(history, ingested.policy_of(model.name), ingested.as_of)
    return {
        horizon: cause(horizon)
        for horizon, plan in plans.items()
        if horizon not in heads and not isinstance(plan, TooFewError)
    }


def _last(dates: Times, until: datetime) -> datetime:
    """Find the last of the sorted dates by a time, or that time if there is none."""
    earlier = dates[dates <= np.datetime64(until)]
    last: datetime = earlier[-1].item() if len(earlier) else until
    return last


def _first_change(seen: Digests, now: Digests, first: datetime, last: datetime) -> datetime | None:
    before, after = (
        set(zip(it.dates.tolist(), it.hashes.tolist(), strict=True)) for it in (seen, now)
    )
    return min((date for date, _ in before ^ after if first <= date <= last), default=None)


def _on_surviving_dates(
    connection: Connection, model: str, schedule: Schedule, before: Times, now: Times
) -> Schedule:
    """Move what was scheduled on a date that only rows since deleted had brought about."""
    gone, surviving = set(np.setdiff1d(before, now).tolist()), np.intersect1d(before, now)

    def moved(time: datetime) -> datetime:
        if time not in gone:
            return time
        # If the run was as of a later time, such as after a weekend, today's rows may date that.
        later = _last(now, checkpoints.asked_at(connection, model, time) or time)
        return later if later > time else _last(surviving, time)

    starts = {horizon: moved(time) for horizon, time in schedule.starts.items()}
    refits = {time for time in map(moved, schedule.refits) if time > min(starts.values())}
    return Schedule(starts, tuple(sorted(refits)))


def _restatements(
    connection: Connection, model: str, heads: dict[str, Checkpoint]
) -> dict[str, Trigger]:
    after = {
        it: batches.restated(connection, model, it) for it in {h.batch for h in heads.values()}
    }
    found = {horizon: _restatement(after[head.batch], head) for horizon, head in heads.items()}
    return {horizon: trigger for horizon, trigger in found.items() if trigger}


def _restatement(changed: pd.DataFrame, head: Checkpoint) -> Trigger | None:
    """Describe the values from before a stream's last date that were changed or deleted since."""
    if len(changed):
        own = changed["horizon"].isna() | (changed["horizon"] == head.horizon)
        changed = changed[own & (changed["time"] <= pd.Timestamp(head.as_of))]
    if not len(changed):
        return None
    first = changed.astype({"symbol": str}).sort_values(["time", "symbol"]).iloc[0]
    kinds = " and ".join(f"{kind}s" for kind in sorted(set(changed["kind"])))
    return Trigger(
        cause="restatement",
        detail=f"The source restated past {kinds}: {len(changed):,} in all "
        f"(first: {first['symbol']} {first['time']:%Y-%m-%d}).",
    )

"""The step `fit`: replays a model's dates, scoring what matured and refitting when that is due."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np

from trueband.artifact.record import Fit, StreamRecord, Trigger
from trueband.conformal.history import ModelHistory
from trueband.replay import Progress, Replay, StaleStateError
from trueband.settings.policy import Policy
from trueband.steps.resume import ASKED, FIRST, Schedule
from trueband.steps.split import Split
from trueband.steps.validate import Validated
from trueband.validation.finding import counted
from trueband.warehouse.states import State


@dataclass(frozen=True, kw_only=True, eq=False)
class Fitted:
    """A model at its new date, not yet evaluated, gated or stored.

    Attributes:
        streams: Each horizon that has a version.
        refitted: The horizons whose fit is new, and so needs new evidence.
        states: What later runs can go on from.
        drift: The refit that was left to the rerun on drift. Nothing else is then set.
    """

    streams: dict[str, Progress] = field(default_factory=dict)
    refitted: frozenset[str] = frozenset()
    states: tuple[State, ...] = ()
    drift: Trigger | None = None

    def __str__(self) -> str:
        if self.drift:
            return f"Left to the rerun on drift. {self.drift.detail}"
        refits = [
            f"Horizon {horizon} was refitted on {refit.as_of[:10]} ({refit.cause})."
            for horizon in sorted(self.refitted)
            if (refit := self.streams[horizon].refit)
        ]
        return " ".join([f"Advanced {counted(len(self.streams), 'horizon')}.", *refits])


def fit(validated: Validated, split: Split) -> Fitted:
    """Advance every horizon that has started, or can start, to the run's date."""
    manual, hand_over = validated.request.manual, validated.request.hand_over
    resume, policy, history = validated.resume, validated.policy, validated.history
    schedule, dates = resume.schedule, resume.digests.dates
    if not schedule.starts:
        return Fitted()
    replay = begin_replay(history, policy, schedule, resume.fresh, resume.state)
    # Data that came late will do so again, so the date before it is worth going on from.
    stops = dates[dates < np.datetime64(resume.changed or datetime.min)][-1:].tolist()
    begun = max([*schedule.starts.values(), *([resume.state.as_of] if resume.state else [])])
    states = []
    for stop in [*(time for time in stops if time > begun), dates[-1].item()]:
        if drift := replay.advance(stop, stop_at_drift=hand_over and stop == dates[-1].item()):
            return Fitted(drift=drift)
        states.append(State(stop, schedule.key(policy, stop), replay.save()))
    streams = replay.streams()
    for horizon in validated.model.heads.keys() - streams.keys():
        if horizon in split.short:  # it was served, and no longer has the rows for that
            raise split.short[horizon]
    refitted = (it for it, progress in streams.items() if _is_new(validated, it, progress, manual))
    return Fitted(streams=streams, refitted=frozenset(refitted), states=tuple(states))


def begin_replay(
    history: ModelHistory,
    policy: Policy,
    schedule: Schedule,
    fresh: dict[str, Trigger],
    state: State | None = None,
) -> Replay:
    """Set up a replay that goes on from a saved state if it can, or else from the start."""
    starts = {it: (time, fresh.get(it, FIRST)) for it, time in schedule.starts.items()}
    forced = [(time, ASKED) for time in schedule.refits]
    if state:
        with suppress(StaleStateError):
            later = [(time, trigger) for time, trigger in forced if time > state.as_of]
            return Replay(history, policy, starts=starts, forced=later, saved=state.saved)
    return Replay(history, policy, starts=starts, forced=forced)


def _is_new(validated: Validated, horizon: str, progress: Progress, manual: bool) -> bool:
    """Whether a horizon's fit is another than the one that its last evidence was for."""
    if horizon in validated.resume.fresh:
        return True
    head = validated.model.heads[horizon]
    before: StreamRecord = head.record
    if progress.refit.as_of != before.refit.as_of or _form(progress.fit) != _form(before.fit):
        return True
    if horizon in validated.resume.restated:
        return manual or any(event.kind == "refit" for event in progress.events)
    fingerprint = before.data and before.data.fingerprint
    return manual and (head.settings != validated.policy or progress.fingerprint != fingerprint)


def _form(fitted: Fit) -> tuple[object, ...]:
    return fitted.anchor, fitted.spread, fitted.group_by, fitted.classes

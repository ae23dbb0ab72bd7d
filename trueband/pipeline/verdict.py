"""What a run found: each stream's health, and the document that the command prints."""

from datetime import datetime

import numpy as np

from trueband.pipeline.cycle import Cycle, StreamRun
from trueband.pipeline.health import Status, read_status, state_of, write_status
from trueband.pipeline.state import Memory, decode
from trueband.policy.document import Document, patience
from trueband.policy.replay import DRIFT_CAUSES
from trueband.registry.versions import Publication
from trueband.settings.moment import now
from trueband.warehouse import events
from trueband.warehouse.connection import connect

MOST_OVERDUE = 0.5


def assess(cycle: Cycle) -> Status:
    """Write status.json, and queue an alert for each stream that has just gone stale or bad."""
    project = cycle.project
    before = {stream["stream"]: stream for stream in read_status(project.status)["streams"]}
    watched = [run for run in cycle.runs if run.head or run.refused]
    streams = [_health(cycle, run, before.get(str(run.stream), {})) for run in watched]
    status = {
        "last_check": now().isoformat(timespec="seconds"),
        "as_of": cycle.pulled.as_of.isoformat(timespec="seconds"),
        "error": None,
        "streams": streams,
    }
    if cycle.pulled.rewound:
        return status
    with connect(project.warehouse, write=True) as connection:
        for run, health in zip(watched, streams, strict=True):
            for cause, detail in (("stale", health["reason"]), ("refused", health["refused"])):
                if since := health[f"{cause}_since"]:
                    began = datetime.fromisoformat(since)
                    events.record(connection, run.stream, began, "alert", cause, detail)
    write_status(project.status, status)
    return status


def _health(cycle: Cycle, run: StreamRun, before: Document) -> Document:
    as_of, policy = cycle.pulled.as_of, cycle.project.settings
    history = run.job.history if run.job else None
    dates = history.steps[history.arrivals.dates] if history else np.array([], "datetime64[us]")
    days = float(patience(dates, policy.monitor) / np.timedelta64(1, "D"))
    health: Document = {
        "stream": str(run.stream),
        "state": "no evidence",
        "reason": "No outcome of a live band has matured yet.",
        "target": policy.recipe.coverage[0],
        "coverage": None,
        "last_refit": None,
        "stale_days": days if history else before.get("stale_days", days),
        "refused": str(run.refusal) if run.refused else None,
    }
    if run.head:
        health |= _watched(decode(run.head.state, Memory), run, as_of, health["stale_days"])
    begun = as_of.isoformat(timespec="seconds")
    # A refused stream goes stale in time, which needs no second alert.
    stale = health["state"] == "stale" and not run.refused
    for cause, holds in (("stale", stale), ("refused", run.refused)):
        health[f"{cause}_since"] = (before.get(f"{cause}_since") or begun) if holds else None
    return health


def _watched(memory: Memory, run: StreamRun, as_of: datetime, days: float) -> Document:
    assert run.head
    policy, watch, refit = run.head.settings(), memory.progress.watch, memory.progress.refit
    target, dates = policy.recipe.coverage[0], len(watch.below)
    health = {
        "state": watch.state(target, policy.monitor),
        "target": target,
        "coverage": watch.coverage(),
        "last_refit": {name: refit[name] for name in ("as_of", "cause")},
        "last_outcome": memory.last_outcome,
    }
    if dates:
        below, above = sum(watch.below) / dates, sum(watch.above) / dates
        health |= {"dates": dates, "below": below, "above": above}
        health["reason"] = (
            f"Over the last {dates} dates the bands covered {1 - below - above:.1%}, against a "
            f"target of {100 * target:.4g}% ({below:.1%} below, {above:.1%} above)."
        )
    silent = (as_of - datetime.fromisoformat(memory.last_outcome)).total_seconds() / 86_400
    if silent > days:
        health["state"] = "stale"
        health["reason"] = f"No outcome has arrived since {memory.last_outcome[:10]}."
    elif run.overdue > MOST_OVERDUE:
        health["state"] = "stale"
        health["reason"] = (
            f"{run.overdue:.0%} of outcomes that fell due {days:g} days ago are missing."
        )
    return health


def summary(cycle: Cycle, publication: Publication, status: Status) -> Document:
    happened = [event for _, done in cycle.advancing for event in done.advanced.events]
    refits = [event for event in happened if event.kind == "refit"]
    drifting = any(done.advanced.drift for _, done in cycle.advancing)
    findings = [*cycle.findings, *(finding for run in cycle.runs for finding in run.findings)]
    health = {stream["stream"]: stream for stream in status["streams"]}
    return {
        "version": publication.version,
        "published": publication.published,
        "live": publication.live,
        "held": publication.held,
        "as_of": status["as_of"],
        "state": state_of(status),
        "drift": drifting or any(event.cause in DRIFT_CAUSES for event in refits),
        "refitted": bool(refits),
        "warnings": [it.message for it in findings if not it.passed and it.severity == "warning"],
        "streams": [_stream(run, health.get(str(run.stream), {})) for run in cycle.runs],
    }


def _stream(run: StreamRun, health: Document) -> Document:
    document, done = run.document or {}, run.calibrated
    return {
        **run.stream._asdict(),
        "method": document.get("method"),
        "state": health.get("state"),
        "reason": health.get("reason"),
        "waiting": str(run.refusal) if run.waiting else None,
        "refused": str(run.refusal) if run.refused else None,
        "refits": [
            {"as_of": event.time.isoformat(), "cause": event.cause, "detail": event.detail}
            for event in (done.advanced.events if done else ())
            if event.kind == "refit"
        ],
        "splits": {k: v for k, v in (document.get("splits") or {}).items() if k != "held_out"},
        "evidence": document.get("evidence"),
    }

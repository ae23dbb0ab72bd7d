"""The step `alert`: judges each stream's health, and queues what a person must be told."""

from datetime import datetime, timedelta
from typing import Any

import pandas as pd

from trueband.replay import Progress
from trueband.settings.moment import now
from trueband.steps.health import Status, read_status, write_status
from trueband.steps.ingest import Ingested
from trueband.steps.results import Results
from trueband.steps.store import Stored
from trueband.steps.validate import Feed
from trueband.warehouse import events
from trueband.warehouse.connection import connect
from trueband.warehouse.known import Stream

Health = dict[str, Any]  # a stream's entry in status.json
MOST_OVERDUE = 0.5
WEEK = 7.0


def assess(ingested: Ingested, results: Results, stored: Stored) -> Status:
    """Write status.json, and queue an alert for each stream that has just gone stale or bad."""
    project = ingested.project
    before = {stream["stream"]: stream for stream in read_status(project.status)["streams"]}
    watched = {
        stream: _health(ingested, results, stored, stream, before.get(str(stream), {}))
        for stream in ingested.streams
        if stream in stored.heads or results.refused(ingested, stream)
    }
    status = {
        "last_check": now().isoformat(timespec="seconds"),
        "as_of": ingested.as_of.isoformat(timespec="seconds"),
        "error": None,
        "streams": list(watched.values()),
    }
    if ingested.rewound:
        return status
    with connect(project.warehouse, write=True) as connection:
        told = set()  # a model is refused as a whole, so one of its streams speaks for it
        for stream, health in watched.items():
            for cause, detail in (("stale", health["reason"]), ("refused", health["refused"])):
                if (since := health[f"{cause}_since"]) and (
                    stream.model,
                    cause,
                    detail,
                ) not in told:
                    told.add((stream.model, cause, detail))
                    began = datetime.fromisoformat(since)
                    events.record(connection, stream, began, "alert", cause, detail)
    write_status(project.status, status)
    return status


def _health(
    ingested: Ingested, results: Results, stored: Stored, stream: Stream, before: Health
) -> Health:
    refusal, as_of = results.refused(ingested, stream), ingested.as_of
    health: Health = {
        "stream": str(stream),
        "state": "no evidence",
        "reason": "No outcome of a live band has matured yet.",
        "target": ingested.policy_of(stream.model).recipe.coverage[0],
        "coverage": None,
        "last_refit": None,
        "stale_days": ingested.policy.monitor.stale_days or WEEK,
    }
    why_stale = None
    if passed := results.passed.get(stream.model):
        progress, refit = passed.fitted.streams[stream.horizon], stored.heads[stream].record.refit
        health |= _watched(progress, health["target"])
        health["last_refit"] = {"as_of": refit.as_of, "cause": refit.cause}
        why_stale = _why_stale(passed.validated.feeds[stream.horizon], as_of, progress.patience)
    else:
        health |= before
    last = health.get("last_outcome")
    if last and as_of - datetime.fromisoformat(last) > timedelta(days=health["stale_days"]):
        dead = passed and passed.validated.feeds[stream.horizon].dead
        why_stale = dead or f"No outcome has arrived since {last[:10]}."
    if why_stale:
        health |= {"state": "stale", "reason": why_stale}
    health["refused"] = refusal and str(refusal)
    # A refused stream goes stale in time, which needs no second alert.
    for cause, holds in (("stale", why_stale and not refusal), ("refused", refusal)):
        began = before.get(f"{cause}_since") or as_of.isoformat(timespec="seconds")
        health[f"{cause}_since"] = began if holds else None
    return health


def _watched(progress: Progress, target: float) -> Health:
    watch = progress.health
    health: Health = {
        "state": watch.state,
        "coverage": watch.coverage,
        "last_outcome": progress.last_outcome.isoformat(timespec="seconds"),
        "stale_days": progress.patience / timedelta(days=1),
    }
    if watch.dates:
        health |= {"dates": watch.dates, "below": watch.below, "above": watch.above}
        health["reason"] = (
            f"Over the last {watch.dates} dates the bands covered {watch.coverage:.1%}, against a "
            f"target of {100 * target:.4g}% ({watch.below:.1%} below, {watch.above:.1%} above)."
        )
    return health


def _why_stale(feed: Feed, as_of: datetime, patience: timedelta) -> str | None:
    """Say why a feed that still brings rows is no longer alive, if it is not."""
    late = pd.Timestamp(as_of - patience)
    due, overdue = feed.due.loc[late - patience : late].sum()
    if not feed.dead and overdue > MOST_OVERDUE * due:
        days = patience / timedelta(days=1)
        return f"{overdue / due:.0%} of outcomes that fell due {days:g} days ago are missing."
    return feed.dead

"""The step `alert`: judges each stream's health, and queues what a person must be told."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from trueband.settings.moment import now
from trueband.steps.declared import stand_declared
from trueband.steps.health import Status, read_status, write_status
from trueband.steps.ingest import Ingested
from trueband.steps.pauses import excuse
from trueband.steps.results import Results
from trueband.steps.standing import Standing, standing
from trueband.steps.store import Stored
from trueband.steps.validate import Feed
from trueband.validation.finding import day
from trueband.warehouse import events
from trueband.warehouse.connection import Connection, connect
from trueband.warehouse.known import Stream
from trueband.watch.judge import Verdict

Health = dict[str, Any]  # a stream's entry in status.json
MOST_OVERDUE = 0.5
WEEK = 7.0
ALL_HORIZONS = "all"  # names the stream of an alert that is about a whole model
SAME_EPISODE = 4  # times a stream's patience


def assess(ingested: Ingested, results: Results, stored: Stored) -> Status:
    """Write status.json, and queue an alert for each new breach, and each stream just gone bad."""
    project, last = ingested.project, read_status(ingested.project.status)
    before = {stream["stream"]: stream for stream in last["streams"]}
    judged = {
        stream.model: datetime.fromisoformat(time)
        for stream in ingested.streams
        if (own := before.get(str(stream), {}))
        and (time := own.get("judged", own.get("last_outcome")))
    }
    with connect(project.warehouse) as connection:
        standings = {
            model: standing(connection, validated, judged.get(model), project.settings.by)
            for model, validated in results.validated.items()
        }
    unserved = _unserved(ingested, stored)
    watched = {
        stream: _health(ingested, results, stored, stream, before.get(str(stream), {}), standings)
        for stream in ingested.streams
        if stream in stored.heads or results.refused(ingested, stream)
    }
    for stream, why in unserved.items():
        watched[stream] |= {"state": "not served", "reason": why}
    if ingested.declared:
        with connect(project.warehouse) as connection:
            declared = list(
                stand_declared(connection, ingested, results.validated, watched, before)
            )
        for stream, health, own, last_judged in declared:
            watched[stream], standings[stream.model] = health, own
            judged |= {stream.model: last_judged} if last_judged else {}
    status = {
        "last_check": now().isoformat(timespec="seconds"),
        "as_of": ingested.as_of.isoformat(timespec="seconds"),
        "error": None,
        "streams": list(watched.values()),
    }
    if ingested.rewound:
        return status
    with connect(project.warehouse, write=True) as connection:
        _queue_faults(connection, watched)
        for model, own in standings.items():
            streams = {it: health for it, health in watched.items() if it.model == model}
            _queue_breaches(connection, own, judged.get(model), streams)
    write_status(project.status, status)
    return status


def _unserved(ingested: Ingested, stored: Stored) -> dict[Stream, str]:
    """Find the streams that have a fit, and that the live version lacks. Each comes with why."""
    was_live = ingested.live
    lacking = [it for it in stored.heads if was_live and not was_live.stream(str(it))]
    live = ingested.registry.live() if lacking else None
    return {
        stream: f"Version {live.version} is live, and has no bands for it."
        for stream in lacking
        if live and not live.stream(str(stream))
    }


def _queue_faults(connection: Connection, watched: Mapping[Stream, Health]) -> None:
    told = set()  # a model is refused as a whole, so one of its streams speaks for it
    for stream, health in watched.items():
        for cause, detail in (("stale", health["reason"]), ("refused", health["refused"])):
            if (since := health[f"{cause}_since"]) and (stream.model, cause) not in told:
                told.add((stream.model, cause))
                began = datetime.fromisoformat(since)
                events.record(connection, [events.Event(*stream, began, "alert", cause, detail)])


def _queue_breaches(
    connection: Connection, own: Standing, judged: datetime | None, watched: Mapping[Stream, Health]
) -> None:
    """Queue the breaches of the new dates, and one that late outcomes show on a date passed."""
    alerts = [it for it in own.judgement.alerts if judged is None or it.as_of > judged]
    if not watched:
        return
    first, health = next(iter(watched.items()))
    if not alerts and own.judgement.model.state == "breach" and own.judgement.alerts:
        late = own.judgement.alerts[-1]
        since = late.as_of - SAME_EPISODE * timedelta(days=health["stale_days"])
        names = [*watched, Stream(first.model, ALL_HORIZONS)]
        if not any(events.has_alert(connection, it, "breach", since) for it in names):
            alerts = [late]
    for alert in alerts:
        stream = Stream(first.model, alert.horizon or ALL_HORIZONS)
        told = events.Event(*stream, alert.as_of, "alert", "breach", alert.detail)
        events.record(connection, [told])


def _health(
    ingested: Ingested,
    results: Results,
    stored: Stored,
    stream: Stream,
    before: Health,
    standings: Mapping[str, Standing],
) -> Health:
    refusal, as_of = results.refused(ingested, stream), ingested.as_of
    health: Health = {
        "stream": str(stream),
        "state": Verdict.state,
        "reason": Verdict.reason,
        "target": ingested.policy_of(stream.model).recipe.coverage[0],
        "coverage": None,
        "last_refit": None,
        "stale_days": ingested.policy.monitor.stale_days or WEEK,
    }
    why_stale = dead = None
    if passed := results.passed.get(stream.model):
        progress, refit = passed.fitted.streams[stream.horizon], stored.heads[stream].record.refit
        feed = passed.validated.feeds[stream.horizon]
        health |= {
            "last_refit": {"as_of": refit.as_of, "cause": refit.cause},
            "last_outcome": progress.last_outcome.isoformat(timespec="seconds"),
            "stale_days": progress.patience / timedelta(days=1),
        }
        why_stale, dead = _why_stale(feed, as_of, progress.patience), feed.dead
    else:
        health |= before
    if (own := standings.get(stream.model)) and stream.horizon in own.entries:
        health |= own.entries[stream.horizon] | {"judged": own.through and own.through.isoformat()}
    last, patience = health.get("last_outcome"), timedelta(days=health["stale_days"])
    if last and as_of - datetime.fromisoformat(last) > patience:
        why_stale = dead or f"No outcome has arrived since {day(datetime.fromisoformat(last))}."
    history = passed.validated.history.streams[stream.horizon] if passed else None
    if why_stale and (paused := excuse(ingested, stream.model, history, patience)):
        health, why_stale = health | {"state": "paused", "reason": paused}, None
    if why_stale:
        health |= {"state": "stale", "reason": why_stale}
    health["refused"] = refusal and str(refusal)
    # A refused stream goes stale in time, which needs no second alert.
    for cause, holds in (("stale", why_stale and not refusal), ("refused", refusal)):
        began = before.get(f"{cause}_since") or as_of.isoformat(timespec="seconds")
        health[f"{cause}_since"] = began if holds else None
    return health


def _why_stale(feed: Feed, as_of: datetime, patience: timedelta) -> str | None:
    """Say why a feed that still brings rows is no longer alive, if it is not."""
    first, last = (np.datetime64(as_of - it * patience) for it in (2, 1))
    due, overdue = (((it >= first) & (it <= last)).sum() for it in (feed.due, feed.overdue))
    if not feed.dead and overdue > MOST_OVERDUE * due:
        days = patience / timedelta(days=1)
        return f"{overdue / due:.0%} of outcomes that fell due {days:g} days ago are missing."
    return feed.dead

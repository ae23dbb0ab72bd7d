"""Stores each stream's advance as a checkpoint, all in one transaction."""

import json
from datetime import datetime

from trueband.pipeline.calibrate import Calibrated
from trueband.pipeline.cycle import Cycle, StreamRun
from trueband.pipeline.job import Job
from trueband.pipeline.state import encode
from trueband.warehouse import checkpoints, events
from trueband.warehouse.checkpoints import Checkpoint
from trueband.warehouse.connection import Connection, connect


def record(cycle: Cycle) -> None:
    """This comes before publishing, which only reads checkpoints and so can always be repeated."""
    with connect(cycle.project.warehouse, write=True) as connection:
        for run, calibrated in cycle.advancing:
            if run.job:
                run.head = _store(connection, cycle, run, run.job, calibrated)


def _store(
    connection: Connection, cycle: Cycle, run: StreamRun, job: Job, calibrated: Calibrated
) -> Checkpoint:
    advanced, pulled, before = calibrated.advanced, cycle.pulled, run.before
    if run.head and job.parent and run.head.checkpoint != job.parent.checkpoint:
        checkpoints.supersede(connection, run.head, job.parent)
    number, document = checkpoints.next_number(connection), advanced.document
    document["data"] |= {"batch": pulled.batch, "checkpoint": number}
    if calibrated.evidence:
        document["splits"]["checkpoint"] = number
    elif before and all(before[name] == document[name] for name in ("fit", "stale_after")):
        document = before  # a date on which nothing moved needs no version
    made = Checkpoint(
        checkpoint=number,
        model=job.stream.model,
        horizon=job.stream.horizon,
        parent=job.parent.checkpoint if job.parent else None,
        origin=job.parent.origin if job.parent and job.resume else number,
        current=not pulled.rewound,
        as_of=advanced.as_of,
        known_at=job.known_at,
        since=job.since,
        batch=pulled.batch,
        forced=job.forced.cause if job.forced else None,
        policy=job.policy.model_dump_json(),
        document=json.dumps(document, allow_nan=False),
        state=encode(advanced.memory),
        fit=advanced.fit,
    )
    checkpoints.write(connection, made, advanced.tables, advanced.scores, job.policy.monitor.window)
    if made.current:
        for event in advanced.events:
            kind, cause, time = event.kind, event.cause, event.time
            if kind == "refusal":  # it recurs each date, so it is filed under the fit that it kept
                kind, cause = "alert", "thin"
                time = datetime.fromisoformat(document["refit"]["as_of"])
            events.record(connection, job.stream, time, kind, cause, event.detail)
        if document["alerts"] and not (before and before["alerts"]):
            detail = " ".join(document["alerts"])
            events.record(connection, job.stream, made.as_of, "alert", "held-out", detail)
    return made

"""The step `store`: keeps the batch, and each model's checkpoints, scores and events."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from trueband.artifact.record import StreamRecord
from trueband.replay import Progress
from trueband.replay.record import method_version
from trueband.steps.gate import WORSE_THAN_RAW
from trueband.steps.ingest import Ingested
from trueband.steps.results import Passed, Results
from trueband.steps.score import score
from trueband.steps.window import EARLIEST
from trueband.validation.finding import counted
from trueband.warehouse import batches, checkpoints, events, scores, states
from trueband.warehouse.checkpoints import Checkpoint
from trueband.warehouse.connection import Connection, connect
from trueband.warehouse.events import Event
from trueband.warehouse.known import Stream


@dataclass(frozen=True, eq=False)
class Stored:
    """Each stream's latest checkpoint, new or not, and what stood in the way of scoring."""

    heads: dict[Stream, Checkpoint]
    warnings: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"The warehouse holds {counted(len(self.heads), 'stream')}."


def store(ingested: Ingested, results: Results) -> Stored:
    """Write it all in one transaction. Publishing reads only this, so it can always be repeated."""
    heads = {it.stream: it for model in ingested.models.values() for it in model.heads.values()}
    with connect(ingested.project.warehouse, write=True) as connection:
        if results.invalid >= ingested.models.keys():
            batches.withdraw(connection)
            return Stored(heads)
        for model in results.invalid:
            batches.withdraw(connection, model)
        given = None if ingested.rewound or not ingested.request.as_of else ingested.as_of
        signature = None if results.invalid else ingested.signature
        batches.accept(connection, ingested.batch, signature, given)
        for passed in results.passed.values():
            if _has_news(passed):
                heads |= {it.stream: it for it in _store_model(connection, ingested, passed)}
        warnings = () if ingested.rewound else score(connection, ingested, results.validated)
    return Stored(heads, warnings)


def _has_news(passed: Passed) -> bool:
    model, resume = passed.validated.model, passed.validated.resume
    if resume.state is None or resume.changed or passed.fitted.refitted:
        return bool(passed.gated.records)
    return any(
        record is not model.heads[horizon].record
        or passed.fitted.streams[horizon].as_of > model.heads[horizon].as_of
        or resume.state.key != passed.fitted.states[-1].key
        for horizon, record in passed.gated.records.items()
    )


def _store_model(connection: Connection, ingested: Ingested, passed: Passed) -> list[Checkpoint]:
    model, resume = passed.validated.model, passed.validated.resume
    streams, first = passed.fitted.streams, checkpoints.next_number(connection)
    since = ingested.since(model)
    made = [
        _checkpoint(ingested, passed, it, number, since) for number, it in enumerate(streams, first)
    ]
    checkpoints.write(connection, made)
    if ingested.rewound:
        return made
    replayed, happened = [], list[Event]()
    for own, (horizon, progress) in zip(made, streams.items(), strict=True):
        head = None if horizon in resume.fresh else model.heads[horizon]
        since = head.as_of + timedelta(microseconds=1) if head else EARLIEST
        replayed.append(scores.Replayed(own, progress.scores, min(since, resume.changed or since)))
        happened += _events(progress, head, own)
    scores.write_replayed(connection, replayed)
    events.record(connection, happened)
    after = resume.state and resume.state.as_of
    states.write(connection, model.name, after, list(passed.fitted.states), resume.digests)
    return made


def _checkpoint(
    ingested: Ingested, passed: Passed, horizon: str, number: int, since: datetime
) -> Checkpoint:
    model, resume = passed.validated.model, passed.validated.resume
    head, fresh = model.heads.get(horizon), resume.fresh.get(horizon)
    record = passed.gated.records[horizon]
    if head is None or record is not head.record:
        record = _located(record, ingested.batch, number, horizon in passed.fitted.refitted)
    return Checkpoint(
        checkpoint=number,
        model=model.name,
        horizon=horizon,
        parent=head.checkpoint if head else None,
        origin=number if fresh or head is None else head.origin,
        current=not ingested.rewound,
        as_of=passed.fitted.streams[horizon].as_of,
        known_at=ingested.as_of,
        since=since,
        batch=ingested.batch,
        forced=fresh.cause if fresh else "manual" if ingested.request.manual else None,
        policy=passed.validated.policy.model_dump_json(),
        document=json.dumps(record.to_json(), allow_nan=False),
        started=resume.schedule.starts[horizon],
        refits=list(resume.schedule.refits),
        method_version=method_version(passed.validated.policy),
    )


def _located(record: StreamRecord, batch: int, number: int, refitted: bool) -> StreamRecord:
    """Add to a record where the warehouse keeps its data and its splits."""
    assert record.data
    splits = record.splits
    if splits and refitted:
        splits = replace(splits, checkpoint=number)
    return replace(record, data=replace(record.data, batch=batch, checkpoint=number), splits=splits)


def _events(progress: Progress, head: Checkpoint | None, made: Checkpoint) -> Iterator[Event]:
    """List the new dates' refits and alerts. Those of dates replayed again were never live."""
    stream, record = made.stream, made.record
    refitted = datetime.fromisoformat(record.refit.as_of)
    for event in progress.events:
        if head and event.time <= head.as_of:
            continue
        if event.kind == "refusal":
            # It recurs each date, so it is filed under the fit that it kept
            yield Event(*stream, refitted, "alert", "thin", event.detail)
        else:
            yield Event(*stream, event.time, event.kind, event.cause, event.detail)
    if head and record.refit != head.record.refit and refitted <= head.as_of:
        cause, detail = record.refit.cause, record.refit.detail
        yield Event(*stream, made.as_of, "refit", cause, detail)
    if _kinds(record.alerts) - _kinds(head.record.alerts if head else ()):
        yield Event(*stream, made.as_of, "alert", "held-out", " ".join(record.alerts))


def _kinds(alerts: Iterable[str]) -> set[bool]:
    """Tell being worse than raw from under-covering, so that a person hears once of each."""
    return {WORSE_THAN_RAW in text for text in alerts}

"""What a run found, as the JSON document that the flows return and the commands print."""

from typing import Any

from trueband.registry.versions import Publication
from trueband.replay import DRIFT_CAUSES
from trueband.steps.health import Status, state_of
from trueband.steps.ingest import Ingested
from trueband.steps.results import Results
from trueband.steps.store import Stored
from trueband.steps.validate import SharedFindings
from trueband.warehouse.known import Stream

Summary = dict[str, Any]


def summarise(
    ingested: Ingested,
    shared: SharedFindings,
    results: Results,
    stored: Stored,
    publication: Publication,
    status: Status,
) -> Summary:
    """Describe the publication, and each stream's health, refits and evidence."""
    health = {stream["stream"]: stream for stream in status["streams"]}
    streams = [
        _stream(ingested, results, stored, stream, health.get(str(stream), {}))
        for stream in ingested.streams
    ]
    refits = [refit for stream in streams for refit in stream["refits"]]
    drifting = any(
        it.drift for own in results.passed.values() for it in own.fitted.streams.values()
    )
    findings = [*shared.findings, *(finding for _, finding in results.findings())]
    return {
        "version": publication.version,
        "published": publication.published,
        "live": publication.live,
        "held": publication.held,
        "as_of": status["as_of"],
        "state": state_of(status),
        "drift": drifting or any(refit["cause"] in DRIFT_CAUSES for refit in refits),
        "refitted": bool(refits),
        "warnings": [
            *(it.message for it in findings if not it.passed and it.severity == "warning"),
            *stored.warnings,
        ],
        "streams": streams,
        "declared": [
            entry
            for it in ingested.declared
            for name, entry in health.items()
            if name.rpartition("/")[0] == it.name
        ],
    }


def _stream(
    ingested: Ingested, results: Results, stored: Stored, stream: Stream, health: dict[str, Any]
) -> dict[str, Any]:
    head, live = stored.heads.get(stream), ingested.live
    record = head.record if head else live and live.stream(str(stream))
    splits = record.splits.to_json() if record and record.splits else {}
    waiting, refused = results.waiting(ingested, stream), results.refused(ingested, stream)
    return {
        **stream._asdict(),
        "method": record and record.method,
        "state": health.get("state"),
        "reason": health.get("reason"),
        "waiting": waiting and str(waiting),
        "refused": refused and str(refused),
        "provisional": bool(record and record.fit.provisional),
        "refits": _refits(results, stream),
        "splits": {name: value for name, value in splits.items() if name != "held_out"},
        "evidence": record and record.evidence and record.evidence.to_json(),
    }


def _refits(results: Results, stream: Stream) -> list[dict[str, str]]:
    """List the refits of the new dates, or the one that was made again."""
    passed = results.passed.get(stream.model)
    if not passed or stream.horizon not in passed.fitted.refitted:
        return []
    head, last = (
        passed.validated.model.heads.get(stream.horizon),
        passed.gated.records[stream.horizon].refit,
    )
    earlier = [
        {"as_of": event.time.isoformat(), "cause": event.cause, "detail": event.detail}
        for event in passed.fitted.streams[stream.horizon].events
        if event.kind == "refit"
        and not (head and event.time <= head.as_of)
        and event.time.isoformat() < last.as_of
    ]
    return [*earlier, {"as_of": last.as_of, "cause": last.cause, "detail": last.detail}]

"""The step `publish`: builds the candidate from the checkpoints, and hands it to the registry."""

from trueband.artifact.build import build_artifact
from trueband.artifact.record import FindingRecord, StreamRecord, Trigger
from trueband.registry.versions import Publication
from trueband.steps.ingest import Ingested
from trueband.steps.results import Results
from trueband.steps.store import Stored
from trueband.steps.validate import SharedFindings


def publish(
    ingested: Ingested, shared: SharedFindings, results: Results, stored: Stored
) -> Publication:
    """Publish every stream's latest record. A refused stream keeps what it had."""
    live, project = ingested.live, ingested.project
    records = [
        record
        for stream in ingested.streams
        if (
            record := stored.heads[stream].record
            if stream in stored.heads
            else live and live.stream(str(stream))
        )
    ]
    findings = [(None, it) for it in shared.findings] + [
        (str(s), it) for s, it in results.findings()
    ]
    candidate = build_artifact(
        streams=records,
        config=ingested.policy.model_dump(mode="json"),
        aliases=project.settings.aliases,
        trigger=_trigger(ingested, results, records),
        validation=[FindingRecord(stream=stream, **vars(it)) for stream, it in findings],
        files=[it.errors for own in results.passed.values() for it in own.fitted.streams.values()],
    )
    return ingested.registry.publish(
        candidate,
        expected=ingested.pointer,
        approval=project.settings.artifacts.approval,
        promote=not ingested.rewound or live is None,
        corrects=not ingested.rewound and _goes_back(ingested, stored),
    )


def _goes_back(ingested: Ingested, stored: Stored) -> bool:
    """Whether the live version is this warehouse's own, from rows that the source took back."""
    live = ingested.live
    return bool(live) and any(
        served and served.data and head.origin <= (served.data.checkpoint or 0) < head.checkpoint
        for stream, head in stored.heads.items()
        for served in [live and live.stream(str(stream))]
    )


def _trigger(ingested: Ingested, results: Results, records: list[StreamRecord]) -> Trigger:
    """Say why this candidate differs from the live version."""
    live = ingested.live
    for passed in results.passed.values():
        for restated in passed.validated.resume.restated.values():
            return restated
    for record in records:
        served = live and live.stream(record.name)
        if not served or served.refit != record.refit:
            return Trigger(cause=record.refit.cause, detail=record.refit.detail)
    if live and (
        live.config != ingested.policy.model_dump(mode="json")
        or len(live.streams) > len(records)
        or live.aliases != ingested.project.settings.aliases
    ):
        return Trigger(cause="config", detail="The settings changed.")
    return Trigger(cause="daily", detail="The daily update of scales and trackers.")

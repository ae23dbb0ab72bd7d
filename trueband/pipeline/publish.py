"""Builds the candidate from each stream's latest checkpoint, and hands it to the registry."""

from dataclasses import asdict

from trueband.pipeline.cycle import Cycle, StreamRun
from trueband.pipeline.job import Job
from trueband.pipeline.kept import Kept
from trueband.policy.document import candidate
from trueband.policy.replay import Trigger
from trueband.registry.versions import Publication
from trueband.warehouse import checkpoints
from trueband.warehouse.connection import connect


def publish(cycle: Cycle) -> Publication:
    settings = cycle.project.settings
    streams = [document for run in cycle.runs if (document := run.document)]
    draft = candidate(streams, settings.policy(), _trigger(cycle))
    draft["validation"] = [{"stream": None, **asdict(finding)} for finding in cycle.findings] + [
        {"stream": str(run.stream), **asdict(finding)}
        for run in cycle.runs
        for finding in run.findings
    ]
    draft["alerts"] = [
        f"{stream['model']}/{stream['horizon']}: {alert}"
        for stream in streams
        for alert in stream["alerts"]
    ]
    publication = cycle.registry.publish(
        draft,
        expected=cycle.pointer,
        approval=settings.artifacts.approval,
        promote=not cycle.pulled.rewound or cycle.live is None,
    )
    if publication.held and publication.live and not cycle.pulled.rewound:
        with connect(cycle.project.warehouse, write=True) as connection:
            for run, _ in cycle.advancing:
                if run.head:
                    checkpoints.mark_served(connection, run.head, publication.live)
    return publication


def kept_versions(cycle: Cycle, run: StreamRun, job: Job) -> Kept:
    """The versions that stood in for the policy's own offsets, for the dates still to be scored."""
    live, now = cycle.live, None
    if live and run.live and run.head:
        behind = run.live["data"] != run.head.published()["data"]
        # Otherwise a live version that is behind only means that the last run was cut short.
        by_hand = cycle.pointer.pinned or cycle.project.settings.artifacts.approval
        now = live["version"] if live["widening"] or (behind and by_hand) else None
    return Kept.read(cycle.registry, job, now)


def _trigger(cycle: Cycle) -> Trigger:
    """Why this candidate differs from the live version."""
    for run in cycle.runs:
        if run.restated and run.calibrated:
            return run.restated
    for run in cycle.runs:
        if (document := run.document) and not (run.live and run.live["refit"] == document["refit"]):
            return Trigger(document["refit"]["cause"], document["refit"]["detail"])
    config = cycle.project.settings.policy().model_dump(mode="json")
    if cycle.live and (
        cycle.live["config"] != config or len(cycle.live["streams"]) > len(cycle.runs)
    ):
        return Trigger("config", "The settings changed.")
    return Trigger("daily", "The daily update of scales and trackers.")

"""Tasks that tell people and other flows what a run found."""

import textwrap
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from prefect.artifacts import create_markdown_artifact
from prefect.events import emit_event

from trueband.errors import StoreError, TruebandError
from trueband.pipeline import notify, verdict
from trueband.pipeline.cycle import Cycle
from trueband.pipeline.describe import describe
from trueband.pipeline.health import read_status, write_status
from trueband.policy.replay import DRIFT_CAUSES
from trueband.registry.versions import Publication, Registry
from trueband.settings.moment import now
from trueband.settings.project import Project
from trueband.tasks.step import step
from trueband.warehouse import batches, events
from trueband.warehouse.connection import connect

DRIFT, ALERT, PUBLISHED = "trueband.drift", "trueband.alert", "trueband.published"


def resource_id(project: Project) -> str:
    return f"trueband.project.{project.slug}"


def _emit(project: Project, name: str, **payload: Any) -> None:
    emit_event(name, {"prefect.resource.id": resource_id(project)}, payload=payload)


@step("Checking for drift")
def hand_over_drift(cycle: Cycle) -> bool:
    """Leave today's drift refit to the rerun that its event triggers.

    If the rerun has not come within an hour, the event was lost, and the check refits by itself.
    """
    due = [
        (advanced.as_of.isoformat(), event.detail)
        for advanced in (calibrated.advanced for _, calibrated in cycle.advancing)
        for event in advanced.events
        if event.cause in DRIFT_CAUSES and event.time == advanced.as_of
    ]
    status = read_status(cycle.project.status)
    if not due:
        return False
    if waiting_since := status.get("handed_over"):
        return now() - datetime.fromisoformat(waiting_since) < timedelta(hours=1)
    write_status(cycle.project.status, status | {"handed_over": now().isoformat()})
    _emit(cycle.project, DRIFT, as_of=due[0][0], detail=due[0][1])
    return True


@step("Checking health")
def alert(cycle: Cycle, publication: Publication) -> dict[str, Any]:
    """Send what is queued, and return the run's summary."""
    project = cycle.project
    summary = verdict.summary(cycle, publication, verdict.assess(cycle))
    with connect(project.warehouse) as connection:
        queued = events.undelivered(connection)
    messages = [notify.worded(alert, publication.live) for alert in queued]
    for item, message in zip(queued, messages, strict=True):
        _emit(project, ALERT, stream=str(item.stream), cause=item.cause, message=message)
    if messages and notify.send(project, messages):
        with connect(project.warehouse, write=True) as connection:
            events.mark_delivered(connection)
    if publication.published:
        _emit(project, PUBLISHED, version=publication.version)
    return summary | {"alerts": messages}


@step("Summarising")
def attach(project: Project, summary: dict[str, Any]) -> None:
    # Indented, the text is a code block, so users' names cannot become markup.
    text = textwrap.indent(describe(summary), "    ")
    create_markdown_artifact(text, key=f"trueband-{project.slug}", description="Run summary")


@step("Cleaning up")
def fail(project: Project, error: Exception) -> str:
    """Withdraw what was staged and tell a person, once. Returns what the error should add."""
    live = None
    with suppress(TruebandError):
        live = Registry(project.store).pointer().version
    still = f"version {live} is still live" if live else "no version is live yet"
    note = f"Nothing was published; {still}."
    # The fault may be the very disk or warehouse that these need. The next run withdraws too.
    with suppress(TruebandError):
        status = read_status(project.status)
        if not status["error"]:
            _emit(project, ALERT, cause="failed", message=f"{error} {note}")
            notify.send(project, [f"A run failed. {error} {note}"])
        write_status(project.status, status | {"error": str(error) or repr(error)})
    if not isinstance(error, StoreError):
        with suppress(TruebandError), connect(project.warehouse, write=True) as connection:
            batches.withdraw(connection)
    return note

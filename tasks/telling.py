"""The tasks that tell people and other flows what a run found."""

import textwrap
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from prefect.artifacts import create_markdown_artifact
from prefect.events import emit_event

from trueband.artifact.record import Trigger
from trueband.errors import StoreError, TruebandError
from trueband.registry.versions import Publication
from trueband.report.project import write_report
from trueband.report.section import attempt
from trueband.settings.moment import now
from trueband.settings.project import ProjectFolder
from trueband.steps import notify
from trueband.steps.alert import assess
from trueband.steps.delivery import deliver
from trueband.steps.describe import describe
from trueband.steps.failures import Attempt
from trueband.steps.health import read_status, write_status
from trueband.steps.ingest import Ingested
from trueband.steps.outbox import editing
from trueband.steps.results import Results
from trueband.steps.store import Stored
from trueband.steps.summary import Summary, summarise
from trueband.steps.validate import SharedFindings
from trueband.tasks.step import Step
from trueband.warehouse import batches
from trueband.warehouse.connection import connect

DRIFT, ALERT, PUBLISHED = "trueband.drift", "trueband.alert", "trueband.published"
RERUN_WITHIN = timedelta(hours=1)


def resource_id(project: ProjectFolder) -> str:
    """Name the project in Prefect's events."""
    return f"trueband.project.{project.slug}"


def _emit(project: ProjectFolder, name: str, **payload: Any) -> None:
    emit_event(name, {"prefect.resource.id": resource_id(project)}, payload=payload)


def rerun_is_lost(project: ProjectFolder) -> bool:
    """Whether drift was handed over so long ago that its event cannot have arrived."""
    since = read_status(project.status).get("handed_over")
    return bool(since) and now() - datetime.fromisoformat(str(since)) >= RERUN_WITHIN


@partial(Step, doing="Handing drift to its rerun")
def hand_over(ingested: Ingested, drift: Trigger) -> Summary:
    """Emit the event that triggers the rerun on drift, unless that is already under way."""
    project, status = ingested.project, read_status(ingested.project.status)
    if not status.get("handed_over"):
        write_status(project.status, status | {"handed_over": now().isoformat()})
        _emit(project, DRIFT, as_of=ingested.as_of.isoformat(), detail=drift.detail)
    with editing(project.folder) as outbox:
        deliver(outbox)
    return {"drift": True, "refitted": False, "published": False}


@partial(Step, doing="Checking health")
def alert(
    ingested: Ingested,
    shared: SharedFindings,
    results: Results,
    stored: Stored,
    publication: Publication,
) -> Summary:
    """Judge each stream's health, send what is queued, and return the run's summary."""
    project, status = ingested.project, assess(ingested, results, stored)
    notices = notify.tell(project, publication, ingested.pointer.pinned_models)
    for notice in notices:
        _emit(project, ALERT, **notice._asdict())
    messages = [notice.message for notice in notices]
    if publication.published:
        _emit(project, PUBLISHED, version=publication.version)
    return summarise(ingested, shared, results, stored, publication, status) | {"alerts": messages}


@partial(Step, doing="Writing the report")
def report(ingested: Ingested, summary: Summary, draw: bool) -> Summary:
    """Attach the summary to the Prefect run, after writing the report if asked to `draw` it.

    A report that fails is only a warning: the run has published, and must not fail now.
    """
    project = ingested.project
    write = partial(write_report, project, registry=ingested.registry)
    summary = summary | {"report": attempt(write) if draw else None}
    # Indented, the text is a code block, so users' names cannot become markup.
    text = textwrap.indent(describe(summary), "    ")
    create_markdown_artifact(text, key=f"trueband-{project.slug}", description="Run summary")
    return summary


@partial(Step, doing="Cleaning up")
def clean_up(project: ProjectFolder, attempt: Attempt, error: Exception) -> None:
    """Withdraw what a failed run staged, and emit the alert's event once an episode."""
    if attempt.is_news(error):
        _emit(project, ALERT, cause="failed", message=f"{attempt.reason(error)} {attempt.outcome}")
    # The fault may be the very disk or warehouse that this needs. The next run withdraws too.
    if not isinstance(error, StoreError):
        with suppress(TruebandError), connect(project.warehouse, write=True) as connection:
            batches.withdraw(connection)

"""The two flows: `run` refits now, and `monitor` refits when the policy says so."""

from dataclasses import replace
from datetime import date, datetime
from pathlib import Path

from prefect import flow

from trueband.errors import PartlyRefusedError
from trueband.runtime.startup import seldom_collecting
from trueband.settings.moment import moment
from trueband.settings.project import ProjectFolder
from trueband.steps.evaluate import live_recipe
from trueband.steps.failures import Attempt, recorded
from trueband.steps.ingest import Request
from trueband.steps.lock import project_lock
from trueband.steps.results import Results
from trueband.steps.summary import Summary
from trueband.tasks import calibration as tasks
from trueband.tasks import telling
from trueband.tasks.models import each_model
from trueband.tasks.step import logs_to_prefect

Columns = dict[str, dict[str, str]] | None  # for each source, in place of the project's mapping


@flow(name="trueband-run", persist_result=False)
def run(
    project: str | Path,
    as_of: str | datetime | date | None = None,
    report: bool = True,
    columns: Columns = None,
    accept_loss: bool = False,
) -> Summary:
    """Refit every model and publish.

    Args:
        project: The project's folder.
        as_of: What counts as known. By default, the data's last date.
        report: Rewrite the HTML report.
        columns: For each source, a mapping of columns in place of the project's.
        accept_loss: Retire the rows that the sources have lost, however many they are.

    Raises:
        PartlyRefusedError: A model was refused, and the others were published.
    """
    request = Request(manual=True, as_of=moment(as_of, "--as-of"), accept_loss=accept_loss)
    return _guarded(project, columns, request, report)


@flow(name="trueband-monitor", persist_result=False)
def monitor(
    project: str | Path,
    as_of: str | datetime | date | None = None,
    hand_over: bool = False,
    report: bool = True,
    columns: Columns = None,
    accept_loss: bool = False,
) -> Summary:
    """Score new outcomes, refit what is due and publish. The other arguments are those of `run`.

    Args:
        as_of: What counts as known. By default, the clock.
        hand_over: Leave a refit that drift calls for today to the deployment that the drift
            event triggers.
        report: Rewrite the HTML report after a refit or an alert.
    """
    request = Request(
        manual=False, as_of=moment(as_of, "--as-of"), accept_loss=accept_loss, hand_over=hand_over
    )
    return _guarded(project, columns, request, report)


def _recalibrate(
    project: ProjectFolder, request: Request, report: bool, attempt: Attempt
) -> Summary:
    ingested = tasks.ingest(project, request)
    shared = tasks.validate_shared(ingested)
    if not project.settings.forecasts:
        ingested = tasks.forecast(ingested)

    with each_model(ingested.models, project.settings.dask) as models:
        validated = models.run(tasks.validate, lambda it: (ingested, it))
        splits = models.run(tasks.split, lambda it: (validated[it],))
        fits = models.run(tasks.fit, lambda it: (validated[it], splits[it]), anywhere=True)
        for fitted in fits.values():
            if fitted.drift:
                return telling.hand_over(ingested, fitted.drift)
        evidence = models.run(
            tasks.evaluate,
            lambda it: (validated[it], splits[it], fits[it], live_recipe(ingested.live, it)),
            anywhere=True,
        )
        gated = models.run(
            tasks.gate, lambda it: (validated[it], fits[it], evidence[it], project.suites)
        )

    results = Results.of(validated, splits, fits, gated, models.refusals)
    stored = tasks.store.after(gated.values())(ingested, results)
    results.require_any(ingested)
    attempt.publishing_over = ingested.pointer
    publication = tasks.publish(ingested, shared, results, stored)
    summary = telling.alert(ingested, shared, results, stored, publication)
    newsworthy = request.manual or summary["refitted"] or bool(summary["alerts"])
    return telling.report(ingested, summary, report and newsworthy)


def _guarded(folder: str | Path, columns: Columns, request: Request, report: bool) -> Summary:
    """Run one at a time. A failure is recorded, and says what still serves."""
    with seldom_collecting(), logs_to_prefect(), recorded(folder) as attempt:
        project = ProjectFolder.open(folder).with_columns(columns or {})
        with project_lock(project.folder):
            if request.hand_over and telling.rerun_is_lost(project):
                request = replace(request, hand_over=False)
            try:
                summary = _recalibrate(project, request, report, attempt)
            except Exception as error:
                telling.clean_up(project, attempt, error)
                raise
    if refused := {
        it["model"]: it["refused"] for it in summary.get("streams", ()) if it["refused"]
    }:
        reasons = " ".join(f"Model {model} was refused. {why}" for model, why in refused.items())
        raise PartlyRefusedError(f"{reasons} The other models went on.", summary)
    return summary

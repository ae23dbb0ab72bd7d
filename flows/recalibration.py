"""The two flows: `run` refits now, and `monitor` refits when the policy says so."""

from datetime import datetime
from typing import Any

from prefect import flow

from trueband.errors import TruebandError
from trueband.pipeline.lock import project_lock
from trueband.settings.moment import moment, now
from trueband.settings.project import Project
from trueband.tasks import calibration, data, outcome
from trueband.tasks.report import draw_report

Summary = dict[str, Any]
Columns = dict[str, dict[str, str]] | None  # for each source, in place of the project's mapping


@flow(name="trueband-run", persist_result=False)
def run(
    project: str, as_of: str | None = None, report: bool = True, columns: Columns = None
) -> Summary:
    """Refit every stream and publish. Without `as_of`, as of the data's last date."""
    return _guarded(
        project, columns, moment(as_of, "--as-of"), manual=True, thorough=True, report=report
    )


@flow(name="trueband-monitor", persist_result=False)
def monitor(
    project: str,
    as_of: str | None = None,
    thorough: bool = False,
    hand_over: bool = False,
    report: bool = True,
    columns: Columns = None,
) -> Summary:
    """Score new outcomes, refit what is due and publish. Without `as_of`, as of the clock.

    `thorough` rereads a database's whole window. With `hand_over`, a refit that drift calls for
    today is left to the deployment that the drift event triggers. With `report`, a refit or an
    alert rewrites the report.
    """
    until = moment(as_of, "--as-of") or now()
    return _guarded(
        project, columns, until, manual=False, thorough=thorough, report=report, hand_over=hand_over
    )


def _recalibrate(
    project: Project,
    as_of: datetime | None,
    manual: bool,
    thorough: bool,
    report: bool,
    hand_over: bool = False,
) -> Summary:
    cycle = data.ingest(project, as_of, manual=manual, thorough=thorough)
    if project.settings.prices:
        data.validate_prices(cycle)
    if not project.settings.forecasts:
        data.forecast(cycle)
    data.validate_forecasts(cycle)
    calibration.split_fit_evaluate(cycle)
    if hand_over and outcome.hand_over_drift(cycle):
        return {"drift": True, "refitted": False, "published": False}
    calibration.gate(cycle)
    calibration.checkpoint(cycle)
    publication = calibration.publish(cycle)
    summary = outcome.alert(cycle, publication)
    newsworthy = manual or summary["refitted"] or summary["alerts"]
    summary["report"] = draw_report(project) if report and newsworthy else None
    outcome.attach(project, summary)
    return summary


def _guarded(folder: str, columns: Columns, as_of: datetime | None, **how: bool) -> Summary:
    """One run at a time, and a failure is recorded and says what still serves."""
    project = Project.open(folder).with_columns(columns or {})
    with project_lock(project.folder):
        try:
            return _recalibrate(project, as_of, **how)
        except Exception as error:
            note = outcome.fail(project, error)
            if isinstance(error, TruebandError):
                raise type(error)(f"{error} {note}") from None
            raise

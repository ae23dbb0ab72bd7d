"""Runs the pipeline once, or on its schedule."""

import asyncio
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import cache
from importlib import import_module
from typing import Any

from trueband.errors import InputError, PartlyRefusedError, RefusedError
from trueband.runtime.session import has_a_server, listens, prefect_session
from trueband.runtime.startup import loading
from trueband.settings.moment import moment, now
from trueband.settings.project import ProjectFolder
from trueband.steps.failures import recorded

Folder = str | os.PathLike[str]
_Mappings = dict[str, dict[str, str]]
Columns = _Mappings | Callable[[ProjectFolder], _Mappings]
Summary = dict[str, Any]
OLD = timedelta(days=7)
_log = logging.getLogger(__name__)


def run(
    project: Folder,
    as_of: str | date | None = None,
    *,
    report: bool = True,
    columns: Columns | None = None,
    accept_loss: bool = False,
) -> Summary:
    """Refit every model on its window, check it on held-out data, and publish.

    A run that refuses only some models returns, and each stream's `refused` says why. Any other
    failure is recorded, told to the notification address, and raised.

    Args:
        project: The project's folder.
        as_of: What counts as known. By default, the data's last date.
        report: Rewrite the HTML report.
        columns: For each source, a mapping of columns in place of the project's. Or a function
            that makes them from the opened project, whose failure is then the run's.
        accept_loss: Retire the rows that the sources have lost, however many they are.
    """
    summary = _call("run", project, as_of, columns, report=report, accept_loss=accept_loss)
    if as_of is None and now() - datetime.fromisoformat(summary["as_of"]) > OLD:
        summary["warnings"].append(
            f"The data ends on {summary['as_of'][:10]}, so these bands are old and will be served "
            "as stale."
        )
    return summary


def monitor(
    project: Folder,
    as_of: str | date | None = None,
    *,
    report: bool = True,
    columns: Columns | None = None,
    accept_loss: bool = False,
) -> Summary:
    """Score new outcomes, refit what is due, and publish. The other arguments are those of `run`.

    Args:
        as_of: What counts as known. By default, the clock.
        report: Rewrite the HTML report after a refit or an alert.
    """
    return _call("monitor", project, as_of, columns, report=report, accept_loss=accept_loss)


def exit_code(summary: Summary, monitoring: bool) -> int:
    """Give a finished run's exit code: 3 if a model was refused, or `monitor` found one stale."""
    refused = any(stream["refused"] for stream in summary["streams"])
    stale = any(stream["state"] == "stale" for stream in summary["streams"])
    return RefusedError.exit_code if refused or (monitoring and stale) else 0


def schedule(
    project: Folder, *, port: int = 0, work_pool: str | None = None, poll: float = 10
) -> list[str]:
    """Serve the daily check, the quarterly one and the rerun on drift, until interrupted.

    Args:
        project: The project's folder.
        port: For the UI of a local Prefect server. 0 takes any that is free.
        work_pool: Leave the deployments to this pool's workers, and return at once.
        poll: Seconds between looks for runs that are due.

    Returns:
        The names of the deployments.
    """
    if work_pool:
        opened = ProjectFolder.open(project)
        with prefect_session(port=port):
            from trueband.flows.deployments import deploy

            return deploy(opened, work_pool)
    with suppress(RuntimeError):
        asyncio.get_running_loop()
        raise InputError(
            "The schedule needs a process of its own, and this one has an event loop, as a "
            "notebook does. Run `trueband schedule` in a terminal."
        )
    names: list[str] = []
    with recorded(project, scheduling=True), suppress(KeyboardInterrupt):
        opened, theirs = ProjectFolder.open(project), has_a_server()
        from trueband.flows.deployments import deployments, serve

        served = deployments(opened)  # a bad time is refused before the wait for Prefect
        names = [deployment.name for deployment in served]
        with prefect_session(port=port) as address:
            _log.info("Prefect is at %s", str(address).rpartition("@")[2].removesuffix("/api"))
            serve(served, poll, lambda: theirs or listens(str(address)))
    return names


@cache
def _load() -> None:
    with loading():
        import_module("trueband.flows.recalibration")
        import_module("trueband.validation.checks").warm()


def _call(
    name: str, project: Folder, as_of: str | date | None, columns: Columns | None, **options: Any
) -> Summary:
    time = moment(as_of, "--as-of")  # a slip in an argument starts no run, so none fails
    try:
        with recorded(project):
            opened = ProjectFolder.open(project)  # before the wait for Prefect
            options["columns"] = columns(opened) if callable(columns) else columns
            with prefect_session(_load):
                flow = getattr(import_module("trueband.flows.recalibration"), name)
                summary: Summary = flow(str(opened.folder), time and time.isoformat(), **options)
    except PartlyRefusedError as error:
        summary = error.summary
    return summary

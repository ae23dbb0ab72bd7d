"""Runs the pipeline once, or on its schedule."""

import asyncio
import logging
import warnings
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from trueband.errors import InputError, PartlyRefusedError, RefusedError
from trueband.memory import OutOfMemoryError, cap
from trueband.operations.reply import Reply
from trueband.operations.sources import Reading
from trueband.runtime.session import has_a_server, listens, prefect_session
from trueband.runtime.startup import loading
from trueband.settings.moment import moment, now
from trueband.settings.project import ProjectFolder
from trueband.steps.describe import describe
from trueband.steps.failures import recorded

Folder = str | Path
Summary = dict[str, Any]
LEAST_MEMORY = 1_000_000_000  # bytes of addresses
OLD = timedelta(days=7)
_log = logging.getLogger(__name__)


def run(
    project: Folder,
    as_of: str | date | None = None,
    *,
    report: bool = True,
    reading: Reading | None = None,
    accept_loss: bool = False,
) -> Reply:
    """Refit every model on its window, check it on held-out data, and publish.

    A run that refuses only some models returns, and each stream's `refused` says why. Any other
    failure is recorded, told to the notification address, and raised.

    Args:
        project: The project's folder.
        as_of: What counts as known. By default, the data's last date.
        report: Rewrite the HTML report.
        reading: Names of columns, in place of the project's.
        accept_loss: Retire the rows that the sources have lost, however many they are.
    """
    summary = _call("run", project, as_of, reading, report=report, accept_loss=accept_loss)
    if as_of is None and now() - datetime.fromisoformat(summary["as_of"]) > OLD:
        summary["warnings"].append(
            f"The data ends on {summary['as_of'][:10]}, so these bands are old and will be served "
            "as stale."
        )
    return _reply(summary)


def monitor(
    project: Folder,
    as_of: str | date | None = None,
    *,
    report: bool = True,
    reading: Reading | None = None,
    accept_loss: bool = False,
) -> Reply:
    """Score new outcomes, refit what is due, and publish. The other arguments are those of `run`.

    Args:
        as_of: What counts as known. By default, the clock.
        report: Rewrite the HTML report after a refit or an alert.
    """
    summary = _call("monitor", project, as_of, reading, report=report, accept_loss=accept_loss)
    return _reply(summary, unhealthy=any(it["state"] == "stale" for it in summary["streams"]))


def schedule(
    project: Folder, *, port: int = 0, work_pool: str | None = None, poll: float = 10
) -> Reply:
    """Serve the daily check, the quarterly one and the rerun on drift, until interrupted.

    Args:
        project: The project's folder.
        port: For the UI of a local Prefect server. 0 takes any that is free.
        work_pool: Leave the deployments to this pool's workers, and return at once.
        poll: Seconds between looks for runs that are due.
    """
    if work_pool:
        opened = ProjectFolder.open(project)
        with prefect_session(port=port):
            from trueband.flows.deployments import deploy

            names = deploy(opened, work_pool)
        return Reply(f"Deployed {', '.join(names)} to {work_pool}.", {"deployments": names})
    with suppress(RuntimeError):
        asyncio.get_running_loop()
        raise InputError(
            "The schedule needs a process of its own, and this one has an event loop, as a "
            "notebook does. Run `trueband schedule` in a terminal."
        )
    with recorded(project, scheduling=True), suppress(KeyboardInterrupt):
        opened, theirs = ProjectFolder.open(project), has_a_server()
        from trueband.flows.deployments import deployments, serve

        served = deployments(opened)  # a bad time is refused before the wait for Prefect
        with prefect_session(port=port) as address:
            _log.info("Prefect is at %s", str(address).rpartition("@")[2].removesuffix("/api"))
            serve(served, poll, lambda: theirs or listens(str(address)))
    return Reply("Stopped.", {"stopped": True})


@cache
def _load() -> None:
    # In a notebook, Great Expectations asks for widgets for progress bars that we never show.
    warnings.filterwarnings("ignore", "IProgress not found")
    with loading():
        import_module("trueband.flows.recalibration")
        import_module("trueband.validation.checks").warm()
        import_module("trueband.conformal.wild").ceiling(np.ones(1))  # which starts Numba


def _call(
    name: str, project: Folder, as_of: str | date | None, reading: Reading | None, **options: Any
) -> Summary:
    time = moment(as_of, "--as-of")  # a slip in an argument starts no run, so none fails
    try:
        with recorded(project):
            opened = ProjectFolder.open(project)  # before the wait for Prefect
            if (cap() or LEAST_MEMORY) < LEAST_MEMORY:
                raise OutOfMemoryError(
                    "A run does not fit in the memory that this process may use: its libraries "
                    f"alone take {LEAST_MEMORY / 1e9:g} GB. Raise the limit (`ulimit -v`)."
                )
            if reading and reading.given:
                sources = reading.sources(opened.settings.sources(), opened.folder)
                options["columns"] = {kind: source.columns for kind, source in sources.items()}
            with prefect_session(_load):
                flow = getattr(import_module("trueband.flows.recalibration"), name)
                summary: Summary = flow(str(opened.folder), time and time.isoformat(), **options)
    except PartlyRefusedError as error:
        summary = error.summary
    return summary


def _reply(summary: Summary, unhealthy: bool = False) -> Reply:
    refused = any(stream["refused"] for stream in summary["streams"])
    return Reply(describe(summary), summary, RefusedError.exit_code if refused or unhealthy else 0)

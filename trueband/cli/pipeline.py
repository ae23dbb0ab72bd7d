"""`trueband run`, `monitor` and `schedule`."""

import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import click

from trueband.cli.command import Reply, command
from trueband.cli.progress import progress
from trueband.cli.reading import Reading, column_option
from trueband.errors import PartlyRefusedError, RefusedError
from trueband.runtime.startup import loading
from trueband.settings.moment import moment, now
from trueband.steps.describe import describe

OLD = timedelta(days=7)
_log = logging.getLogger(__name__)


@cache
def _load() -> None:
    with loading():
        import_module("trueband.flows.recalibration")
        import_module("trueband.validation.checks").warm()


@contextmanager
def flows() -> Iterator[ModuleType]:
    """The flows, connected to Prefect. The slow imports overlap with its server's start."""
    from trueband.runtime.session import prefect_session

    with progress("Starting Prefect"), prefect_session(_load):
        yield import_module("trueband.flows.recalibration")


def _call(
    name: str, project: Path, as_of: str | None, column: tuple[str, ...], accept_loss: bool
) -> dict[str, Any]:
    from trueband.settings.project import ProjectFolder

    moment(as_of, "--as-of")  # a slip is refused before anything starts
    opened, columns = ProjectFolder.open(project), None
    if column:
        sources = Reading(column).sources(opened.settings.sources(), opened.folder)
        columns = {kind: source.columns for kind, source in sources.items()}
    with flows() as module:
        try:
            summary: dict[str, Any] = getattr(module, name)(
                str(opened.folder), as_of, columns=columns, accept_loss=accept_loss
            )
        except PartlyRefusedError as error:
            summary = error.summary
    return summary


_loss_option = click.option(
    "--accept-loss", is_flag=True, help="Confirm that rows which the sources lost are meant to go."
)


def _reply(summary: dict[str, Any], unhealthy: bool = False) -> Reply:
    refused = any(stream["refused"] for stream in summary["streams"])
    return Reply(describe(summary), summary, RefusedError.exit_code if refused or unhealthy else 0)


@command
@click.option("--as-of", metavar="DATE", help="What counts as known (default: the last date).")
@column_option
@_loss_option
def run(project: Path, as_of: str | None, column: tuple[str, ...], accept_loss: bool) -> Reply:
    """Refit on the rolling window, check on held-out data, and publish."""
    summary = _call("run", project, as_of, column, accept_loss)
    if as_of is None and now() - datetime.fromisoformat(summary["as_of"]) > OLD:
        summary["warnings"].append(
            f"The data ends on {summary['as_of'][:10]}, so these bands are old and will be served "
            "as stale."
        )
    return _reply(summary)


@command
@click.option("--as-of", metavar="DATE", help="What counts as known (default: the clock).")
@column_option
@_loss_option
def monitor(project: Path, as_of: str | None, column: tuple[str, ...], accept_loss: bool) -> Reply:
    """The daily step: score new outcomes, refit if that is due, and publish."""
    summary = _call("monitor", project, as_of, column, accept_loss)
    return _reply(summary, unhealthy=summary["state"] == "stale")


@command
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="For the local server's UI.")
@click.option("--work-pool", metavar="NAME", help="Deploy to this work pool, and exit.")
@click.option(
    "--poll", type=click.FloatRange(0.1), default=10, help="Seconds between looks for runs."
)
def schedule(project: Path, port: int, work_pool: str | None, poll: float) -> Reply:
    """Serve the daily monitor, the quarterly check and the rerun on drift."""
    from trueband.runtime.session import prefect_session
    from trueband.settings.project import ProjectFolder

    opened = ProjectFolder.open(project)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), prefect_session(port=port) as address:
        from trueband.flows import deployments

        _log.info("Prefect is at %s", address.rpartition("@")[2].removesuffix("/api"))
        if work_pool:
            names = deployments.deploy(opened, work_pool)
            return Reply(f"Deployed {', '.join(names)} to {work_pool}.", {"deployments": names})
        deployments.serve(opened, poll)
    return Reply("Stopped.", {"stopped": True})

"""`trueband run`, `monitor` and `schedule`."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import FrameType

import click

from trueband.cli.command import Reply, command
from trueband.cli.progress import progress
from trueband.cli.reading import Reading, column_option


@contextmanager
def _stoppable() -> Iterator[None]:
    """Let SIGTERM unwind the block as Ctrl-C does, and exit with the shell's code for each."""
    received = [int(signal.SIGINT)]

    def stop(number: int, frame: FrameType | None) -> None:
        received.append(number)
        raise KeyboardInterrupt

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, stop))
        try:
            yield
        except KeyboardInterrupt:
            click.echo("Stopped before the end. `trueband status` shows what is live.", err=True)
            sys.exit(128 + received[-1])


def _call(
    name: str, project: Path, as_of: str | None, column: tuple[str, ...], accept_loss: bool
) -> Reply:
    from trueband.runtime.session import head_start

    with _stoppable(), progress("Starting Prefect"), head_start():
        from trueband.operations import running

        operation = running.run if name == "run" else running.monitor
        return operation(project, as_of, reading=Reading(column), accept_loss=accept_loss)


_loss_option = click.option(
    "--accept-loss", is_flag=True, help="Confirm that rows which the sources lost are meant to go."
)


@command
@click.option("--as-of", metavar="DATE", help="What counts as known (default: the last date).")
@column_option
@_loss_option
def run(project: Path, as_of: str | None, column: tuple[str, ...], accept_loss: bool) -> Reply:
    """Refit on the rolling window, check on held-out data, and publish."""
    return _call("run", project, as_of, column, accept_loss)


@command
@click.option("--as-of", metavar="DATE", help="What counts as known (default: the clock).")
@column_option
@_loss_option
def monitor(project: Path, as_of: str | None, column: tuple[str, ...], accept_loss: bool) -> Reply:
    """The daily step: score new outcomes, refit if that is due, and publish."""
    return _call("monitor", project, as_of, column, accept_loss)


@command
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="For the local server's UI.")
@click.option("--work-pool", metavar="NAME", help="Deploy to this work pool, and exit.")
@click.option(
    "--poll", type=click.FloatRange(0.1), default=10, help="Seconds between looks for runs."
)
def schedule(project: Path, port: int, work_pool: str | None, poll: float) -> Reply:
    """Serve the daily monitor, the quarterly check and the rerun on drift."""
    with _stoppable():
        from trueband.operations import running

        return running.schedule(project, port=port, work_pool=work_pool, poll=poll)

"""A connection to Prefect for the command line: the user's server, or else one of our own."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from trueband.errors import StoreError

# Prefect reads these at import. Its logs still reach the server.
QUIET = {
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL",
}
# Recording each task's states one by one would cost our own server as much as the run itself.
IN_BATCHES = {
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "200",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "2",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_BATCH_SIZE": "200",
}
STOP_SECONDS = 20


@contextmanager
def prefect_session(
    prepare: Callable[[], object] = lambda: None, *, port: int | None = None
) -> Iterator[str]:
    """Yields the API's address. `prepare` runs while a server starts.

    With a `port` (0 for any), a server of our own also runs schedules, automations and the UI.
    """
    if port is None:
        for name, value in QUIET.items():
            os.environ.setdefault(name, value)
    from prefect.settings import PREFECT_API_URL, temporary_settings

    with ExitStack() as stack:
        address: str | None = PREFECT_API_URL.value()
        if address:
            _require_reachable(address)
            prepare()
        else:
            address = stack.enter_context(_own_server(prepare, port))
            stack.enter_context(temporary_settings({PREFECT_API_URL: address}))
        stack.callback(drain)
        try:
            yield address
        except Exception:
            _require_reachable(address)  # Prefect's own errors for a lost server are many and long
            raise


@contextmanager
def _own_server(prepare: Callable[[], object], port: int | None) -> Iterator[str]:
    mode = "embedded" if port is None else "scheduling"
    command = [sys.executable, "-m", "trueband.runtime.local_server", str(port or 0), mode]
    with tempfile.TemporaryFile() as errors:
        child = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            env=IN_BATCHES | dict(os.environ) | {"PREFECT_UI_API_URL": "/api"},
            start_new_session=True,  # Ctrl-C is for us: the server must still take the last records
        )
        assert child.stdin and child.stdout
        try:
            prepare()
            ready = next((line for line in child.stdout if line.strip().isdigit()), None)
            if ready is None:
                errors.seek(0)
                cause = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
                raise StoreError(f"The local Prefect server did not start: {cause}")
            yield f"http://127.0.0.1:{int(ready)}/api"
        finally:
            child.stdin.close()
            try:
                child.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                child.kill()


def _require_reachable(address: str) -> None:
    from prefect.client.orchestration import get_client

    with get_client(sync_client=True) as client:
        fault = client.api_healthcheck()
    if fault:
        raise StoreError(
            f"The Prefect server at {address.rpartition('@')[2]} does not answer ({fault}). The "
            "live version keeps serving. Start it, or unset PREFECT_API_URL to use a local one."
        ) from None


def drain() -> None:
    """Send the logs and task records that are still queued, while the server is there."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    for worker in (APILogWorker, EventsWorker):
        worker.drain_all(timeout=STOP_SECONDS)

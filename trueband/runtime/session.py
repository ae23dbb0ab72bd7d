"""A connection to Prefect: the user's server, or else one of our own that a process starts once."""

import atexit
import logging
import os
import socket
import subprocess
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from importlib import import_module
from typing import IO
from urllib.parse import urlsplit

from trueband.errors import StoreError, TruebandError
from trueband.runtime.environment import no_proxy_for_loopback, variables
from trueband.runtime.startup import loading

# For Dask workers, which read these at import. Their logs still reach the server.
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
# A run uses no blocks, and looking for them imports every Prefect integration that is installed.
NO_BLOCKS = {
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
}
STOP_SECONDS = 20


@contextmanager
def prefect_session(
    prepare: Callable[[], object] = lambda: None, *, port: int | None = None
) -> Iterator[str | None]:
    """Connect the block's flows to Prefect, and yield the API's address.

    Inside a flow or task of the caller's own, Prefect is left as the caller has set it up.

    Args:
        prepare: Slow work to do while a server starts.
        port: With one (0 for any), a server of our own also runs schedules, automations and the
            UI, and stops with the block.
    """
    with head_start() if port is None else nullcontext(), _session(prepare, port) as address:
        yield address


@contextmanager
def _session(prepare: Callable[[], object], port: int | None) -> Iterator[str | None]:
    _import_prefect()
    import httpx
    from prefect.context import FlowRunContext, TaskRunContext
    from prefect.settings import PREFECT_API_URL, temporary_settings

    address: str | None = PREFECT_API_URL.value()
    if FlowRunContext.get() or TaskRunContext.get():
        yield address
        return
    with ExitStack() as stack:
        stack.enter_context(no_proxy_for_loopback())
        if port is None:
            stack.enter_context(_quiet())
        if own := not address:
            if port is None:
                address = _SHARED.address(prepare)
            else:
                address = stack.enter_context(_own_server(prepare, port))
            stack.enter_context(temporary_settings({PREFECT_API_URL: address}))
        _require_usable(own)
        prepare()
        stack.callback(drain)
        try:
            yield address
        except Exception as error:
            if not isinstance(error, TruebandError):
                _require_usable(own)  # Prefect's own errors for a lost server are many and long
            if isinstance(error, httpx.HTTPError):
                code = getattr(getattr(error, "response", None), "status_code", None)
                raise StoreError(
                    f"{_named(own)} failed a request ({code or type(error).__name__}). It may be "
                    "overloaded: try again, or see its log."
                ) from None
            raise


def has_a_server() -> bool:
    """Whether the user has given Prefect the address of a server."""
    _import_prefect()
    from prefect.settings import PREFECT_API_URL

    return bool(PREFECT_API_URL.value())


def _import_prefect() -> None:
    """Prefect reads its settings and profiles on import, and may fail on them."""
    if "prefect.main" in sys.modules:
        return
    try:
        with warnings.catch_warnings(), loading():
            warnings.filterwarnings("ignore", "Failed to create the Prefect home")
            import_module("prefect.main")
    except (ValueError, OSError) as error:
        raise StoreError(
            f"Prefect cannot read its settings: {' '.join(str(error).split())[:300]} Check the "
            "PREFECT_ variables, and profiles.toml in PREFECT_HOME (by default ~/.prefect)."
        ) from None


@contextmanager
def _quiet() -> Iterator[None]:
    """Keep Prefect's account of every task off the console, unless the user has set its level."""
    from prefect.logging.handlers import PrefectConsoleHandler

    def others(record: logging.LogRecord) -> bool:
        return not record.name.startswith("prefect")

    consoles = [it for it in logging.root.handlers if isinstance(it, PrefectConsoleHandler)]
    handlers = [*consoles, *logging.getLogger("prefect._internal").handlers]
    with ExitStack() as stack:
        if not QUIET.keys() & os.environ.keys():
            stack.enter_context(variables(QUIET))
            for handler in handlers:
                handler.addFilter(others)
                stack.callback(handler.removeFilter, others)
        yield


class _SharedServer:
    """The server for all runs of this process. Starting one takes longer than most runs do."""

    def __init__(self) -> None:
        self._address = ""
        self._running, self._starting = ExitStack(), threading.Lock()
        atexit.register(self._running.close)

    def address(self, prepare: Callable[[], object]) -> str:
        with self._starting:
            if not (self._address and listens(self._address)):
                self._running.close()
                self._address = self._running.enter_context(_own_server(prepare, None))
        return self._address


_SHARED = _SharedServer()


def listens(address: str) -> bool:
    """Whether a server of our own is still there."""
    with suppress(OSError), socket.create_connection(("127.0.0.1", urlsplit(address).port), 10):
        return True
    return False


_Child = tuple["subprocess.Popen[bytes]", IO[bytes]]  # a server's process, and its errors
_EARLY: list[_Child] = []


@contextmanager
def head_start() -> Iterator[None]:
    """Start a server before Prefect is imported, which takes seconds, if one may be needed.

    Only Prefect can say whether a profile names a server. If one does, the child exits by itself.
    """
    if not (_EARLY or "prefect" in sys.modules or os.environ.get("PREFECT_API_URL")):
        _EARLY.append(_launch(0, "early"))
    try:
        yield
    finally:
        while _EARLY:
            child, errors = _EARLY.pop()
            with child, errors:
                child.kill()


def _launch(port: int, mode: str) -> _Child:
    errors = tempfile.TemporaryFile()  # noqa: SIM115
    defaults = IN_BATCHES if mode == "scheduling" else IN_BATCHES | NO_BLOCKS
    child = subprocess.Popen(
        [sys.executable, "-m", "trueband.runtime.local_server", str(port), mode],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=errors,
        env=defaults | dict(os.environ) | {"PREFECT_UI_API_URL": "/api"},
        start_new_session=True,  # Ctrl-C is for us: the server must still take the last records
    )
    return child, errors


@contextmanager
def _own_server(prepare: Callable[[], object], port: int | None) -> Iterator[str]:
    _require_home()
    mode = "embedded" if port is None else "scheduling"
    child, errors = _EARLY.pop() if _EARLY else _launch(port or 0, mode)
    assert child.stdin and child.stdout
    with errors:
        try:
            prepare()
            ready = next((line for line in child.stdout if line.strip().isdigit()), None)
            if ready is None:
                errors.seek(0)
                raise _did_not_start(errors.read().decode(errors="replace"))
            yield f"http://127.0.0.1:{int(ready)}/api"
        finally:
            child.stdin.close()
            child.stdout.close()
            try:
                child.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                child.kill()


def _require_home() -> None:
    from prefect.settings import get_current_settings

    home = get_current_settings().home
    try:
        home.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=home).close()
    except OSError as error:
        raise StoreError(
            f"Prefect keeps its record of runs in {home}, which cannot be written "
            f"({error.strerror}). Set PREFECT_HOME to a folder that can."
        ) from None


def _did_not_start(output: str) -> StoreError:
    lines = [line.strip(" |") for line in output.splitlines()]
    cause = next((it for it in reversed(lines) if "Error: " in it), "it gave no reason")
    advice = "Choose another --port." if "already in use" in cause else _mend_database()
    return StoreError(f"The local Prefect server did not start ({cause}). {advice}")


def _mend_database() -> str:
    from prefect.settings import get_current_settings

    return (
        f"If {get_current_settings().home / 'prefect.db'} is damaged, move it aside or set "
        "PREFECT_HOME to another folder. trueband needs nothing that is in it."
    )


def _require_usable(own: bool) -> None:
    """Raise an error that says what to do, unless the server lets us in and can read its data."""
    from prefect.client.orchestration import get_client

    try:
        with get_client(sync_client=True) as client:
            client.read_flows(limit=1)
        return
    except Exception as error:
        code = getattr(getattr(error, "response", None), "status_code", None)
        fault = f"answers with status {code}" if code else f"does not answer ({error})"
    if code in (401, 403):
        advice = "Set PREFECT_API_AUTH_STRING to its user:password, or PREFECT_API_KEY for Cloud."
    elif own:
        advice = _mend_database() if code else "Running the command again starts a new one."
    else:
        advice = f"Start it, or {_how_to_forget_the_address()} to use a local one."
    raise StoreError(f"{_named(own)} {fault}. {advice}") from None


def _named(own: bool) -> str:
    from prefect.settings import PREFECT_API_URL

    address = str(PREFECT_API_URL.value()).rpartition("@")[2]
    return "The local Prefect server" if own else f"The Prefect server at {address}"


def _how_to_forget_the_address() -> str:
    from prefect.context import get_settings_context
    from prefect.settings import PREFECT_API_URL

    profile = get_settings_context().profile
    ways = ["unset PREFECT_API_URL"] if os.environ.get("PREFECT_API_URL") else []
    if profile.settings.get(PREFECT_API_URL):
        ways.append(
            f"take it out of the Prefect profile `{profile.name}` "
            "(`prefect config unset PREFECT_API_URL`)"
        )
    return " and ".join(ways) or "take its address out of .env, prefect.toml or pyproject.toml"


def drain() -> None:
    """Send the logs and task records that are still queued, while the server is there."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    # On a thread with an event loop, as a notebook's has, the call would not wait.
    with ThreadPoolExecutor() as elsewhere:
        for worker in (APILogWorker, EventsWorker):
            elsewhere.submit(worker.drain_all, timeout=STOP_SECONDS).result()

"""Runs independent pieces of work here, or across a Dask cluster through Prefect."""

import socket
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib.util import find_spec
from typing import Any, TypeVar
from urllib.parse import urlsplit

from trueband.errors import InputError, TruebandError
from trueband.runtime.environment import LOOPBACK
from trueband.runtime.session import prefect_session

Item = TypeVar("Item")
Result = TypeVar("Result")
CONNECT_SECONDS = 10


class Sealed:
    """Prefect and Dask both search and rebuild containers, but leave a plain object alone."""

    def __init__(self, content: Any) -> None:
        self.content = content


def fan_out(
    function: Callable[[Item], Result], items: Iterable[Item], dask: str | None = None
) -> list[Result]:
    """`function` of each item, in order. `dask` is "local" or a scheduler's address."""
    if dask is None:
        return [function(item) for item in items]
    with prefect_session():
        results = _on_dask(function, items, dask)
    for result in results:
        if isinstance(result, TruebandError):
            raise result
    return results


def dask_runner(dask: str) -> Any:
    """Make Prefect's task runner for a cluster: "local", or a scheduler's address."""
    if find_spec("prefect_dask") is None:
        raise InputError('`dask` needs the dask extra: pip install ".[dask]".')
    from prefect_dask.task_runners import DaskTaskRunner

    if dask != "local":
        _require_reach(dask)
        return DaskTaskRunner(address=dask)
    local = {"processes": True, "host": "127.0.0.1", "dashboard_address": None}
    return DaskTaskRunner(cluster_kwargs=local | {"threads_per_worker": 1})


def _require_reach(scheduler: str) -> None:
    """Refuse a cluster that cannot report its tasks to a Prefect server on our loopback."""
    from distributed import Client
    from prefect.settings import PREFECT_API_URL

    api = urlsplit(PREFECT_API_URL.value() or "")
    if api.hostname not in LOOPBACK:
        return
    reached = _is_this_machine(urlsplit(f"//{scheduler.rpartition('://')[2]}").hostname or "")
    if reached:  # its workers may still be elsewhere

        def connects(address: tuple[str | None, int] = (api.hostname, api.port or 80)) -> bool:
            with suppress(OSError), socket.create_connection(address, timeout=10):
                return True
            return False

        connect: Any = Client  # it has no types
        try:
            with connect(scheduler, timeout=CONNECT_SECONDS, set_as_default=False) as client:
                reached = all(client.run(connects).values())
        except (OSError, ValueError):
            raise InputError(
                f"`dask` is {scheduler!r}, and no Dask scheduler answers there. Start it, or set "
                '`dask = "local"`.'
            ) from None
    if not reached:
        raise InputError(
            f"The Dask cluster at {scheduler} is not on this machine, so its workers cannot reach "
            "the Prefect server on this machine's loopback. Set PREFECT_API_URL to a server that "
            'they can reach (`prefect server start --host ...`), or set `dask = "local"`.'
        )


def _is_this_machine(host: str) -> bool:
    """Only a machine's own addresses can be bound, and trying sends nothing."""
    with suppress(OSError), socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as it:
        it.bind((host, 0))
        return True
    return False


def _on_dask(function: Callable[[Any], Any], items: Iterable[Any], dask: str) -> list[Any]:
    from prefect import flow, task
    from prefect.cache_policies import NO_CACHE

    @task(name="piece", cache_policy=NO_CACHE, persist_result=False, retries=1)
    def piece(item: Sealed) -> Sealed:
        try:
            return Sealed(function(item.content))
        except TruebandError as error:  # a retry would only repeat it
            return Sealed(error)

    # The items stay in this closure: as flow parameters they would be sent to the server.
    @flow(name="trueband-fan-out", task_runner=dask_runner(dask), persist_result=False)
    def spread() -> None:
        futures = [piece.submit(Sealed(item)) for item in items]
        results.extend(future.result().content for future in futures)

    results: list[Any] = []
    spread()
    return results

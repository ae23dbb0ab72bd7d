"""Runs independent pieces of work here, or across a Dask cluster through Prefect."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from trueband import telemetry
from trueband.errors import InputError, TruebandError

Item = TypeVar("Item")
Result = TypeVar("Result")


def fan_out(
    function: Callable[[Item], Result], items: Iterable[Item], dask: str | None = None
) -> list[Result]:
    """`function` of each item, in order. `dask` is "local" or a scheduler's address."""
    if dask is None:
        return [function(item) for item in items]
    telemetry.switch_off()
    try:
        from prefect_dask import DaskTaskRunner
    except ModuleNotFoundError:
        raise InputError('`dask` needs the dask extra: pip install ".[dask]".') from None
    from prefect import flow, task
    from prefect.cache_policies import NO_CACHE
    from prefect.utilities.annotations import quote

    @task(name="piece", cache_policy=NO_CACHE, persist_result=False, retries=1)
    def piece(item: Any) -> Any:
        try:
            return quote(function(item))
        except TruebandError as error:  # a retry would only repeat it
            return quote(error)

    local = {
        "processes": True,
        "host": "127.0.0.1",
        "dashboard_address": None,
        "threads_per_worker": 1,
    }
    runner: Any = (
        DaskTaskRunner(cluster_kwargs=local) if dask == "local" else DaskTaskRunner(address=dask)
    )

    # The items stay in this closure: as flow parameters they would be sent to the server.
    @flow(name="trueband-fan-out", task_runner=runner, persist_result=False)
    def spread() -> None:
        futures = [piece.submit(quote(item)) for item in items]
        results.extend(future.result().unquote() for future in futures)

    results: list[Any] = []
    spread()
    for result in results:
        if isinstance(result, TruebandError):
            raise result
    return results

"""How trueband's Prefect tasks are made."""

import functools
import logging
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.utilities.annotations import opaque

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
PROGRESS = logging.getLogger("trueband.progress")


def step(
    doing: str, retries: int = 0
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """A task that is never cached, and whose large arguments Prefect does not search through.

    Only a passing fault is retried, such as a file that is being replaced. `doing` is shown on a
    terminal while the task runs.
    """

    def decorate(body: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        made: Any = task(
            name=body.__name__.replace("_", "-"),
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=retries,
            retry_delay_seconds=2,
            retry_condition_fn=_is_passing,
        )(body)

        @functools.wraps(body)
        def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            PROGRESS.debug(doing)
            result: Result = made(*map(opaque, args), **kwargs)
            return result

        return call

    return decorate


def _is_passing(task: Any, task_run: Any, state: Any) -> bool:
    return isinstance(state.data, OSError)

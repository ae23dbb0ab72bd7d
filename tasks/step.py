"""How trueband's Prefect tasks are made, and how their logs reach Prefect."""

import functools
import inspect
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, ParamSpec, TypeVar

from prefect import get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext, TaskRunContext
from prefect.logging.handlers import APILogHandler
from prefect.utilities.annotations import opaque

from trueband.runtime.parallel import Sealed

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
PROGRESS = logging.getLogger("trueband.progress")


class Step(Generic[Arguments, Result]):
    """A step as a Prefect task that is never cached, and that logs its result in a sentence.

    Only a passing fault is retried, such as a file that is being replaced.

    Args:
        doing: What a terminal shows while the task runs.
    """

    def __init__(self, body: Callable[Arguments, Result], doing: str, retries: int = 0) -> None:
        @functools.wraps(body)
        def logged(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            given: Any = [it.content if isinstance(it, Sealed) else it for it in args]
            result = body(*given, **kwargs)
            if "__str__" in vars(type(result)):
                get_run_logger().info("%s", result)
            return result

        self.name, self.doing = body.__name__.replace("_", "-"), doing
        self._signature = inspect.signature(body)
        self.task: Any = task(
            name=self.name,
            task_run_name=self.name,
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=retries,
            retry_delay_seconds=2,
            retry_condition_fn=_is_passing,
        )(logged)

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return self._call([], *args, **kwargs)

    def after(self, results: Iterable[object]) -> Callable[Arguments, Result]:
        """Link the task to those that made these results, which reach it inside an argument."""
        return functools.partial(self._call, list(results))

    def _call(self, upstream: list[object], *args: Any, **kwargs: Any) -> Result:
        PROGRESS.debug(self.doing)
        wait_for = [opaque(result) for result in upstream]
        result: Result = self.task(**self.parameters(*args, **kwargs), wait_for=wait_for)
        return result

    def parameters(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Name the arguments. Prefect links each to the task that made it, and looks no deeper."""
        bound = self._signature.bind(*args, **kwargs).arguments
        return {name: opaque(it) for name, it in bound.items()}


def _is_passing(task: Any, task_run: Any, state: Any) -> bool:
    return isinstance(state.data, OSError)


@contextmanager
def logs_to_prefect() -> Iterator[None]:
    """Send what trueband logs during a run to that run's page in Prefect."""
    handler, logger = APILogHandler(logging.INFO), logging.getLogger("trueband")
    handler.addFilter(lambda _: bool(TaskRunContext.get() or FlowRunContext.get()))
    level = logger.level
    logger.setLevel(min(logger.getEffectiveLevel(), logging.INFO))
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)

"""Runs a step for each model, as a task of its own, so that one refusal stops no other model."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar

from prefect.utilities.engine import collect_task_run_inputs_sync

from trueband.errors import TruebandError
from trueband.runtime.parallel import Sealed, dask_runner
from trueband.tasks.step import PROGRESS, Step

Result = TypeVar("Result")


class EachModel:
    """The models that are still in a run, and why the others were refused."""

    def __init__(self, names: Iterable[str], runner: Any) -> None:
        self._names, self._runner = list(names), runner
        self.refusals: dict[str, TruebandError] = {}

    def run(
        self,
        step: Step[..., Result],
        arguments: Callable[[str], tuple[object, ...]],
        *,
        anywhere: bool = False,
    ) -> dict[str, Result]:
        """Run a task named like `fit demand-v2` for each model, and return the results by name.

        A refusal fails that task and takes its model out. With `anywhere`, the step touches no
        file, and may run on a Dask worker.
        """
        PROGRESS.debug(step.doing)
        pending = {}
        for name in (name for name in self._names if name not in self.refusals):
            # Prefect fills in braces, and a model's name is the user's text.
            title = f"{step.name} {name}".replace("{", "{{").replace("}", "}}")
            task = step.task.with_options(task_run_name=title)
            parameters = step.parameters(*arguments(name))
            if anywhere and self._runner:
                pending[name] = self._submit(task, parameters)
            else:
                pending[name] = task(**parameters, return_state=True)
        results = {}
        for name, outcome in pending.items():
            try:
                results[name] = outcome.result()
            except TruebandError as error:
                self.refusals[name] = error
        return results

    def _submit(self, task: Any, parameters: dict[str, Any]) -> Any:
        """Send a task to the cluster, with its edges given apart since its arguments are sealed."""
        edges = {name: collect_task_run_inputs_sync(it) for name, it in parameters.items()}
        sealed = {name: Sealed(it.unwrap()) for name, it in parameters.items()}
        return self._runner.submit(task, sealed, dependencies=edges)


@contextmanager
def each_model(names: Iterable[str], dask: str | None) -> Iterator[EachModel]:
    """Begin with these models. Several are spread over the `dask` cluster, if one is set."""
    names = list(names)
    with dask_runner(dask) if dask and len(names) > 1 else nullcontext() as runner:
        yield EachModel(names, runner)

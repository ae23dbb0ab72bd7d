"""Tasks that make a candidate, judge it and publish it."""

from trueband.errors import TruebandError
from trueband.pipeline import gate as gating
from trueband.pipeline import publish as publishing
from trueband.pipeline.calibrate import calibrate, has_work
from trueband.pipeline.cycle import Cycle
from trueband.pipeline.record import record
from trueband.registry.versions import Publication
from trueband.runtime.parallel import fan_out
from trueband.tasks.step import step


@step("Fitting, and checking on held-out folds")
def split_fit_evaluate(cycle: Cycle) -> None:
    due = [(run, run.job) for run in cycle.runs if run.job and has_work(run.job)]
    pieces = [(job, publishing.kept_versions(cycle, run, job), run.live) for run, job in due]
    dask = cycle.project.settings.dask if len(pieces) > 1 else None
    results = fan_out(lambda piece: calibrate(*piece), pieces, dask)
    for (run, _), result in zip(due, results, strict=True):
        if isinstance(result, TruebandError):
            run.refuse(result)
        else:
            run.calibrated = result


@step("Gating")
def gate(cycle: Cycle) -> None:
    gating.gate(cycle)


@step("Storing the checkpoint")
def checkpoint(cycle: Cycle) -> None:
    record(cycle)


@step("Publishing", retries=2)
def publish(cycle: Cycle) -> Publication:
    return publishing.publish(cycle)

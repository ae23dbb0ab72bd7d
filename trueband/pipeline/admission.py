"""Validates a staged batch, accepts what passes, and prepares each stream's job."""

import numpy as np
import pandas as pd

from trueband.errors import RefusedError, TruebandError
from trueband.pipeline.cycle import Cycle, StreamRun
from trueband.pipeline.job import read_known
from trueband.pipeline.planning import plan_job
from trueband.pipeline.window import EARLIEST
from trueband.policy.document import patience
from trueband.validation.checks import check_forecasts, check_prices
from trueband.validation.finding import Finding
from trueband.warehouse import batches
from trueband.warehouse.checkpoints import Checkpoint
from trueband.warehouse.connection import Connection, connect
from trueband.warehouse.known import known


def refuse_critical(findings: list[Finding]) -> None:
    failed = [it.message for it in findings if not it.passed and it.severity == "critical"]
    if failed:
        raise RefusedError(" ".join(failed))


def admit_prices(cycle: Cycle) -> None:
    project, pulled = cycle.project, cycle.pulled
    since = min(pulled.since.values(), default=EARLIEST)
    with connect(project.warehouse) as connection:
        rows = batches.stored_prices(connection, pulled.batch, since, pulled.as_of)
    oldest = min(pulled.heads.values(), key=lambda head: head.batch, default=None)
    if len(rows):
        cycle.findings = check_prices(
            rows,
            as_of=pd.Timestamp(pulled.as_of),
            gate=project.settings.gate,
            suites=project.suites,
            since=_unchecked_since(rows, rows["time"], oldest),
        )
        refuse_critical(cycle.findings)


def admit_streams(cycle: Cycle) -> None:
    """A stream that fails has its new rows taken back out. The others' stay."""
    with connect(cycle.project.warehouse, write=True) as connection:
        for run in cycle.runs:
            if run.refusal is None:
                try:
                    _admit(connection, cycle, run)
                except TruebandError as error:
                    run.refuse(error)
            if run.refused:
                batches.withdraw(connection, run.stream)
        if any(not run.refused for run in cycle.runs):
            whole = not any(run.refused for run in cycle.runs)
            batches.accept(
                connection, cycle.pulled.batch, cycle.pulled.signature if whole else None
            )
    cycle.refuse_if_all_are()


def _admit(connection: Connection, cycle: Cycle, run: StreamRun) -> None:
    project, pulled, policy = cycle.project, cycle.pulled, cycle.project.settings.policy()
    times = pulled.since[run.stream], pulled.as_of
    found = read_known(connection, run.stream, policy, pulled.batch, *times)
    # With no date asked for, a bad outcome is refused now, though it is too new to be fitted on.
    checked = found if pulled.dated else known(connection, run.stream.horizon, policy.target, None)
    rows = checked.by_time()
    run.findings = check_forecasts(
        rows,
        as_of=pd.Timestamp(pulled.as_of),
        gate=policy.gate,
        suites=project.suites,
        since=_unchecked_since(rows, rows["outcome_time"].fillna(rows["time"]), run.head),
    )
    refuse_critical(run.findings)
    job = run.job = plan_job(connection, cycle, run, found)
    wait = patience(job.history.steps[job.history.arrivals.dates], policy.monitor)
    late = np.datetime64(pulled.as_of) - wait
    due = rows["overdue"][rows["outcome_time"].between(late - wait, late)]
    run.overdue = float(due.mean()) if len(due) else 0.0


def _unchecked_since(
    rows: pd.DataFrame, matured: "pd.Series[pd.Timestamp]", head: Checkpoint | None
) -> pd.Timestamp | None:
    """The time of the first row that has changed, or become known, since the last check."""
    if head is None:
        return None
    fresh = rows["time"][(rows["batch"] > head.batch) | (matured > head.as_of)]
    return pd.Timestamp(fresh.min() if len(fresh) else head.as_of)

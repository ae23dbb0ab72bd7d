"""All that one stream's advance needs, read from the warehouse so that it can run anywhere."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd

from trueband.conformal.design import settle
from trueband.conformal.fitting import Fit, TooFewError
from trueband.conformal.history import Arrivals, History
from trueband.pipeline.state import Memory, decode
from trueband.policy.replay import Trigger
from trueband.settings.policy import Policy
from trueband.warehouse import checkpoints
from trueband.warehouse.checkpoints import Checkpoint, StoredTable
from trueband.warehouse.connection import Connection
from trueband.warehouse.known import Known, Stream, known, select

LATE = 250  # an outcome that arrives more dates late than this is fitted on, but no longer scored
RESTATED = 1e-3  # a smaller relative change is a vendor's rounding


@dataclass(frozen=True, eq=False)
class Resume:
    """Where the stream stood, and the offsets under which its open forecasts were issued."""

    step: int
    memory: Memory
    fit: Fit
    tables: list[StoredTable]
    arrivals: Arrivals


@dataclass(frozen=True, eq=False)
class Job:
    stream: Stream
    policy: Policy
    history: History
    known_at: datetime
    since: datetime
    parent: Checkpoint | None
    resume: Resume | None  # None for a fresh start
    forced: Trigger | None = None

    @property
    def step(self) -> int:
        """The last date to process."""
        return self.history.step_at(np.datetime64(self.known_at))


def read_known(
    connection: Connection,
    stream: Stream,
    policy: Policy,
    batch: int,
    since: datetime,
    at: datetime,
) -> Known:
    select(connection, stream, batch, since)
    found = known(connection, stream.horizon, policy.target, at)
    if not len(found.rows):
        raise TooFewError(f"There are no forecasts by {at:%Y-%m-%d}.")
    return found


def load_job(
    connection: Connection,
    stream: Stream,
    policy: Policy,
    found: Known,
    times: tuple[datetime, datetime],
    parent: Checkpoint | None,
) -> Job:
    """`times` are the start of the history and the moment at which `found` was known."""
    since, known_at = times
    if parent is None:
        return Job(stream, policy, found.history(policy), known_at, since, None, None)
    memory, before = decode(parent.state, Memory), parent.settings()
    history = found.history(policy, memory.symbols, memory.regimes)
    same = (
        (before.recipe, before.step, before.target) == (policy.recipe, policy.step, policy.target)
        and settle(policy.recipe, history) == memory.design
        and list(history.classes) == memory.classes
    )
    resume = _resume(connection, history, parent, memory) if same else None
    return Job(stream, policy, history, known_at, since, parent, resume)


def restatement(connection: Connection, found: Known, head: Checkpoint) -> Trigger | None:
    """A trigger, if values that the stream has already used were changed since."""
    changed = checkpoints.restated(connection, head, RESTATED)
    if not len(changed):
        return None
    used = found.rows.loc[found.rows["outcome_time"] <= head.as_of, ["symbol", "time"]]
    prices = changed[(changed["kind"] == "price") & (changed["time"] <= head.as_of)]
    changed = pd.concat([changed[changed["kind"] == "forecast"].merge(used), prices])
    changed = changed[changed["time"] >= pd.Timestamp(head.published()["refit"]["first_date"])]
    if not len(changed):
        return None
    first = changed.astype({"symbol": str}).sort_values(["time", "symbol"]).iloc[0]
    kinds = " and ".join(f"{kind}s" for kind in sorted(set(changed["kind"])))
    return Trigger(
        "restatement",
        f"The source restated past {kinds}: {len(changed):,} in all "
        f"(first: {first['symbol']} {first['time']:%Y-%m-%d}).",
    )


def _resume(connection: Connection, history: History, head: Checkpoint, memory: Memory) -> Resume:
    fit = decode(checkpoints.last_fit(connection, head), Fit)
    step, never = history.step_at(np.datetime64(head.as_of)), len(history.steps)
    times = np.array(checkpoints.table_times(connection, head), "datetime64[us]")
    oldest = times[max(len(times) - LATE - fit.delay, 0)]
    scored = checkpoints.scored_keys(connection, head, oldest.item())

    # An outcome that came in after its own date had been processed is taken in at the next one.
    first = int(np.searchsorted(history.time, oldest))
    symbol = pd.Index(history.symbols).get_indexer(pd.Index(scored["symbol"]))
    recent = pd.MultiIndex.from_arrays([history.symbol[first:], history.time[first:]])
    done = np.ones(len(history.time), bool)
    done[first:] = recent.isin(pd.MultiIndex.from_arrays([symbol, scored["time"]]))
    matured = history.arrivals.step
    arrival = np.where(done, np.minimum(matured, step), np.maximum(matured, step + 1))

    waiting = history.issued[~done & (matured < never)]
    needed = history.steps[max(min(waiting.min(initial=step), step - fit.delay), 0)]
    since = times[max(np.searchsorted(times, needed, side="right") - 1, 0)]
    tables = checkpoints.tables(connection, head, since.item())
    return Resume(step, memory, fit, tables, Arrivals.at(arrival, never))

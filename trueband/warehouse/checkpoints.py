"""Where each stream stands after each run."""

import json
from dataclasses import dataclass, fields
from datetime import datetime
from functools import cached_property

import numpy as np
import pyarrow as pa

from trueband.artifact.record import StreamRecord
from trueband.conformal.arrays import Times
from trueband.settings.policy import Policy
from trueband.warehouse.connection import Connection, value
from trueband.warehouse.known import Stream


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """A row of the table `checkpoints`; sql/schema says what each column is."""

    checkpoint: int
    model: str
    horizon: str
    parent: int | None
    origin: int
    current: bool
    as_of: datetime
    known_at: datetime
    since: datetime
    batch: int
    forced: str | None
    policy: str
    document: str
    started: datetime
    refits: list[datetime]
    method_version: str | None

    @property
    def stream(self) -> Stream:
        return Stream(self.model, self.horizon)

    @cached_property
    def settings(self) -> Policy:
        return Policy.from_stored(json.loads(self.policy))

    @cached_property
    def record(self) -> StreamRecord:
        """The stream as an artifact holds it."""
        return StreamRecord.from_json(json.loads(self.document))


_COLUMNS = [field.name for field in fields(Checkpoint)]


def _where(connection: Connection, condition: str, *values: object) -> list[Checkpoint]:
    query = f"select {', '.join(_COLUMNS)} from checkpoints where {condition} order by checkpoint"
    rows = connection.execute(query, values).fetchall()
    return [Checkpoint(**dict(zip(_COLUMNS, row, strict=True))) for row in rows]


def heads(connection: Connection) -> dict[Stream, Checkpoint]:
    """Fetch each stream's latest checkpoint."""
    latest = "select max(checkpoint) from checkpoints where current group by model, horizon"
    return {head.stream: head for head in _where(connection, f"checkpoint in ({latest})")}


def read(connection: Connection, number: int | None) -> Checkpoint | None:
    return next(iter(_where(connection, "checkpoint = ?", number)), None)


def siblings(connection: Connection, made: Checkpoint) -> list[Checkpoint]:
    """Fetch the checkpoints that one run made for all the horizons of a model."""
    return _where(connection, "model = ? and batch = ?", made.model, made.batch)


def dates(connection: Connection, model: str, since: datetime) -> Times:
    """List the dates that a run has brought a model to: the very first, and all from a time on."""
    query = """
        with reached as not materialized (select as_of from checkpoints where current and model = ?)
        (from reached order by as_of limit 1) union (from reached where as_of >= ?) order by as_of
    """
    found = connection.execute(query, [model, since]).fetchnumpy()
    return np.asarray(found["as_of"], "datetime64[us]")


def asked_at(connection: Connection, model: str, date: datetime) -> datetime | None:
    """Find the as-of time of the run that started or refitted a model on a date."""
    query = """
        select max(known_at) from checkpoints where model = ? and as_of = ? and forced is not null
    """
    time: datetime | None = value(connection, query, [model, date])
    return time


def earliest_since(connection: Connection, made: list[Checkpoint]) -> datetime:
    """Find where the history began that these streams were started on."""
    query = "select min(since) from checkpoints where checkpoint in ?"
    since: datetime = value(connection, query, [[it.origin for it in made]])
    return since


def next_number(connection: Connection) -> int:
    return int(value(connection, "select coalesce(max(checkpoint), 0) + 1 from checkpoints"))


def write(connection: Connection, made: list[Checkpoint]) -> None:
    columns = {name: [getattr(it, name) for it in made] for name in _COLUMNS}
    connection.register("made", pa.table(columns))
    connection.execute("insert into checkpoints by name from made")

"""Where each stream stands after each run, and the versions that people kept live."""

import json
from dataclasses import astuple, dataclass, fields
from datetime import datetime
from functools import cached_property

import numpy as np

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


def dates(connection: Connection, head: Checkpoint) -> Times:
    """List the dates on which a stream has had a checkpoint since its start."""
    query = "select list(distinct as_of) from checkpoints where current and origin = ?"
    return np.array(value(connection, query, [head.origin]), "datetime64[us]")


def on_dates(connection: Connection, head: Checkpoint, wanted: list[datetime]) -> list[Checkpoint]:
    """Fetch a stream's last checkpoint of each of these dates."""
    last = "select max(checkpoint) from checkpoints where current and origin = ? and as_of in ?"
    condition = f"checkpoint in ({last} group by as_of)"
    return _where(connection, condition, head.origin, wanted) if wanted else []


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


def write(connection: Connection, made: Checkpoint) -> None:
    marks = ", ".join("?" * len(_COLUMNS))
    query = f"insert into checkpoints ({', '.join(_COLUMNS)}) values ({marks})"
    connection.execute(query, astuple(made))


def kept_versions(connection: Connection, model: str) -> list[tuple[datetime, int | None]]:
    """List each time from which a person kept a version live, or None for the policy's own."""
    query = "select since, version from kept_versions where model = ? order by since"
    return connection.execute(query, [model]).fetchall()


def keep_version(connection: Connection, model: str, since: datetime, version: int | None) -> None:
    """Record which version serves a model's forecasts from a time on."""
    connection.execute("delete from kept_versions where model = ? and since >= ?", [model, since])
    before = kept_versions(connection, model)
    if version != (before[-1][1] if before else None):
        connection.execute("insert into kept_versions values (?, ?, ?)", [model, since, version])

"""Where each stream stands, how it got there, and what its bands went on to cover."""

import json
from dataclasses import astuple, dataclass, fields
from datetime import datetime
from typing import Any

import pandas as pd

from trueband.settings.policy import Policy
from trueband.warehouse.connection import Connection, frame, set_variables, sql, value
from trueband.warehouse.known import Stream


@dataclass(frozen=True)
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
    state: bytes
    fit: bytes | None

    @property
    def stream(self) -> Stream:
        return Stream(self.model, self.horizon)

    def settings(self) -> Policy:
        return Policy.parse(json.loads(self.policy), "the warehouse")

    def published(self) -> dict[str, Any]:
        document: dict[str, Any] = json.loads(self.document)
        return document


@dataclass(frozen=True)
class StoredTable:
    as_of: datetime
    served_version: int | None
    offsets: bytes


def heads(connection: Connection) -> dict[Stream, Checkpoint]:
    """Each stream's latest checkpoint."""
    latest = "select max(checkpoint) from checkpoints where current group by model, horizon"
    found = [read(connection, number) for (number,) in connection.execute(latest).fetchall()]
    return {head.stream: head for head in found if head}


def read(connection: Connection, number: int | None) -> Checkpoint | None:
    row = connection.execute("from checkpoints where checkpoint = ?", [number]).fetchone()
    return Checkpoint(*row) if row else None


def next_number(connection: Connection) -> int:
    return int(value(connection, "select coalesce(max(checkpoint), 0) + 1 from checkpoints"))


def last_fit(connection: Connection, head: Checkpoint) -> bytes:
    query = "select max(checkpoint) from checkpoints where origin = ? and checkpoint <= ?"
    number = value(
        connection, f"{query} and fit is not null and current", [head.origin, head.checkpoint]
    )
    return bytes(value(connection, "select fit from checkpoints where checkpoint = ?", [number]))


def table_times(connection: Connection, head: Checkpoint) -> list[datetime]:
    query = (
        "select distinct as_of from offset_tables where origin = ? and checkpoint <= ? order by 1"
    )
    return [
        time for (time,) in connection.execute(query, [head.origin, head.checkpoint]).fetchall()
    ]


def tables(connection: Connection, head: Checkpoint, since: datetime) -> list[StoredTable]:
    """Oldest first. Of two for one date, the later checkpoint's replaced the other."""
    query = """
        select distinct on (as_of) as_of, served_version, offsets from offset_tables
        where origin = ? and checkpoint <= ? and as_of >= ? order by as_of, checkpoint desc
    """
    rows = connection.execute(query, [head.origin, head.checkpoint, since]).fetchall()
    return [StoredTable(*row) for row in rows]


def scored_keys(connection: Connection, head: Checkpoint, since: datetime) -> pd.DataFrame:
    query = """
        select distinct symbol, time from scores where origin = ? and checkpoint <= ? and time >= ?
    """
    return frame(connection, query, [head.origin, head.checkpoint, since])


def restated(connection: Connection, head: Checkpoint, noise: float) -> pd.DataFrame:
    """What has changed since `head` saw it, for the stream that the views point at."""
    return frame(connection, sql("restatements"), {"after": head.batch, "noise": noise})


def write(
    connection: Connection,
    made: Checkpoint,
    offsets: list[StoredTable],
    scores: pd.DataFrame,
    window: int,
) -> None:
    marks = ", ".join("?" * len(fields(made)))
    connection.execute(f"insert into checkpoints values ({marks})", astuple(made))
    keys = {"checkpoint": made.checkpoint, "origin": made.origin}
    for name, rows in (
        ("offset_tables", pd.DataFrame(offsets).astype({"served_version": "Int32"})),
        ("scores", scores.assign(model=made.model, horizon=made.horizon)),
    ):
        if len(rows):
            connection.register("fresh", rows.assign(**keys))
            connection.execute(f"insert into {name} by name from fresh")
    if scores["live"].any():
        earlier = """
            select min(as_of) from (
                select distinct as_of from rolling_coverage where model = ? and horizon = ?
                order by as_of desc limit ?
            )
        """
        since = value(connection, earlier, [made.model, made.horizon, window]) or datetime.min
        connection.execute(sql("roll_coverage"), keys | {"since": since, "dates": window})


def supersede(connection: Connection, head: Checkpoint, parent: Checkpoint) -> None:
    """Take back what `head` scored. Its own row stays, so its version can still be rebuilt."""
    set_variables(
        connection, **head.stream._asdict(), checkpoint=head.checkpoint, since=parent.as_of
    )
    connection.execute(sql("supersede"))


def mark_served(connection: Connection, head: Checkpoint, version: int) -> None:
    """Record that `version` stayed live in place of this checkpoint's last offsets."""
    query = "update offset_tables set served_version = ? where checkpoint = ? and as_of = ?"
    connection.execute(query, [version, head.checkpoint, head.as_of])


def first_served(connection: Connection, made: Checkpoint) -> int | None:
    query = "select served_version from offset_tables where checkpoint = ? order by as_of"
    version: int | None = value(connection, query, [made.checkpoint])
    return version

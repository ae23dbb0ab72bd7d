"""Refits and alerts. An alert waits here until its notification has gone out."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

import pyarrow as pa

from trueband.warehouse.connection import Connection, value
from trueband.warehouse.known import Stream


class Alert(NamedTuple):
    stream: Stream
    as_of: datetime
    cause: str
    detail: str


class Event(NamedTuple):
    """A row of the table `events`."""

    model: str
    horizon: str
    as_of: datetime
    kind: str
    cause: str
    detail: str


def record(connection: Connection, happened: Iterable[Event]) -> None:
    """Store each event, unless its stream already has one of its kind and cause for that date."""
    first: dict[object, Event] = {}
    for event in happened:
        first.setdefault(event[:-1], event)
    if first:
        rows = [it._asdict() | {"place": place} for place, it in enumerate(first.values())]
        connection.register("happened", pa.Table.from_pylist(rows))
        connection.execute(
            """
            insert into events by name
            select * exclude (place), kind <> 'alert' as delivered
            from happened anti join events using (model, horizon, as_of, kind, cause)
            order by place
            """
        )


def has_alert(connection: Connection, stream: Stream, cause: str, since: datetime) -> bool:
    """Whether a stream has had an alert of this cause from a time on."""
    query = """
        from events where model = ? and horizon = ? and kind = 'alert' and cause = ? and as_of >= ?
    """
    return value(connection, query, [*stream, cause, since]) is not None


def undelivered(connection: Connection) -> list[Alert]:
    query = (
        "select model, horizon, as_of, cause, detail from events where not delivered order by as_of"
    )
    return [Alert(Stream(*row[:2]), *row[2:]) for row in connection.execute(query).fetchall()]


def mark_delivered(connection: Connection) -> None:
    connection.execute("update events set delivered = true where not delivered")

"""Refits and alerts. An alert waits here until its notification has gone out."""

from datetime import datetime
from typing import NamedTuple

from trueband.warehouse.connection import Connection, value
from trueband.warehouse.known import Stream


class Alert(NamedTuple):
    stream: Stream
    as_of: datetime
    cause: str
    detail: str


def record(
    connection: Connection, stream: Stream, as_of: datetime, kind: str, cause: str, detail: str
) -> None:
    """Store an event, unless one of its kind and cause is already there for that date."""
    key = [*stream, as_of, kind, cause]
    same = "from events where model = ? and horizon = ? and as_of = ? and kind = ? and cause = ?"
    if not value(connection, f"select count(*) {same}", key):
        connection.execute(
            "insert into events values (?, ?, ?, ?, ?, ?, ?)", [*key, detail, kind != "alert"]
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

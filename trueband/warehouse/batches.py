"""Pulls from the sources. Each is staged as a batch, then accepted or withdrawn."""

from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
import pandas as pd

from trueband.conformal.arrays import Times
from trueband.settings.moment import now
from trueband.warehouse.connection import Connection, frame, set_variables, sql, value
from trueband.warehouse.known import Stream, select
from trueband.warehouse.staging import ACTUALS, FORECASTS, PRICES, Columns, staged


class Revisions(NamedTuple):
    """The table that keeps one kind of source, and the SQL for the parts of a row's key."""

    table: str
    columns: Columns
    stream: str = "''"
    vintage: str = "''"


REVISIONS = {
    "forecasts": Revisions("forecast_revisions", FORECASTS, stream="model || '/' || horizon"),
    "prices": Revisions("price_revisions", PRICES),
    "actuals": Revisions("actual_revisions", ACTUALS, vintage="coalesce(known_at::varchar, '')"),
}


class LastPull(NamedTuple):
    """What the last accepted batch recorded about the sources."""

    signature: str | None
    calendar: str | None


def last_pull(connection: Connection) -> LastPull:
    query = "select signature, calendar from batches where accepted order by batch desc limit 1"
    return LastPull(*next(iter(connection.execute(query).fetchall()), (None, None)))


def stage(connection: Connection, assumed: str | None, calendar: str | None) -> int:
    """Begin a batch, and return its number."""
    batch: int = value(connection, "select coalesce(max(batch), 0) + 1 from batches")
    connection.execute(
        "insert into batches (batch, accepted, pulled_at, assumed, calendar) "
        "values (?, false, ?, ?, ?)",
        [batch, now(), assumed, calendar],
    )
    return batch


def merge(connection: Connection, kind: str, batch: int, rows: pd.DataFrame) -> None:
    """Add the rows that are new or changed to the batch."""
    if len(rows):
        connection.register("staged", staged(rows, REVISIONS[kind].columns))
        set_variables(connection, batch=batch, since=rows["time"].min())
        connection.execute(sql(f"merge_{kind}"))


def compare(
    connection: Connection, kind: str, rows: pd.DataFrame, covered: dict[str, datetime]
) -> bool:
    """Set a source's rows beside the stored ones, and say whether it lacks any of those.

    `covered` says from when each stream was read.
    """
    table, columns, stream, vintage = REVISIONS[kind]
    key = f"{stream} as stream, symbol, time, {vintage} as vintage"
    connection.register("staged", staged(rows, columns))
    spans = {
        "stream": pd.array(list(covered), "str"),
        "since": np.array([*covered.values()], "M8[us]"),
    }
    connection.register("covered", pd.DataFrame(spans))
    connection.execute(
        f"""
        create or replace temporary view pulled as select {key} from staged;
        create or replace temporary view stored as
        select own.* from (
            select rowid as id, batch, {key}, file, line from {table} where replaced_by is null
        ) as own
        join covered on own.stream = covered.stream and own.time >= covered.since
        """
    )
    missing = "select count(*) from stored anti join pulled using (stream, symbol, time, vintage)"
    return bool(value(connection, missing))


def absent(connection: Connection, strays: list[datetime]) -> pd.DataFrame:
    """Find the rows that the source just compared no longer has, as sql/absent.sql lists them.

    `strays` are mistyped times, which say nothing of where the source starts.
    """
    connection.register("strays", pd.DataFrame({"time": np.array(strays, "datetime64[us]")}))
    return frame(connection, sql("absent"))


def stored_counts(connection: Connection, until: datetime) -> dict[str, int]:
    """Count each stream's rows up to a time, among those that were just compared."""
    query = "select stream, count(*) from stored where time <= ? group by stream"
    return dict(connection.execute(query, [until]).fetchall())


def backfilled(connection: Connection, kind: str) -> list[int]:
    """List the `id` of each row that the last pull with any rows added to the past, unforeseen."""
    table, _, stream, _ = REVISIONS[kind]
    query = f"""
        with keyed as (select rowid as id, batch, {stream} as stream, symbol, time from {table}),
        earlier as (from keyed where batch < (select max(batch) from keyed))
        select list(id) from keyed anti join earlier using (stream, symbol, time)
        where time <= (select max(time) from earlier)
    """
    return value(connection, query) or []


def retire(connection: Connection, kind: str, batch: int, rows: pd.DataFrame) -> None:
    """End the rows that `absent` found. They stay in the table, with no next revision."""
    if len(rows):
        connection.register("retired", rows[["id"]])
        table = REVISIONS[kind].table
        connection.execute(
            f"update {table} set replaced_by = ? where rowid in (from retired)", [batch]
        )


def retire_forecasts(connection: Connection, stream: Stream, batch: int, since: datetime) -> None:
    """End a stream's forecasts from a time on."""
    query = """
        update forecast_revisions set replaced_by = ?
        where replaced_by is null and model = ? and horizon = ? and time >= ?
    """
    connection.execute(query, [batch, *stream, since])


def accept(
    connection: Connection, batch: int, signature: str | None, as_of: datetime | None = None
) -> None:
    """Keep a batch.

    Args:
        signature: Promises that the warehouse holds all that the sources then did.
        as_of: The date that the run was given in place of the clock.
    """
    connection.execute(sql("batch_checksums"))
    checksum = value(connection, "select checksum from batch_checksums where batch = ?", [batch])
    query = "update batches set accepted = true, signature = ?, checksum = ?, as_of = ?"
    connection.execute(f"{query} where batch = ?", [signature, checksum, as_of, batch])


def withdraw(connection: Connection, model: str | None = None) -> None:
    """Take back what is staged: all of it, or one model's forecasts."""
    if value(connection, "from batches where not accepted"):
        connection.execute("set variable only_model = ?::varchar", [model])
        connection.execute(sql("withdraw"))


def altered(connection: Connection, last: int) -> list[int]:
    """List the batches up to `last` whose rows no longer match their checksum."""
    connection.execute(sql("batch_checksums"))
    query = """
        select batch from batches left join batch_checksums as found using (batch)
        where batch <= ? and batches.checksum is distinct from found.checksum order by batch
    """
    return [batch for (batch,) in connection.execute(query, [last]).fetchall()]


def forecast_days(connection: Connection, assumed: str, length: timedelta) -> dict[Stream, Times]:
    """List each stream, with the days on which it has forecasts. A day has the given `length`."""
    given = {"assumed": assumed, "length": length}
    found = connection.sql(sql("streams"), params=given).to_arrow_table()
    return {
        Stream(model.as_py(), horizon.as_py()): np.sort(days.values.to_numpy())
        for model, horizon, days in zip(*found.columns, strict=True)
    }


def days(
    connection: Connection, kind: str, since: datetime, length: timedelta = timedelta(days=1)
) -> Times:
    """List the days on which a source has rows. A day has the given `length`."""
    query = f"""
        select distinct time_bucket(?, time, 'epoch'::timestamp) as day from {REVISIONS[kind].table}
        where time >= ? and replaced_by is null order by day
    """
    return np.asarray(connection.execute(query, [length, since]).fetchnumpy()["day"], "M8[us]")


def stored_times(connection: Connection, kind: str) -> pd.DataFrame:
    """Fetch a source's distinct times under the reader's names, and which have an outcome."""
    answered = "case when outcome is not null or label is not null then 1::double end as outcome"
    columns = {
        "forecasts": f"target_time, outcome_time, {answered}",
        "actuals": "known_at, 1 as value",
    }
    query = f"select distinct time, {columns.get(kind, '')} from {REVISIONS[kind].table}"
    return frame(connection, f"{query} where replaced_by is null")


def earliest_change(connection: Connection, model: str, after: int) -> datetime | None:
    """Find the earliest time of a row that was added, changed or retired after a batch."""
    changed = "(batch > $after or replaced_by > $after)"
    query = f"""
        select min(time) from (
            select time from forecast_revisions where model = $model and {changed}
            union all select time from price_revisions where {changed}
            union all select time from actual_revisions where {changed}
        )
    """
    time: datetime | None = value(connection, query, {"model": model, "after": after})
    return time


def restated(connection: Connection, model: str, after: int) -> pd.DataFrame:
    """List the values that were changed or deleted after a batch, as sql/restatements.sql does."""
    # A smaller relative change is a vendor's rounding.
    return frame(connection, sql("restatements"), {"model": model, "after": after, "noise": 1e-3})


def stored_rows(
    connection: Connection, kind: str, since: datetime, until: datetime
) -> pd.DataFrame:
    """Fetch the current prices or actuals of a span of time."""
    query = f"""
        select * exclude (replaced_by) from {REVISIONS[kind].table}
        where replaced_by is null and time between ? and ? order by time, symbol
    """
    return frame(connection, query, [since, until])


def stored_keys(
    connection: Connection, stream: Stream, batch: int, since: datetime
) -> pd.DataFrame:
    """Fetch the symbol and time of each of a stream's forecasts."""
    select(connection, stream.model, [stream.horizon], batch, since)
    return frame(connection, "select symbol, time from forecasts")

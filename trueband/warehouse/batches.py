"""Pulls from the sources. Each is staged as a batch, then accepted or withdrawn."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd

from trueband.conformal.arrays import Times
from trueband.settings.moment import now
from trueband.warehouse.connection import Connection, frame, set_variables, sql, value
from trueband.warehouse.known import Stream, select
from trueband.warehouse.staging import FORECASTS, PRICES, staged


@dataclass(frozen=True, eq=False)
class Extent:
    """The days on which a stream has forecasts, and the last moment that it says anything of."""

    days: Times
    last_time: datetime


def last_signature(connection: Connection) -> str | None:
    signature: str | None = value(connection, "select signature from batches order by batch desc")
    return signature


def stage(connection: Connection, assumed: str | None) -> int:
    """Begin a batch."""
    batch: int = value(connection, "select coalesce(max(batch), 0) + 1 from batches")
    connection.execute("insert into batches values (?, false, ?, null, ?)", [batch, now(), assumed])
    return batch


def merge_forecasts(connection: Connection, batch: int, rows: pd.DataFrame) -> None:
    if len(rows):
        connection.register("staged", staged(rows, FORECASTS))
        set_variables(connection, batch=batch, since=rows["time"].min())
        connection.execute(sql("merge_forecasts"))


def merge_prices(connection: Connection, batch: int, rows: pd.DataFrame) -> None:
    if len(rows):
        connection.register("staged", staged(rows, PRICES))
        set_variables(connection, batch=batch)
        connection.execute(sql("merge_prices"))


def accept(connection: Connection, batch: int, signature: str | None) -> None:
    """`signature` promises that the warehouse holds all that the sources then did."""
    query = "update batches set accepted = true, signature = ? where batch = ?"
    connection.execute(query, [signature, batch])


def withdraw(connection: Connection, only: Stream | None = None) -> None:
    if value(connection, "from batches where not accepted"):
        connection.execute("set variable only_stream = ?::varchar[]", [only and list(only)])
        connection.execute(sql("withdraw"))


def extents(connection: Connection, assumed: str, since: datetime) -> dict[Stream, Extent]:
    found = connection.execute(sql("streams"), {"assumed": assumed, "since": since}).fetchall()
    return {
        Stream(model, horizon): Extent(np.sort(np.array(days, "datetime64[us]")), last_time)
        for model, horizon, days, last_time in found
    }


def price_extent(connection: Connection, since: datetime) -> Extent | None:
    query = "select list(distinct date_trunc('day', time)), max(time) from price_revisions"
    days, last_time = connection.execute(f"{query} where time >= ?", [since]).fetchall()[0]
    return Extent(np.sort(np.array(days, "datetime64[us]")), last_time) if last_time else None


def stored_prices(
    connection: Connection, batch: int, since: datetime, until: datetime
) -> pd.DataFrame:
    select(connection, Stream("", ""), batch, since)
    return frame(connection, "from prices where time <= ? order by time, symbol", [until])


def stored_keys(
    connection: Connection, stream: Stream, batch: int, since: datetime
) -> pd.DataFrame:
    select(connection, stream, batch, since)
    return frame(connection, "select symbol, time from forecasts")

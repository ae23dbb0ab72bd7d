"""The tables `scores` and `rolling_coverage`: each matured forecast with the band that it got."""

from datetime import datetime

import pandas as pd

from trueband.evaluation.rolling import rolling_coverage
from trueband.warehouse.checkpoints import Checkpoint
from trueband.warehouse.connection import Connection, frame


def live_since(connection: Connection, origin: int, since: datetime) -> pd.DataFrame:
    """Fetch the scores of live bands from a date on."""
    query = "from scores where origin = ? and live and scored_at >= ?"
    return frame(connection, query, [origin, since])


def write(connection: Connection, made: Checkpoint, scores: pd.DataFrame, since: datetime) -> None:
    """Replace a stream's scores from a date on, and its rolling coverage with them."""
    stream = {"model": made.model, "horizon": made.horizon}
    connection.execute(
        "delete from scores where origin = ? and scored_at >= ?", [made.origin, since]
    )
    _insert(
        connection,
        "scores",
        scores.assign(checkpoint=made.checkpoint, origin=made.origin, **stream),
    )
    if made.origin == made.checkpoint:
        return
    window = made.settings.monitor.window
    query = """
        select coverage, scored_at, live, regime, outcome, band_lower, band_upper from scores
        where origin = $origin and live and scored_at >= (
            select coalesce(min(scored_at), $since) from (
                select distinct scored_at from scores
                where origin = $origin and live and scored_at < $since
                order by scored_at desc limit $window
            )
        )
    """
    recent = frame(connection, query, {"origin": made.origin, "since": since, "window": window})
    connection.execute(
        "delete from rolling_coverage where model = ? and horizon = ? and as_of >= ? and as_of > ?",
        [*made.stream, since, made.started],
    )
    if len(recent):
        rolled = rolling_coverage(recent, window)
        _insert(connection, "rolling_coverage", rolled[rolled["as_of"] >= since].assign(**stream))


def _insert(connection: Connection, table: str, rows: pd.DataFrame) -> None:
    if len(rows):
        connection.register("fresh", rows)
        connection.execute(f"insert into {table} by name from fresh")

"""The scores: each matured forecast with the band that it was served, and the policy's own."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from trueband.conformal.arrays import Times
from trueband.inputs.features import SLICE
from trueband.warehouse.checkpoints import Checkpoint
from trueband.warehouse.connection import Connection, frame, set_variables, sql, value
from trueband.warehouse.staging import SLICES, staged, with_feature_columns


class Replayed(NamedTuple):
    """A stream's new checkpoint, its replay's scores, and the date from which they are news."""

    made: Checkpoint
    rows: pd.DataFrame
    since: datetime


def read(
    connection: Connection,
    *,
    model: str | None = None,
    horizon: str | None = None,
    symbol: str | None = None,
    since: datetime | None = None,
    served: bool = True,
) -> pd.DataFrame:
    """Fetch rows of the view `scores`, in no particular order and with text as categories.

    Each feature and `by` column becomes a column `by:<name>`, of numbers if all its values are.

    Args:
        model, horizon, symbol: Only the rows with these values.
        since: Only the outcomes that counted as known from this date on.
        served: False adds the rows that only a replay has banded.
    """
    wanted = {"model =": model, "horizon =": horizon, "symbol =": symbol, "scored_at >=": since}
    given = {f"{test} ?": it for test, it in wanted.items() if it is not None}
    condition = " and ".join(["live" if served else "true", *given])
    query = f"select * exclude (checkpoint, origin) from scores where {condition}"
    table = connection.sql(query, params=list(given.values())).to_arrow_table()
    table = with_feature_columns(table)
    for at, name in enumerate(table.column_names):
        if name.startswith(SLICE):
            with suppress(pa.ArrowInvalid):
                table = table.set_column(at, name, table[name].cast(pa.float64()))
    rows: pd.DataFrame = table.to_pandas(strings_to_categorical=True, split_blocks=True)
    return rows


def dates(connection: Connection, model: str, until: datetime) -> Times:
    """List the dates with any score of a model, up to a time. None before one has been served."""
    if not value(connection, "select true from served_scores where model = ? limit 1", [model]):
        return np.zeros(0, "datetime64[us]")
    query = """
        select scored_at from served_scores where model = $model and scored_at <= $until
        union select scored_at from replayed_scores where model = $model and scored_at <= $until
        order by scored_at
    """
    found = connection.execute(query, {"model": model, "until": until}).fetchnumpy()
    return np.asarray(found["scored_at"], "datetime64[us]")


def write_replayed(connection: Connection, replayed: Sequence[Replayed]) -> None:
    """Replace the policy's scores of some streams, each from its own date on."""
    named = ("checkpoint", "origin", "model", "horizon", "started")
    streams = {name: [getattr(it.made, name) for it in replayed] for name in named}
    connection.register("made", pa.table(streams | {"since": [it.since for it in replayed]}))
    connection.execute(
        """
        delete from replayed_scores as old using made
        where old.model = made.model and old.horizon = made.horizon and if(
            old.origin = made.origin, scored_at >= since, not warm_up and time >= started
        )
        """
    )
    if filled := [it for it in replayed if len(it.rows)]:
        numbers = np.repeat([it.made.checkpoint for it in filled], [len(it.rows) for it in filled])
        rows = pd.concat([it.rows for it in filled], ignore_index=True)
        connection.register("fresh", rows.assign(checkpoint=numbers))
        connection.execute(
            """
            insert into replayed_scores by name
            select * exclude (live, started, since), not live as warm_up
            from fresh join made using (checkpoint)
            where scored_at >= since
            order by checkpoint, scored_at, coverage, symbol, time
            """
        )


def retire_outdated(
    connection: Connection, model: str, batch: int, wanted: pd.DataFrame | pa.Table, since: datetime
) -> pd.DataFrame:
    """End the served scores from a time on that are not as `wanted`, and return what is missing.

    Args:
        wanted: A row for each matured forecast that a version served, as sql/rescore.sql takes.
    """
    connection.register("wanted", wanted)
    set_variables(connection, model=model, batch=batch, since=since)
    connection.execute(sql("rescore"))
    return frame(connection, "from unscored")


def write_served(connection: Connection, model: str, batch: int, rows: pd.DataFrame) -> None:
    """Add scores to the record. Columns `by:<name>` become the map `slices`."""
    plain = rows.loc[:, ~rows.columns.str.startswith(SLICE)]
    table = pa.Table.from_pandas(plain, preserve_index=False)
    connection.register("fresh", table.append_column("slices", staged(rows, SLICES)["slices"]))
    connection.execute(
        "insert into served_scores by name select *, ? as model, ? as batch from fresh",
        [model, batch],
    )

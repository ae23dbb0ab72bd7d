"""Shows rows in memory to SQL as its views, and takes back what it found."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from trueband.inputs.zones import OFFSETS
from trueband.warehouse.connection import Connection, set_variables
from trueband.warehouse.staging import (
    FEATURES,
    SLICES,
    Columns,
    staged,
    to_frame,
)

# The columns that decide what was known, with their types in SQL. The others only pass through.
DECIDING = {
    **dict.fromkeys(("time", "target_time", "outcome_time", "known_at"), "timestamp"),
    **dict.fromkeys(("utc_offset", "target_offset"), "interval"),
    **dict.fromkeys(("price", "close", "value", "outcome"), "double"),
    "label": "varchar",
}
_IN_PART = """(
    ifnull(getvariable('parts'), 1) = 1 or symbol % getvariable('parts') = getvariable('part')
)"""


def lend(
    connection: Connection,
    view: str,
    rows: pd.DataFrame | None,
    columns: Columns,
    names: "pd.Index[str]",
) -> pa.Table:
    """Show SQL only what it decides on, with symbols as numbers and positions as `batch`.

    Carrying text and idle columns through its joins would take three times as long.
    """
    table = staged(rows, columns)
    given = [name for name in DECIDING if name in columns and table[name].null_count < len(table)]
    lent: dict[str, np.ndarray] = {
        "symbol": np.zeros(0, np.int32),
        "batch": np.arange(len(table), dtype=np.int32),
    }
    if rows is not None:
        symbol = rows["symbol"].astype("category").cat.set_categories(names).cat.codes
        lent["symbol"] = symbol.to_numpy(np.int32)
        if "horizon" in columns:
            horizon = rows["horizon"].astype("category").cat
            places = horizon.set_categories(sorted(rows["horizon"].unique())).cat.codes
            lent["place"] = places.to_numpy(np.int32) + 1
    connection.register(f"lent_{view}", pa.table(lent | {name: table[name] for name in given}))
    absent = ", ".join(
        f"null::{DECIDING.get(name, 'boolean')} as {name}"
        for name in columns
        if name not in ("symbol", "model", "horizon", *given)
    )
    shown, kept = "*", _IN_PART
    if "place" in lent:
        shown = "* exclude (place), getvariable('places')[place] as horizon"
        kept += " and horizon is not null"
    query = f"select {shown}, {absent} from lent_{view} where {kept}"
    connection.execute(f"create or replace temporary view {view} as {query}")
    return table


def show_only(connection: Connection, shown: Sequence[str], horizons: Sequence[str]) -> None:
    """Number some of the lent forecasts' sorted `horizons` from 1, and hide the others."""
    places = {horizon: place for place, horizon in enumerate(shown, 1)}
    set_variables(connection, places=[places.get(it) for it in horizons])


def rejoined(found: pd.DataFrame, table: pa.Table, **more: Any) -> pd.DataFrame:
    """The rows that SQL found, with the columns that it was not shown, and `more`."""
    idle = set(table.column_names) - {"model", "horizon", *DECIDING, *FEATURES, *SLICES}
    if "target_time" in table.column_names:
        idle |= {"target_time", *OFFSETS.values()}
    others = table.select([name for name in table.column_names if name in idle])
    columns = dict(found.drop(columns="batch").items()) | taken(others, pa.array(found["batch"]))
    return pd.DataFrame(columns | more, copy=False)


def taken(table: pa.Table, positions: pa.Array) -> dict[str, pd.Series]:
    """The table's columns at these positions. One that is all null takes next to no memory."""
    columns, count = {}, len(positions)
    for name, values in zip(table.column_names, table.columns, strict=True):
        if values.null_count < len(values):
            columns[name] = to_frame(pa.table({name: values.take(positions)}))[name]
        elif pa.types.is_string(values.type):
            none = np.full(count, -1, np.int8)
            columns[name] = pd.Series(pd.Categorical.from_codes(none, pd.Index([], dtype=str)))
        else:
            is_time = pa.types.is_temporal(values.type)
            gap = np.array("NaT", values.type.to_pandas_dtype()) if is_time else np.nan
            columns[name] = pd.Series(np.broadcast_to(gap, count), copy=False)
    return columns

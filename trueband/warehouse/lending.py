"""Shows rows in memory to SQL as its views, and takes back what it found."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from trueband.conformal.arrays import Ints
from trueband.warehouse.connection import Connection, set_variables, sql
from trueband.warehouse.staging import Columns, is_derived, staged, to_frame

# The columns that decide what was known, with their types in SQL. The others only pass through.
DECIDING = {
    **dict.fromkeys(("time", "target_time", "outcome_time", "known_at"), "timestamp"),
    **dict.fromkeys(("utc_offset", "target_offset"), "interval"),
    **dict.fromkeys(("price", "close", "value", "outcome"), "double"),
    "label": "varchar",
}
_NO_TEXT = pd.CategoricalDtype(pd.Index([], dtype=str))
_IN_PART = """(
    ifnull(getvariable('parts'), 1) = 1 or symbol % getvariable('parts') = getvariable('part')
)"""


def lend(
    connection: Connection,
    view: str,
    rows: pd.DataFrame | None,
    columns: Columns,
    names: "pd.Index[str]",
    stream: Ints | None = None,
) -> None:
    """Show SQL only what it decides on, with symbols as numbers and positions as `batch`.

    Carrying text and idle columns through its joins would take three times as long.
    """
    table = staged(rows, {name: columns[name] for name in DECIDING if name in columns})
    given = [name for name in table.column_names if table[name].null_count < len(table)]
    lent = {
        "symbol": np.zeros(0, np.int32) if rows is None else codes(rows["symbol"], names),
        "batch": np.arange(len(table), dtype=np.int32),
    } | ({} if stream is None else {"place": stream})
    connection.register(f"lent_{view}", pa.table(lent | {name: table[name] for name in given}))
    nulls = ", ".join(
        f"null::{DECIDING.get(name, 'boolean')} as {name}"
        for name in columns
        if name not in ("symbol", "model", "horizon", *given)
    )
    shown, kept = "*", _IN_PART
    if "place" in lent:
        shown = "* exclude (place), getvariable('places')[place + 1] as horizon"
        kept += " and horizon is not null"
    query = f"select {shown}, {nulls} from lent_{view} where {kept}"
    connection.execute(f"create or replace temporary view {view} as {query}")


def codes(labels: pd.Series, names: "Sequence[str] | pd.Index[str]") -> Ints:
    """Each label's place among the names."""
    own = labels.astype("category").cat
    places: Ints = pd.Index(names).get_indexer(own.categories).astype(np.int32)[own.codes]
    return places


def show_only(connection: Connection, shown: Sequence[str], horizons: Sequence[str]) -> None:
    """Number some of the lent forecasts' sorted `horizons` from 1, and hide the others."""
    places = {horizon: place for place, horizon in enumerate(shown, 1)}
    set_variables(connection, places=[places.get(it) for it in horizons])


class Answers:
    """What SQL says about lent rows, with each answer at its row's own position.

    Attributes:
        found: Whether SQL has given the row at all.
        columns: Its answers, which mean nothing at the other rows.
    """

    def __init__(self, count: int) -> None:
        self.found = np.zeros(count, bool)
        self.columns: dict[str, np.ndarray] = {}

    def ask(self, connection: Connection, shown: str, relation: str, parts: int) -> None:
        """Select from a file's relation, while the lent views show a share of the symbols."""
        for part in range(parts):
            if parts > 1:
                set_variables(connection, parts=parts, part=part)
            table = connection.sql(f"select batch, {shown} from ({sql(relation)})").to_arrow_table()
            at = table["batch"].to_numpy().astype(np.intp)
            self.found[at] = True
            for name in table.column_names[1:]:
                values = table[name].to_numpy()
                if name not in self.columns:
                    self.columns[name] = np.empty(len(self.found), values.dtype)
                self.columns[name][at] = values
        if parts > 1:
            set_variables(connection, parts=None)


def passed_through(rows: pd.DataFrame, columns: Columns) -> dict[str, Any]:
    """These columns of the reader's rows, as the warehouse would give them back. None is copied."""
    derived = {name: kind for name, kind in columns.items() if is_derived(name, rows)}
    made = dict(to_frame(staged(rows, derived)).items()) if derived else {}
    return {
        name: made[name].array
        if name in made
        else rows[name].array
        if name in rows
        else absent(kind, len(rows))
        for name, kind in columns.items()
    }


def absent(kind: pa.DataType, count: int) -> Any:
    """A column with no values, which takes next to no memory."""
    if pa.types.is_string(kind):
        return pd.Categorical.from_codes(
            np.broadcast_to(np.int8(-1), count), dtype=_NO_TEXT, validate=False
        )
    is_time = pa.types.is_temporal(kind)
    return np.broadcast_to(np.array("NaT", kind.to_pandas_dtype()) if is_time else np.nan, count)

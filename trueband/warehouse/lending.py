"""Shows rows in memory to SQL as its views, and takes back what it found."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from trueband.conformal.arrays import Ints
from trueband.conformal.codes import narrow
from trueband.warehouse.connection import Connection, make
from trueband.warehouse.staging import Columns, is_derived, staged, to_frame

# The columns that decide what was known, with their types in SQL. The others only pass through.
DECIDING = {
    **dict.fromkeys(("time", "target_time", "outcome_time", "known_at"), "timestamp"),
    **dict.fromkeys(("utc_offset", "target_offset"), "interval"),
    **dict.fromkeys(("price", "close", "value", "outcome"), "double"),
    "label": "varchar",
}
AT_ONCE = 1_000_000  # rows in memory that SQL works on at a time, at some 350 bytes each
_GAPS: dict[str, Any] = {"f": np.nan, "M": np.datetime64("NaT"), "i": -1}
_NO_TEXT = pd.CategoricalDtype(pd.Index([], dtype=str))


class Loan:
    """Rows shown to SQL as a view: only what it decides on, with each row's position as `batch`.

    Symbols are numbers into `names`. Carrying text and idle columns through the joins would take
    three times as long.
    """

    def __init__(
        self,
        connection: Connection,
        view: str,
        rows: pd.DataFrame | None,
        columns: Columns,
        names: "pd.Index[str]",
        **more: Ints,
    ) -> None:
        table = staged(rows, {name: columns[name] for name in DECIDING if name in columns})
        lent = {
            name: table[name] for name in table.column_names if table[name].null_count < len(table)
        }
        symbol = np.zeros(0, np.int32) if rows is None else codes(rows["symbol"], names)
        lent |= {"symbol": symbol, "batch": np.arange(len(table), dtype=np.int32), **more}
        self._connection, self._name, self._table = connection, f"lent_{view}", pa.table(lent)
        self._shown = self._table
        connection.register(self._name, self._table)
        nulls = ", ".join(
            f"null::{DECIDING.get(name, 'boolean')} as {name}"
            for name in columns
            if name not in ("model", *lent)
        )
        query = f"select *, {nulls} from {self._name}"
        make(connection, view, query)

    def show_horizons(self, horizon: Ints) -> None:
        """Give the forecasts these numbers as their `horizon`, and hide those that get 0."""
        place = self._table.column_names.index("horizon")
        numbered = self._table.set_column(place, "horizon", pa.array(horizon))
        self._shown = numbered.filter(horizon > 0)
        self._connection.register(self._name, self._shown)

    def show_part(self, part: int, parts: int) -> None:
        """Show only one of so many shares of the symbols."""
        shown = self._shown
        if parts > 1:
            shown = shown.filter(shown["symbol"].to_numpy() % parts == part)
        self._connection.register(self._name, shown)


def codes(labels: pd.Series, names: "Sequence[str] | pd.Index[str]") -> Ints:
    """Each label's place among the names."""
    own = labels.astype("category").cat
    places: Ints = narrow(pd.Index(names).get_indexer(own.categories))[own.codes]
    return places


class Answers:
    """What SQL says about lent rows, with each answer at its row's own position.

    Attributes:
        found: Whether SQL has given the row at all.
        columns: Its answers, which mean nothing at the other rows.
    """

    def __init__(self, count: int) -> None:
        self.found = np.zeros(count, bool)
        self.columns: dict[str, np.ndarray] = {}

    def ask(self, connection: Connection, shown: str, relation: str, loans: Sequence[Loan]) -> None:
        """Select from a relation's query, on a share of the loans' symbols at a time if need be."""
        # It is executed at once, since `connection.sql` would have it planned twice.
        query = f"select batch, {shown} from ({relation})"
        parts = len(self.found) // AT_ONCE + 1
        for part in range(parts):
            for loan in loans if parts > 1 else ():
                loan.show_part(part, parts)
            found: dict[str, Any] = connection.execute(query).fetchnumpy()
            at = np.asarray(found.pop("batch"), np.intp)
            self.found[at] = True
            for name, values in found.items():
                if name not in self.columns:
                    self.columns[name] = np.empty(len(self.found), values.dtype)
                self.columns[name][at] = np.ma.filled(values, _GAPS.get(values.dtype.kind))
        for loan in loans if parts > 1 else ():
            loan.show_part(0, 1)


def passed_through(rows: pd.DataFrame, columns: Columns) -> dict[str, Any]:
    """These columns of the reader's rows, as the warehouse would give them back. None is copied."""
    derived = {name: kind for name, kind in columns.items() if is_derived(name, rows)}
    if derived:
        made = to_frame(staged(rows, derived))
        rows = rows.assign(**{name: made[name].array for name in derived})
    return {
        name: rows[name].array if name in rows else absent(kind, len(rows))
        for name, kind in columns.items()
    }


def absent(kind: pa.DataType, count: int) -> Any:
    """A column with no values, which takes next to no memory."""
    if pa.types.is_string(kind):
        none = np.broadcast_to(np.int8(-1), count)
        return pd.Categorical.from_codes(none, dtype=_NO_TEXT, validate=False)
    is_time = pa.types.is_temporal(kind)
    return np.broadcast_to(np.array("NaT", kind.to_pandas_dtype()) if is_time else np.nan, count)

"""What was known of a stream at a moment, from the warehouse or from rows in memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from trueband.artifact.features import PREFIX
from trueband.inputs.zones import OFFSETS
from trueband.warehouse.connection import Connection, in_memory, set_variables, sql
from trueband.warehouse.joins import Names, join_stream, place_sources
from trueband.warehouse.price_units import PRICE_ENDS, in_one_unit
from trueband.warehouse.staging import (
    ACTUALS,
    FEATURES,
    FORECASTS,
    PRICES,
    QUANTILES,
    SLICES,
    Columns,
    staged,
    with_feature_columns,
)

# The columns that decide what was known, with their types in SQL. The others only pass through.
DECIDING = {
    **dict.fromkeys(("time", "target_time", "outcome_time", "known_at"), "timestamp"),
    **dict.fromkeys(("utc_offset", "target_offset"), "interval"),
    **dict.fromkeys(("price", "close", "value", "outcome"), "double"),
    "label": "varchar",
}
DECIDED = ["time", "outcome", "outcome_time", "actual_time", "label", "derived", "overdue", "batch"]
ACTUAL_ORIGIN = ["actual_file", "actual_line"]


class Stream(NamedTuple):
    model: str
    horizon: str

    def __str__(self) -> str:
        return f"{self.model}/{self.horizon}"


@dataclass(frozen=True, eq=False)
class Known:
    """The rows of sql/known.sql and sql/known_prices.sql, in no particular order.

    Each feature is a column `feature:<name>`, which may be absent if no row has a value for it.
    Where the target is a price, `adjustment` undoes splits and dividends: a row's numbers have
    been divided by it, so its band must be multiplied by it.
    """

    rows: pd.DataFrame
    prices: pd.DataFrame

    def by_time(self) -> pd.DataFrame:
        return self.rows.sort_values("time", kind="stable", ignore_index=True)


def select(connection: Connection, stream: Stream, batch: int, since: datetime) -> None:
    """Point the views `forecasts`, `prices` and `actuals` at one stream, as of a batch."""
    set_variables(connection, **stream._asdict(), batch=batch, since=since)
    for view in ("forecasts", "prices", "actuals"):
        connection.execute(f"create or replace temporary view {view} as {sql(view)}")


def known(
    connection: Connection,
    horizon: str,
    target: str,
    as_of: datetime | None,
    *,
    calendar: str | None = None,
) -> Known:
    """What the views that `select` made knew at `as_of`.

    `datetime.max` asks for all that is known now. None asks for every outcome as it first came
    out, which is what a backtest may use. Steps to an actual are counted on `calendar`, if given.
    """
    join_stream(connection, place_sources(connection), horizon, calendar, as_of)
    unused = ["actual_batch", *([] if target == "price" else PRICE_ENDS)]
    offsets = ", ".join(f"epoch_us({name}) as {name}" for name in OFFSETS.values())
    shown = f"* exclude ({', '.join(unused)}) replace ({offsets})"
    rows, prices = _query(connection, target, as_of, shown, "*")
    rows = rows.astype(dict.fromkeys(OFFSETS.values(), "timedelta64[us]"))
    return Known(_with_unit(connection, rows, target, as_of), prices)


def known_in_memory(
    log: pd.DataFrame,
    prices: pd.DataFrame | None,
    target: str,
    as_of: datetime | None = None,
    actuals: pd.DataFrame | None = None,
    *,
    calendar: str | None = None,
) -> Iterator[tuple[Stream, Known]]:
    """As `known`, for each stream of the reader's rows, which must have no repeats.

    The column `row` holds each forecast's index label.
    """
    quotes = pd.DataFrame(columns=list(PRICES)) if prices is None else prices
    values = pd.DataFrame(columns=list(ACTUALS)) if actuals is None else actuals
    symbols = {name for rows in (log, quotes, values) for name in rows["symbol"].unique()}
    names = pd.Index(sorted(symbols), dtype=str)
    shown = ", ".join([*DECIDED, "actual_batch", *(PRICE_ENDS if target == "price" else [])])
    features = [name for name in log.columns if name.startswith(PREFIX)]
    with in_memory() as connection:
        quoted = _lend(connection, "prices", quotes, PRICES, names)
        origins = _lend(connection, "actuals", values, ACTUALS, names).select(["file", "line"])
        sources = place_sources(connection)
        for stream, rows in by_stream(log):
            table = _lend(connection, "forecasts", rows.drop(columns=features), FORECASTS, names)
            join_stream(connection, sources, stream.horizon, calendar, as_of, names)
            found, priced = _query(connection, target, as_of, shown, "time, price, batch")
            origin = pa.array(found.pop("actual_batch"), pa.int32(), from_pandas=True)
            decided = _rejoined(found, table).assign(
                row=rows.index[found["batch"]],
                **{name: rows[name].array[found["batch"].to_numpy()] for name in features},
                **_taken(origins.rename_columns(ACTUAL_ORIGIN), origin),
            )
            decided = _with_unit(connection, decided, target, as_of, names)
            yield stream, Known(decided, _rejoined(priced, quoted))


def _query(
    connection: Connection, target: str, as_of: datetime | None, of_rows: str, of_prices: str
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The given columns of sql/known.sql and sql/known_prices.sql."""
    moment = {"as_of": as_of or datetime.max}
    rows = connection.sql(
        f"select {of_rows} from ({sql('known')})", params=moment | {"target": target}
    ).to_arrow_table()
    prices = connection.sql(f"select {of_prices} from ({sql('known_prices')})", params=moment)
    return _frame(with_feature_columns(rows)), _frame(prices.to_arrow_table())


def _frame(table: pa.Table) -> pd.DataFrame:
    """Text becomes categories. Maps stay in Arrow, since a Python list a row would be slow."""
    rows: pd.DataFrame = table.to_pandas(
        strings_to_categorical=True,
        split_blocks=True,
        types_mapper=lambda kind: pd.ArrowDtype(QUANTILES) if pa.types.is_map(kind) else None,
    )
    return rows


def _with_unit(
    connection: Connection,
    rows: pd.DataFrame,
    target: str,
    as_of: datetime | None,
    names: Names = None,
) -> pd.DataFrame:
    if target != "price":
        return rows
    ends = connection.sql("select symbol, max(time) as time from prices group by symbol").df()
    symbols = ends["symbol"] if names is None else names[ends["symbol"]]
    return in_one_unit(rows, ends["time"].set_axis(symbols), as_of)


def _lend(
    connection: Connection, view: str, rows: pd.DataFrame, columns: Columns, names: "pd.Index[str]"
) -> pa.Table:
    """Show SQL only what it decides on, with symbols as numbers and positions as `batch`.

    Carrying text and idle columns through its joins would take three times as long.
    """
    table = staged(rows, columns)
    symbol = rows["symbol"].astype("category").cat.set_categories(names).cat.codes
    given = [name for name in DECIDING if name in columns and table[name].null_count < len(rows)]
    lent = {"symbol": symbol.to_numpy(np.int32), "batch": np.arange(len(rows), dtype=np.int32)}
    connection.register(f"lent_{view}", pa.table(lent | {name: table[name] for name in given}))
    absent = ", ".join(
        f"null::{DECIDING.get(name, 'boolean')} as {name}"
        for name in columns
        if name not in ("symbol", "model", "horizon", *given)
    )
    connection.execute(
        f"create or replace temporary view {view} as select *, {absent} from lent_{view}"
    )
    return table


def _rejoined(found: pd.DataFrame, table: pa.Table) -> pd.DataFrame:
    """The rows that SQL found, with the columns that it was not shown."""
    idle = set(table.column_names) - {"model", "horizon", *DECIDING, *FEATURES, *SLICES}
    if "target_time" in table.column_names:
        idle |= {"target_time", *OFFSETS.values()}
    others = table.select([name for name in table.column_names if name in idle])
    columns = dict(found.drop(columns="batch").items()) | _taken(others, pa.array(found["batch"]))
    return pd.DataFrame(columns, copy=False)


def _taken(table: pa.Table, positions: pa.Array) -> dict[str, pd.Series]:
    """The table's columns at these positions. One that is all null takes next to no memory."""
    columns, count = {}, len(positions)
    for name, values in zip(table.column_names, table.columns, strict=True):
        if values.null_count < len(values):
            columns[name] = _frame(pa.table({name: values.take(positions)}))[name]
        elif pa.types.is_string(values.type):
            none = np.full(count, -1, np.int8)
            columns[name] = pd.Series(pd.Categorical.from_codes(none, pd.Index([], dtype=str)))
        else:
            is_time = pa.types.is_temporal(values.type)
            gap = np.array("NaT", values.type.to_pandas_dtype()) if is_time else np.nan
            columns[name] = pd.Series(np.broadcast_to(gap, count), copy=False)
    return columns


def by_stream(log: pd.DataFrame) -> Iterator[tuple[Stream, pd.DataFrame]]:
    names = log[["model", "horizon"]].astype("category")
    if len(log) and all(len(names[name].cat.categories) == 1 for name in names):
        yield Stream(*names.iloc[0]), log
        return
    for (model, horizon), rows in log.groupby(["model", "horizon"]):
        yield Stream(str(model), str(horizon)), rows

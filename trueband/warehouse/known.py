"""What was known of a stream at a moment, from the warehouse or from rows in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from trueband.conformal.assemble import assemble
from trueband.conformal.history import History
from trueband.settings.horizon import duration
from trueband.settings.policy import Policy
from trueband.warehouse.connection import Connection, frame, in_memory, set_variables, sql, value
from trueband.warehouse.staging import FORECASTS, PRICES, Columns, staged

# The columns that decide what was known, with their types in SQL. The others only pass through.
DECIDING = {
    "time": "timestamp",
    "price": "double",
    "outcome": "double",
    "outcome_time": "timestamp",
    "label": "varchar",
}
DECIDED = f"columns('^({'|'.join(DECIDING)}|derived|overdue|batch)$')"


class Stream(NamedTuple):
    model: str
    horizon: str

    def __str__(self) -> str:
        return f"{self.model}/{self.horizon}"


@dataclass(frozen=True, eq=False)
class Known:
    """The rows of sql/known.sql and sql/known_prices.sql, in no particular order."""

    rows: pd.DataFrame
    prices: pd.DataFrame

    def by_time(self) -> pd.DataFrame:
        return self.rows.sort_values("time", kind="stable", ignore_index=True)

    def history(
        self, policy: Policy, symbols: Sequence[str] = ("",), regimes: Sequence[str] = ("",)
    ) -> History:
        step, flat = policy.step_length, policy.recipe.flat
        return assemble(
            self.rows, self.prices, step=step, flat=flat, symbols=symbols, regimes=regimes
        )


def select(connection: Connection, stream: Stream, batch: int, since: datetime) -> None:
    """Point the views `forecasts` and `prices` at one stream, as it stood after a batch."""
    set_variables(connection, **stream._asdict(), batch=batch, since=since)
    for view in ("forecasts", "prices", "actuals"):
        connection.execute(f"create or replace temporary view {view} as {sql(view)}")


def known(
    connection: Connection, horizon: str, target: str, as_of: datetime | None, shown: str = "*"
) -> Known:
    """From the views `forecasts` and `prices`. With no `as_of`, every outcome given is known."""
    moment = {"as_of": as_of or datetime.max}
    length = duration(horizon)
    set_variables(
        connection,
        price_delay=value(connection, sql("price_delay"), moment),
        duration=length,
        steps=1 if length else int(horizon),
    )
    due = sql("due_by_duration" if length else "due_by_steps")
    connection.execute(f"create or replace temporary view due as {due}")
    rows = frame(connection, f"select {shown} from ({sql('known')})", moment | {"target": target})
    return Known(rows, frame(connection, f"select {shown} from ({sql('known_prices')})", moment))


def known_in_memory(
    log: pd.DataFrame, prices: pd.DataFrame | None, target: str, as_of: datetime | None = None
) -> Iterator[tuple[Stream, Known]]:
    """Each stream of the reader's rows, which have no repeats. `row` holds their index labels."""
    quotes = pd.DataFrame(columns=list(PRICES)) if prices is None else prices
    names = pd.Index(sorted({*log["symbol"].unique(), *quotes["symbol"].unique()}), dtype=str)
    with in_memory() as connection:
        quoted = _lend(connection, "prices", quotes, PRICES, names)
        for stream, rows in by_stream(log):
            table = _lend(connection, "forecasts", rows, FORECASTS, names)
            found = known(connection, stream.horizon, target, as_of, DECIDED)
            decided = _rejoined(found.rows, table).assign(row=rows.index[found.rows["batch"]])
            yield stream, Known(decided, _rejoined(found.prices, quoted))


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
    connection.execute(f"create or replace view {view} as select *, {absent} from lent_{view}")
    return table


def _rejoined(found: pd.DataFrame, table: pa.Table) -> pd.DataFrame:
    """The rows that SQL found, with the columns that it was not shown."""
    position, columns = found["batch"].to_numpy(), dict(found.drop(columns="batch").items())
    for name in set(table.column_names) - {"model", "horizon", *DECIDING}:
        values = table[name]
        if values.null_count < len(values):
            columns[name] = values.take(position).to_pandas(strings_to_categorical=True)
        elif pa.types.is_string(values.type):
            none = np.full(len(position), -1, np.int8)
            columns[name] = pd.Series(pd.Categorical.from_codes(none, pd.Index([], dtype=str)))
        else:
            columns[name] = pd.Series(np.broadcast_to(np.nan, len(position)), copy=False)
    return pd.DataFrame(columns, copy=False)


def by_stream(log: pd.DataFrame) -> Iterator[tuple[Stream, pd.DataFrame]]:
    names = log[["model", "horizon"]].astype("category")
    if len(log) and all(len(names[name].cat.categories) == 1 for name in names):
        yield Stream(*names.iloc[0]), log
        return
    for (model, horizon), rows in log.groupby(["model", "horizon"]):
        yield Stream(str(model), str(horizon)), rows

"""What was known of a stream at a moment, from the warehouse or from rows in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import pandas as pd

from trueband.conformal.assemble import assemble
from trueband.conformal.history import History
from trueband.settings.horizon import duration
from trueband.settings.policy import Policy
from trueband.warehouse.connection import Connection, frame, in_memory, set_variables, sql, value
from trueband.warehouse.staging import FORECASTS, PRICES, staged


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
    for view in ("forecasts", "prices"):
        connection.execute(f"create or replace temporary view {view} as {sql(view)}")


def known(connection: Connection, horizon: str, target: str, as_of: datetime | None) -> Known:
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
    rows = frame(connection, sql("known"), moment | {"target": target})
    return Known(rows, frame(connection, sql("known_prices"), moment))


def known_in_memory(
    log: pd.DataFrame, prices: pd.DataFrame | None, target: str, as_of: datetime | None = None
) -> Iterator[tuple[Stream, Known]]:
    """Each stream of the reader's rows, which have no repeats. `row` holds their index labels."""
    with in_memory() as connection:
        connection.register("staged_prices", staged(prices, PRICES))
        connection.execute("create view prices as select *, 0 as batch from staged_prices")
        for stream, rows in by_stream(log):
            table = staged(rows, FORECASTS).drop_columns(["model", "horizon"])
            connection.register("forecasts", table.append_column("batch", [rows.index.to_numpy()]))
            found = known(connection, stream.horizon, target, as_of)
            yield stream, Known(found.rows.rename(columns={"batch": "row"}), found.prices)


def by_stream(log: pd.DataFrame) -> Iterator[tuple[Stream, pd.DataFrame]]:
    names = log[["model", "horizon"]].astype("category")
    if len(log) and all(len(names[name].cat.categories) == 1 for name in names):
        yield Stream(*names.iloc[0]), log
        return
    for (model, horizon), rows in log.groupby(["model", "horizon"]):
        yield Stream(str(model), str(horizon)), rows

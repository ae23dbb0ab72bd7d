"""What was known of a model's streams at a moment, from the warehouse or from rows in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from trueband.artifact.features import PREFIX
from trueband.inputs.zones import OFFSETS
from trueband.memory import require_room
from trueband.warehouse.connection import Connection, in_memory, set_variables, sql
from trueband.warehouse.joins import Names, Sources, alike, join_streams, place_sources
from trueband.warehouse.lending import lend, rejoined, show_only, taken
from trueband.warehouse.price_units import PRICE_ENDS, in_one_unit
from trueband.warehouse.staging import (
    ACTUALS,
    FORECASTS,
    PRICES,
    staged,
    to_frame,
    with_feature_columns,
)

DECIDED = ["horizon", "time", "outcome", "outcome_time", "label", "derived", "overdue", "batch"]
PRICED = "time, price, batch"
OF_ACTUALS = ["actual_time", "actual_batch"]
ACTUAL_ORIGIN = ["actual_file", "actual_line"]
_NO_PRICES = staged(None, {it: PRICES[it] for it in PRICES if it not in ("utc_offset", "close")})
_NO_ACTUALS = staged(None, {f"actual_{it}": ACTUALS[it] for it in ("time", "file", "line")})
AT_ONCE = 1_000_000  # rows in memory that SQL works on at a time, at some 350 bytes each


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


def select(
    connection: Connection, model: str, horizons: Sequence[str], batch: int, since: datetime
) -> None:
    """Point the views `forecasts`, `prices` and `actuals` at a model, as of a batch."""
    set_variables(connection, model=model, horizons=list(horizons), batch=batch, since=since)
    for view in ("forecasts", "prices", "actuals"):
        connection.execute(f"create or replace temporary view {view} as {sql(view)}")


def known(
    connection: Connection,
    horizons: Sequence[str],
    target: str,
    as_of: datetime | None,
    *,
    calendar: str | None = None,
) -> dict[str, Known]:
    """What the views that `select` made for `horizons` knew at `as_of`, for each that has rows.

    `datetime.max` asks for all that is known now. None asks for every outcome as it first came
    out, which is what a backtest may use. Steps to an actual are counted on `calendar`, if given.
    """
    unused = ["actual_batch", *([] if target == "price" else PRICE_ENDS)]
    offsets = ", ".join(f"epoch_us({name}) as {name}" for name in OFFSETS.values())
    shown = f"* exclude ({', '.join(unused)}) replace ({offsets})"
    sources, found = place_sources(connection), {}
    set_variables(connection, horizons=list(horizons))
    for group in alike(connection, sources, horizons):
        set_variables(connection, horizons=group.horizons)
        join_streams(connection, sources, group, calendar, as_of)
        rows, prices = _query(connection, sources, target, shown, "*")
        rows = rows.astype(dict.fromkeys(OFFSETS.values(), "timedelta64[us]"))
        for horizon, own in _by_horizon(connection, rows, group.horizons, target, as_of):
            found[horizon] = Known(own, prices)
    return {it: found[it] for it in horizons if it in found and len(found[it].rows)}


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
    require_room(len(log))
    given = [rows for rows in (log, prices, actuals) if rows is not None]
    names = pd.Index(sorted({it for rows in given for it in rows["symbol"].unique()}), dtype=str)
    shown = ", ".join(
        DECIDED + PRICE_ENDS * (target == "price") + OF_ACTUALS * (actuals is not None)
    )
    features = [name for name in log.columns if name.startswith(PREFIX)]
    for model, rows in _by_model(log):
        found, shares = dict[str, Known](), len(rows) // AT_ONCE + 1
        # A connection for each model, so that its memory is free before the rows are worked on.
        with in_memory() as connection:
            quoted = lend(connection, "prices", prices, PRICES, names)
            origins = lend(connection, "actuals", actuals, ACTUALS, names).select(["file", "line"])
            horizons = sorted(rows["horizon"].unique())
            show_only(connection, horizons, horizons)
            table = lend(connection, "forecasts", rows.drop(columns=features), FORECASTS, names)
            sources = place_sources(connection)
            for group in alike(connection, sources, horizons):
                show_only(connection, group.horizons, horizons)
                join_streams(connection, sources, group, calendar, as_of, names)
                own, priced = _query(connection, sources, target, shown, PRICED, shares)
                if actuals is None:
                    of_actuals = taken(_NO_ACTUALS, pa.nulls(len(own)))
                else:
                    origin = pa.array(own.pop("actual_batch"), pa.int32(), from_pandas=True)
                    of_actuals = taken(origins.rename_columns(ACTUAL_ORIGIN), origin)
                at = own["batch"].to_numpy()
                own_features = {name: rows[name].array[at] for name in features}
                decided = rejoined(own, table, row=rows.index[at], **own_features, **of_actuals)
                priced = rejoined(priced, quoted) if sources.prices else priced
                parts = _by_horizon(connection, decided, group.horizons, target, as_of, names)
                found |= {horizon: Known(part, priced) for horizon, part in parts}
        yield from ((Stream(model, horizon), found.pop(horizon)) for horizon in horizons)


def _query(
    connection: Connection,
    sources: Sources,
    target: str,
    of_rows: str,
    of_prices: str,
    parts: int = 1,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The given columns of sql/known.sql and sql/known_prices.sql.

    With `parts`, the views that `lend` made show a share of the symbols at a time.
    """
    found = []
    for part in range(parts):
        set_variables(connection, target=target, parts=parts, part=part)
        found.append(connection.sql(f"select {of_rows} from ({sql('known')})").to_arrow_table())
    set_variables(connection, parts=None)
    rows = to_frame(with_feature_columns(pa.concat_tables(found)))
    found.clear()
    pa.default_memory_pool().release_unused()
    if sources.prices:
        prices = connection.sql(f"select {of_prices} from ({sql('known_prices')})").to_arrow_table()
    else:
        prices = _NO_PRICES
    return rows, to_frame(prices)


def _by_horizon(
    connection: Connection,
    rows: pd.DataFrame,
    horizons: Sequence[str],
    target: str,
    as_of: datetime | None,
    names: Names = None,
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Part the rows by their column `horizon`. Forecasts of a price are put into one unit."""
    place = rows.pop("horizon").to_numpy()
    if len(horizons) > 1:
        rows = rows.take(np.argsort(place, kind="stable")).copy()  # a copy has fewer blocks
    ends = np.cumsum(np.bincount(place, minlength=len(horizons) + 1))
    if target == "price":
        last = connection.sql("select symbol, max(time) as time from prices group by symbol").df()
        priced = last["time"].set_axis(last["symbol"] if names is None else names[last["symbol"]])
    for horizon, (first, stop) in zip(horizons, pairwise(ends), strict=True):
        own = rows.iloc[first:stop].reset_index(drop=True)
        yield horizon, in_one_unit(own, priced, as_of) if target == "price" else own


def _by_model(log: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    models = log["model"].unique()
    for model, rows in [(models[0], log)] if len(models) == 1 else log.groupby("model"):
        yield str(model), rows

"""What was known of a model's streams at a moment, from the warehouse or from rows in memory."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from trueband.artifact.features import PREFIX
from trueband.conformal.arrays import Ints
from trueband.conformal.codes import narrow
from trueband.conformal.known import QUANTILE, KnownModel
from trueband.conformal.quantile import group_order
from trueband.inputs.names import quantile_columns
from trueband.inputs.zones import OFFSETS
from trueband.memory import WORTH_FREEING, require_room
from trueband.warehouse.connection import Connection, frame, in_memory, make, set_variables, sql
from trueband.warehouse.joins import Names, alike, join_streams, place_sources
from trueband.warehouse.lending import Answers, Loan, absent, codes, passed_through
from trueband.warehouse.price_units import PRICE_ENDS, in_one_unit
from trueband.warehouse.settled import as_logged, is_settled
from trueband.warehouse.staging import (
    ACTUALS,
    FEATURES,
    FORECASTS,
    PRICES,
    SLICES,
    staged,
    to_frame,
    with_feature_columns,
)

# What sql/known.sql decides about rows in memory. Their other columns only pass through.
_DECIDED = "outcome, outcome_time, label is not null as labelled, derived, overdue"
_OF_ACTUALS = ["actual_time", "actual_batch"]
_PRICED = {it: kind for it, kind in PRICES.items() if it not in ("utc_offset", "close")}
_UNDECIDED = {
    name: kind
    for name, kind in FORECASTS.items()
    if name not in ("model", "horizon", "outcome", "outcome_time", "quantiles", *FEATURES, *SLICES)
}
_NO_PRICES = to_frame(staged(None, _PRICED))
_ORIGIN = {f"actual_{it}": ACTUALS[it] for it in ("time", "file", "line")}


class Stream(NamedTuple):
    model: str
    horizon: str

    def __str__(self) -> str:
        return f"{self.model}/{self.horizon}"


def select(
    connection: Connection, model: str, horizons: Sequence[str], batch: int, since: datetime
) -> None:
    """Point the views `forecasts`, `prices` and `actuals` at a model, as of a batch."""
    set_variables(connection, model=model, horizons=list(horizons), batch=batch, since=since)
    for view in ("forecasts", "prices", "actuals"):
        make(connection, view)


def known(
    connection: Connection,
    horizons: Sequence[str],
    target: str,
    as_of: datetime | None,
    *,
    calendar: str | None = None,
) -> KnownModel:
    """What the views that `select` made for `horizons` knew at `as_of`, for each that has rows.

    `datetime.max` asks for all that is known now. None asks for every outcome as it first came
    out, which is what a backtest may use. Steps to an actual are counted on `calendar`, if given.
    """
    unused = ["actual_batch", *([] if target == "price" else PRICE_ENDS)]
    offsets = ", ".join(f"epoch_us({name}) as {name}" for name in OFFSETS.values())
    shown = f"* exclude ({', '.join(unused)}) replace ({offsets})"
    sources, tables, streams = place_sources(connection), [], []
    prices: dict[str, pd.DataFrame] = {}
    set_variables(connection, horizons=list(horizons), target=target)
    for group in alike(connection, sources, horizons):
        set_variables(connection, horizons=group.horizons)
        query = join_streams(connection, sources, group, calendar, as_of)
        tables.append(connection.sql(f"select {shown} from ({query})").to_arrow_table())
        numbers = np.array([horizons.index(it) for it in group.horizons])
        streams.append(numbers[tables[-1]["horizon"].to_numpy() - 1])
        priced = frame(connection, sql("known_prices")) if sources.prices else _NO_PRICES
        prices |= dict.fromkeys(group.horizons, priced)
    if not tables:
        return KnownModel((), pd.DataFrame(), np.zeros(1, np.int64), ())
    rows = to_frame(with_feature_columns(pa.concat_tables(tables).drop_columns("horizon")))
    rows = rows.astype(dict.fromkeys(OFFSETS.values(), "timedelta64[us]"))
    tables.clear()
    pa.default_memory_pool().release_unused()
    order, starts = group_order(np.concatenate(streams), len(horizons))
    if len(horizons) > 1:  # a copy has fewer blocks, and so is quicker to slice
        rows = rows.take(order).reset_index(drop=True).copy()
    found = _model(horizons, rows, starts, prices)
    return _in_one_unit(connection, found, as_of) if target == "price" else found


def known_in_memory(
    log: pd.DataFrame,
    prices: pd.DataFrame | None,
    target: str,
    as_of: datetime | None = None,
    actuals: pd.DataFrame | None = None,
    *,
    calendar: str | None = None,
) -> Iterator[tuple[str, KnownModel]]:
    """As `known`, for each model of the reader's rows, which must have no repeats.

    The column `row` holds each forecast's index label. A model with no rows yet is left out.
    """
    require_room(len(log))
    given = [rows for rows in (log, prices, actuals) if rows is not None]
    names = pd.Index(sorted({it for rows in given for it in rows["symbol"].unique()}), dtype=str)
    shown = [_DECIDED, *PRICE_ENDS * (target == "price"), *_OF_ACTUALS * (actuals is not None)]
    joined = {"prices": (prices, PRICES), "actuals": (actuals, ACTUALS)}
    if len(given) == 1 and target != "price":
        joined = {}

    def ask(
        connection: Connection, rows: pd.DataFrame, horizons: list[str], stream: Ints
    ) -> KnownModel:
        decided = Answers(len(rows))
        loans = {view: Loan(connection, view, *lent, names) for view, lent in joined.items()}
        loans["forecasts"] = Loan(
            connection, "forecasts", rows, FORECASTS, names, horizon=stream + 1
        )
        sources = place_sources(connection, any_given=bool(joined))
        priced = dict.fromkeys(horizons, _NO_PRICES)
        set_variables(connection, target=target)
        for group in alike(connection, sources, horizons):
            if group.horizons != horizons:
                loans["forecasts"].show_horizons(codes(rows["horizon"], group.horizons) + 1)
            query = join_streams(connection, sources, group, calendar, as_of, names)
            decided.ask(connection, ", ".join(shown), query, [*loans.values()])
            if prices is not None and sources.prices:
                own = _lent_prices(connection, prices, loans["prices"])
                priced |= dict.fromkeys(group.horizons, own)
        found = _model(horizons, *_by_stream(rows, horizons, stream, decided, actuals), priced)
        return _in_one_unit(connection, found, as_of, names) if target == "price" else found

    for model, rows in _by_model(log):
        horizons = sorted(rows["horizon"].unique())
        stream = codes(rows["horizon"], horizons)
        if not joined and as_of in (None, datetime.max) and is_settled(rows, horizons):
            parted = _by_stream(rows, horizons, stream, as_logged(rows), None)
            found = _model(horizons, *parted, dict.fromkeys(horizons, _NO_PRICES))
        else:
            # A connection for each model, so that its memory is free before the rows are worked on.
            with in_memory(frees=sum(map(len, given)) >= WORTH_FREEING) as connection:
                found = ask(connection, rows, horizons, stream)
        if found:
            yield model, found


def _by_stream(
    log: pd.DataFrame,
    horizons: Sequence[str],
    stream: Ints,
    decided: Answers,
    actuals: pd.DataFrame | None,
) -> tuple[pd.DataFrame, Ints]:
    """Return the known rows, stream after stream, and where each stream starts."""
    at = np.flatnonzero(decided.found)
    order, starts = group_order(stream[at], len(horizons))
    whole = len(horizons) == 1 and len(at) == len(log)
    return _lent_forecasts(log, decided, slice(None) if whole else at[order], actuals), starts


def _lent_prices(connection: Connection, prices: pd.DataFrame, loan: Loan) -> pd.DataFrame:
    """The rows of sql/known_prices.sql. They share what memory they can with the reader's."""
    released = Answers(len(prices))
    released.ask(connection, "time", sql("known_prices"), [loan])
    at = slice(None) if released.found.all() else np.flatnonzero(released.found)
    columns, time = passed_through(prices.iloc[at], _PRICED), released.columns["time"][at]
    moved = {} if np.array_equal(time, columns["time"]) else {"time": time}
    return pd.DataFrame(columns | moved, copy=False)


def _lent_forecasts(
    log: pd.DataFrame, decided: Answers, at: Ints | slice, actuals: pd.DataFrame | None
) -> pd.DataFrame:
    """The reader's rows `at`, with what SQL decided about them in place of their own."""
    rows, found = log.iloc[at], {name: it[at] for name, it in decided.columns.items()}
    columns = passed_through(rows, _UNDECIDED)
    labelled = found.pop("labelled")
    if "label" in rows:
        columns["label"] = rows["label"].where(labelled).array
    columns |= {
        f"{QUANTILE}{level}": rows[name].array
        for name, level in quantile_columns(rows.columns).items()
    }
    columns |= {name: rows[name].array for name in rows.columns if name.startswith(PREFIX)}
    columns |= {name: absent(kind, len(rows)) for name, kind in _ORIGIN.items()}
    if actuals is not None:
        origin, own = found.pop("actual_batch"), passed_through(actuals, ACTUALS)
        for name in ("file", "line"):
            columns[f"actual_{name}"] = pd.api.extensions.take(own[name], origin, allow_fill=True)
    # A copy of the index, since a range keeps the array that it has once been turned into.
    found["row"] = narrow(rows.index[:].to_numpy())
    return pd.DataFrame(columns | found, copy=False)


def _model(
    horizons: Sequence[str], rows: pd.DataFrame, starts: Ints, prices: Mapping[str, pd.DataFrame]
) -> KnownModel:
    """Leave out the horizons with no rows."""
    kept = tuple(compress(horizons, np.diff(starts)))
    return KnownModel(kept, rows, np.unique(starts), tuple(prices[it] for it in kept))


def _in_one_unit(
    connection: Connection, model: KnownModel, as_of: datetime | None, names: Names = None
) -> KnownModel:
    """Put forecasts of a price into one unit."""
    last = connection.sql("select symbol, max(time) as time from prices group by symbol").df()
    priced = last["time"].set_axis(last["symbol"] if names is None else names[last["symbol"]])
    return replace(model, rows=in_one_unit(model.rows, model.stream, priced, as_of))


def _by_model(log: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    models = log["model"].unique()
    for model, rows in [(models[0], log)] if len(models) == 1 else log.groupby("model"):
        yield str(model), rows

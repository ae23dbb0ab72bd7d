"""Builds a model's history from the rows and prices that were known."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trueband.artifact.features import PREFIX
from trueband.artifact.lead import Lead
from trueband.conformal.arrays import Bools, Floats, Ints, Times
from trueband.conformal.history import Arrivals, Categories, History, ModelHistory, Prices
from trueband.conformal.limits import Limits
from trueband.conformal.quantile import group_order
from trueband.conformal.tables import Entries
from trueband.conformal.targets import Offsets, Stated, declared_lead
from trueband.errors import InputError

if TYPE_CHECKING:
    from trueband.settings.policy import Policy


def assemble_model(
    streams: Mapping[str, tuple[pd.DataFrame, pd.DataFrame]], policy: "Policy"
) -> ModelHistory:
    """Turn one model's rows into arrays. They must have passed `refuse_unusable`.

    Args:
        streams: For each horizon, `Known.rows` (at least one) and `Known.prices`. An outcome that
            is NaN never matures, whatever its `outcome_time`.
        policy: Gives the length of a date, the features, the outcome's limits and `flat`.
    """
    symbols = _names(frame["symbol"] for frames in streams.values() for frame in frames)
    regimes = _names(rows["regime"] for rows, _ in streams.values())
    return ModelHistory(
        {
            horizon: assemble(
                rows,
                prices,
                policy,
                lead=declared_lead(horizon, policy.calendar),
                symbols=symbols,
                regimes=regimes,
            )
            for horizon, (rows, prices) in streams.items()
        }
    )


def assemble(
    rows: pd.DataFrame,
    prices: pd.DataFrame,
    policy: "Policy",
    *,
    lead: Lead | None,
    symbols: Sequence[str],
    regimes: Sequence[str],
) -> History:
    """Turn one horizon's rows into arrays. The lists of names are the whole model's."""
    symbol, time = _numbered(rows["symbol"], symbols), _times(rows["time"])
    issue, issue_times = pd.factorize(time, sort=True)
    position = np.argsort(issue * len(symbols) + symbol)
    issue, symbol = issue[position], symbol[position]
    time = issue_times[issue]

    def column(name: str) -> Floats:
        values = rows[name].to_numpy(np.float64)
        return np.broadcast_to(np.nan, len(values)) if np.isnan(values).all() else values[position]

    classes, probabilities, outcome = _classes(
        rows, position, column("outcome"), policy.recipe.flat
    )
    if classes and (policy.features or policy.limits != Limits()):
        raise InputError(
            "A log of class probabilities uses no `features`, `floor`, `cap` or `integer`. "
            "Remove them."
        )
    features = {name: rows[PREFIX + name] for name in policy.features}
    lower, upper, prediction = column("lower"), column("upper"), column("prediction")
    has_outcome = ~np.isnan(outcome)
    quotes = Prices(
        _numbered(prices["symbol"], symbols),
        _times(prices["time"]),
        prices["price"].to_numpy(np.float64),
        prices["high_low"].to_numpy(np.float64)
        if "high_low" in prices and prices["high_low"].count()
        else np.broadcast_to(np.nan, len(prices)),
    )
    quote, price_times = pd.factorize(quotes.time, sort=True)
    size = np.timedelta64(policy.step_length)
    # Without an as-of date the newest outcomes count as known, though no calendar has their day.
    told = _times(rows["outcome_time"])[position]
    outcome_time = told[has_outcome]
    outcome_time[np.isnat(outcome_time)] = price_times.max(initial=time[-1]) + size
    arrival, outcome_times = pd.factorize(outcome_time)
    dates = _calendar(size, np.concatenate([issue_times, outcome_times, price_times]))
    known = np.full(len(time), len(dates))
    known[has_outcome] = np.searchsorted(dates, outcome_times)[arrival]
    returns, ranges = _moves(quotes, quote, price_times, dates, len(symbols))
    crossed = lower > upper
    maps, adjusted = rows.get("quantiles"), "adjustment" in rows
    return History(
        dates=dates,
        symbols=tuple(symbols),
        regimes=tuple(regimes),
        classes=classes,
        position=position,
        time=time,
        issued=(np.searchsorted(dates, issue_times, side="right") - 1)[issue],
        arrivals=Arrivals.on(known, len(dates)),
        symbol=symbol,
        regime=_numbered(rows["regime"], regimes)[position]
        if len(regimes) > 1
        else np.broadcast_to(0, len(time)),
        prediction=prediction,
        lower=np.where(crossed, upper, lower) if crossed.any() else lower,
        upper=np.where(crossed, lower, upper) if crossed.any() else upper,
        crossed=crossed,
        scale=column("scale"),
        outcome=outcome,
        adjustment=column("adjustment") if adjusted else np.broadcast_to(1.0, len(time)),
        logarithm=rows["derived"].to_numpy(bool)[position] & (policy.target == "log_return"),
        probabilities=probabilities,
        quantile_maps=None if maps is None or maps.array.isna().all() else maps,
        prices=quotes,
        returns=returns,
        ranges=ranges,
        outcome_time=told,
        stated=_stated(rows, position, lead),
        numbers={
            name: column(PREFIX + name) for name, it in features.items() if it.dtype.kind == "f"
        },
        categories={
            name: Categories(np.asarray(it.cat.codes, np.int64)[position], tuple(it.cat.categories))
            for name, it in features.items()
            if it.dtype.kind != "f"
        },
        limits=policy.limits,
    )


def _stated(rows: pd.DataFrame, position: Ints, lead: Lead | None) -> Stated:
    def given(name: str, kind: str) -> np.ndarray | None:
        values = rows[name].to_numpy(kind) if name in rows else None
        return None if values is None or np.isnat(values).all() else values[position]

    def times(name: str) -> Times | None:
        return given(name, "datetime64[us]")

    def offsets(name: str) -> Offsets | None:
        values = given(name, "timedelta64[us]")
        return None if values is None else np.where(np.isnat(values), np.timedelta64(0), values)

    return Stated(
        lead=lead,
        target_time=times("target_time"),
        actual_time=times("actual_time"),
        target_offset=offsets("target_offset"),
        issue_offset=offsets("utc_offset"),
    )


def _refuse(rows: pd.DataFrame, bad: Bools, what: str) -> None:
    if bad.any():
        first = rows[bad].sort_values("line").iloc[0]
        raise InputError(
            f"{first['file']}: {bad.sum():,} rows have {what} (first: line {first['line']}, "
            f"{first['symbol']} {first['time']:%Y-%m-%d}). Correct or remove them."
        )


def _times(column: "pd.Series[pd.Timestamp]") -> Times:
    return column.to_numpy("datetime64[us]")


def _names(columns: "Iterable[pd.Series[str]]") -> tuple[str, ...]:
    """The unknown name, and then those present in alphabetical order."""
    names = {""}
    for values in map(_categorical, columns):
        counts = np.bincount(values.codes[values.codes >= 0])
        names.update(compress(values.categories.tolist(), counts.tolist()))
    return tuple(sorted(names))


def _numbered(column: "pd.Series[str]", names: Sequence[str]) -> Ints:
    values, number = _categorical(column), {name: place for place, name in enumerate(names)}
    numbers: Ints = np.array([*(number.get(it, 0) for it in values.categories.tolist()), 0])
    return numbers.take(np.asarray(values.codes, np.intp))


def _categorical(column: "pd.Series[str]") -> "pd.Categorical[Any]":
    values = column.array
    return values if isinstance(values, pd.Categorical) else pd.Categorical(values)


def _calendar(size: np.timedelta64, moments: Times) -> Times:
    """The first date from each moment at which something happened, and one before them all."""
    into_date = (moments - np.datetime64(0, "us")) % size
    dates = moments + (size - into_date) % size
    return np.unique(np.append(dates, (moments - into_date).min()))


def _moves(
    prices: Prices, quote: Ints, times: Times, dates: Times, symbols: int
) -> tuple[Entries | None, Entries | None]:
    """The log return to each date's last price, where it is not 0, and that price's log range."""
    if not len(quote):
        return None, None
    order = group_order(quote, len(times))[0]
    order = order[group_order(prices.symbol[order], symbols)[0]]
    symbol, date = prices.symbol[order], np.searchsorted(dates, times)[quote[order]]
    last = np.append((symbol[1:] != symbol[:-1]) | (date[1:] != date[:-1]), True)
    last &= ~np.isnan(prices.price[order])
    order, symbol, date = order[last], symbol[last], date[last]
    price = prices.price[order]
    move = np.nan_to_num(np.log(price[1:] / price[:-1]), copy=False)
    moved = np.flatnonzero((symbol[1:] == symbol[:-1]) & (move != 0)) + 1
    moved = moved[group_order(date[moved], len(dates))[0]]
    returns = Entries((len(dates), symbols), date[moved], symbol[moved], move[moved - 1])
    if np.isnan(prices.high_low).all():
        return returns, None
    return returns, replace(returns, value=np.nan_to_num(np.log(prices.high_low[order[moved]])))


def _classes(
    rows: pd.DataFrame, position: Ints, outcome: Floats, flat: float | None
) -> tuple[tuple[str, ...], Floats | None, Floats]:
    """The classes, each row's probabilities, and the outcomes with classes as their numbers."""
    if rows["probabilities"].array.isna().all():
        return (), None, outcome
    _refuse(rows, rows["probabilities"].isna().to_numpy(), "no class probabilities")
    table = pd.DataFrame(json.loads(f"[{','.join(rows['probabilities'])}]")).sort_index(axis=1)
    probabilities = table.to_numpy(np.float64, na_value=0.0)
    invalid = (probabilities < 0).any(axis=1) | ~(np.abs(probabilities.sum(axis=1) - 1) <= 0.02)
    _refuse(rows, invalid, "class probabilities that are negative or do not sum to 1")
    classes, label, move = tuple(table.columns), rows["label"].astype(object), rows["outcome"]
    if {"up", "down"} <= set(classes):
        if flat is None and "flat" in classes and (label.isna() & move.notna()).any():
            raise InputError("Set `flat`, the largest absolute return that counts as flat.")
        direction = np.select([move > (flat or 0), move < -(flat or 0)], ["up", "down"], "flat")
        direction = np.where(np.isin(direction, classes), direction, "down")
        label = label.fillna(pd.Series(direction, rows.index).where(move.notna()))
    else:
        label = label.fillna(move.map("{:g}".format, na_action="ignore"))
    number = pd.Index(classes).get_indexer(pd.Index(label))
    unknown = label.notna().to_numpy() & (number < 0)
    _refuse(rows, unknown, f"a label that is none of {', '.join(classes)}")
    return classes, probabilities[position], np.where(number < 0, np.nan, number)[position]

"""Builds a History from the rows that were known, and refuses rows that no method can use."""

import json
from collections.abc import Sequence
from datetime import timedelta

import numpy as np
import pandas as pd

from trueband.conformal.arrays import Bools, Floats, Ints, Times
from trueband.conformal.history import Arrivals, History
from trueband.errors import InputError

MAX_CELLS = 200_000_000  # dates times symbols in one stream


def assemble(
    rows: pd.DataFrame,
    prices: pd.DataFrame,
    *,
    step: timedelta,
    flat: float | None = None,
    symbols: Sequence[str] = ("",),
    regimes: Sequence[str] = ("",),
) -> History:
    """`symbols` and `regimes` are the names that earlier state already has numbers for."""
    _refuse_unusable(rows, prices)
    names = _extended(symbols, rows["symbol"], prices["symbol"])
    labels = _extended(regimes, rows["regime"])
    symbol, time = _numbered(rows["symbol"], names), _times(rows["time"])
    alphabetical = np.argsort(np.argsort(np.array(names)))
    issue, issue_times = pd.factorize(time, sort=True)
    position = np.argsort(issue * len(names) + alphabetical[symbol])
    issue, symbol = issue[position], symbol[position]
    time = issue_times[issue]

    def column(name: str) -> Floats:
        values = rows[name].to_numpy(np.float64)
        return values if np.isnan(values).all() else values[position]

    classes, probabilities, outcome = _classes(rows, position, column("outcome"), flat)
    lower, upper, prediction = column("lower"), column("upper"), column("prediction")
    has_outcome = ~np.isnan(outcome)
    quote, price_times = pd.factorize(_times(prices["time"]), sort=True)
    size = np.timedelta64(step)
    # Without an as-of date the newest outcomes count as known, though no calendar has their day.
    outcome_time = _times(rows["outcome_time"])[position][has_outcome]
    outcome_time[np.isnat(outcome_time)] = price_times.max(initial=time[-1]) + size
    arrival, outcome_times = pd.factorize(outcome_time)
    steps = _calendar(size, np.concatenate([issue_times, outcome_times, price_times]))
    if len(steps) * len(names) > MAX_CELLS:
        raise InputError(
            f"{len(steps):,} dates by {len(names) - 1:,} symbols is over the limit of "
            f"{MAX_CELLS:,} for one stream. Use a shorter history or a longer `step`."
        )
    known = np.full(len(time), len(steps))
    known[has_outcome] = np.searchsorted(steps, outcome_times)[arrival]
    crossed = lower > upper
    return History(
        steps=steps,
        symbols=names,
        regimes=labels,
        classes=classes,
        position=position,
        time=time,
        issued=(np.searchsorted(steps, issue_times, side="right") - 1)[issue],
        arrivals=Arrivals.at(known, len(steps)),
        symbol=symbol,
        regime=_numbered(rows["regime"], labels)[position],
        prediction=prediction,
        lower=np.where(crossed, upper, lower) if crossed.any() else lower,
        upper=np.where(crossed, lower, upper) if crossed.any() else upper,
        crossed=crossed,
        scale=column("scale"),
        outcome=outcome,
        probabilities=probabilities,
        returns=_returns(prices, quote, price_times, steps, names) if len(prices) else None,
    )


def _refuse_unusable(rows: pd.DataFrame, prices: pd.DataFrame) -> None:
    for name in ("prediction", "lower", "upper", "outcome", "scale"):
        _refuse(rows, np.isinf(rows[name].to_numpy(np.float64)), f"an infinite {name}")
    _refuse(rows, (rows["scale"] < 0).to_numpy(), "a negative scale")
    early = (rows["outcome_time"] <= rows["time"]).to_numpy()
    _refuse(rows, early, "an outcome_time that is not after the forecast's time")
    price = prices["price"].to_numpy(np.float64)
    _refuse(prices, ~(np.isfinite(price) & (price > 0)), "a price that is not a positive number")
    if len(prices) and set(rows["symbol"].unique()).isdisjoint(prices["symbol"].unique()):
        raise InputError(
            f"No symbol of the forecasts, such as {rows['symbol'].iloc[0]}, is among the prices' "
            f"symbols, such as {prices['symbol'].iloc[0]}. Spell them alike in both."
        )
    derived = rows.loc[rows["derived"], ["prediction", "lower", "upper", "outcome"]].abs().median()
    if derived[["prediction", "lower", "upper"]].min() > 10 * derived["outcome"] > 0:
        raise InputError(
            f"Forecasts are typically {derived.iloc[:3].min():.3g} in size, but the outcomes "
            f"derived from prices are {derived['outcome']:.3g}. Give returns as decimals, set "
            '`target = "price"` if they forecast the price itself, or add an outcome column.'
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


def _extended(numbered: Sequence[str], *columns: "pd.Series[str]") -> tuple[str, ...]:
    present = {name for column in columns for name in column.dropna().unique()}
    return (*numbered, *sorted(present.difference(numbered)))


def _numbered(column: "pd.Series[str]", names: Sequence[str]) -> Ints:
    values = column.astype("category").cat
    numbers = np.maximum(pd.Index(names).get_indexer(values.categories), 0)
    return np.append(numbers, 0)[values.codes.to_numpy()]


def _calendar(size: np.timedelta64, moments: Times) -> Times:
    """The first step from each moment at which something happened, and one before them all."""
    into_step = (moments - np.datetime64(0, "us")) % size
    steps = moments + (size - into_step) % size
    return np.unique(np.append(steps, (moments - into_step).min()))


def _returns(
    prices: pd.DataFrame, quote: Ints, times: Times, steps: Times, names: Sequence[str]
) -> Floats:
    """Steps by symbols: the log return from the price before to each step's last, else 0."""
    first_steps = np.searchsorted(steps, times)
    step, symbol = first_steps[quote], _numbered(prices["symbol"], names)
    order = slice(None) if (steps[first_steps] == times).all() else np.argsort(quote)
    table = np.full((len(steps), len(names)), np.nan)
    table[step[order], symbol[order]] = prices["price"].to_numpy()[order]
    before = pd.DataFrame(table).ffill().shift().to_numpy()
    return np.ascontiguousarray(np.nan_to_num(np.log(table / before), copy=False))


def _classes(
    rows: pd.DataFrame, position: Ints, outcome: Floats, flat: float | None
) -> tuple[tuple[str, ...], Floats | None, Floats]:
    """The classes, each row's probabilities, and the outcomes with classes as their numbers."""
    if rows["probabilities"].isna().all():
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

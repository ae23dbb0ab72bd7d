"""Builds a model's history from the rows and prices that were known."""

import json
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trueband.artifact.features import PREFIX
from trueband.artifact.lead import Lead
from trueband.conformal.arrays import Bools, Floats, Ints, Times
from trueband.conformal.codes import calendar, names_in, narrow, numbered, time_codes
from trueband.conformal.history import Arrivals, Categories, Coded, History, ModelHistory
from trueband.conformal.known import KnownModel, raw_quantiles
from trueband.conformal.limits import Limits
from trueband.conformal.market import Market
from trueband.conformal.targets import Offsets, Stated, declared_lead
from trueband.errors import InputError

if TYPE_CHECKING:
    from trueband.settings.policy import Policy

_TIME = "datetime64[us]"


def assemble_model(known: KnownModel, policy: "Policy") -> ModelHistory:
    """Turn one model's rows into arrays. They must have passed `refuse_unusable`.

    Args:
        known: At least one row for each horizon. An outcome that is NaN never matures, whatever
            its `outcome_time`.
        policy: Gives the length of a date, the features, the outcome's limits and `flat`.
    """
    rows, shared = known.rows, list(known.shared_prices())
    symbols = names_in([rows["symbol"], *(prices["symbol"] for prices, _ in shared)])
    size, markets = np.timedelta64(policy.step_length), dict[int, Market]()
    for prices, streams in shared:
        markets |= dict.fromkeys(streams, Market.of(prices, symbols, size))
    columns = _Columns(known, symbols)
    return ModelHistory(
        {
            horizon: _history(columns, stream, markets[stream], policy)
            for stream, horizon in enumerate(known)
        }
    )


class _Columns:
    """A model's columns in the order of stream, time and symbol. Each is sorted once, for all."""

    def __init__(self, known: KnownModel, symbols: tuple[str, ...]) -> None:
        self.known, self.symbols, rows = known, symbols, known.rows
        symbol = numbered(rows["symbol"], symbols)
        issue, self.issue_times = time_codes(rows["time"].to_numpy(_TIME))
        moment = known.stream * np.int64(len(self.issue_times)) + issue
        self.order = narrow(np.argsort(moment * len(symbols) + symbol, kind="stable"))
        self.symbol, self.issue = symbol[self.order], issue[self.order]
        told, times = time_codes(rows["outcome_time"].to_numpy(_TIME))
        self.told = Coded(told[self.order], np.append(times, np.datetime64("NaT", "us")))
        self.regimes = names_in([rows["regime"]])
        self.regime = np.broadcast_to(0, len(rows))
        if len(self.regimes) > 1:
            self.regime = numbered(rows["regime"], self.regimes)[self.order]
        self.has_classes = known.holds(~np.asarray(rows["probabilities"].array.isna()))
        self.levels = raw_quantiles(rows.columns)
        self._sorted: dict[str, Any] = {}

    def _sort(self, name: str, kind: str) -> Any:
        """Sort a column. None if there is no such column, or no value in it."""
        if name not in self.known.rows:
            return None
        column = self.known.rows[name]
        values = column.cat.codes.to_numpy() if kind == "codes" else column.to_numpy(kind)
        if _is_empty(values):
            return None
        # Zero throughout is the usual forecast of returns.
        if name == "prediction" and not values.view(np.int64).any():
            return np.broadcast_to(0.0, len(values))
        return values[self.order]

    def of(self, span: slice, name: str, kind: str = "float64") -> Any:
        """Return a stream's part of a column, or None if that has no value."""
        if name not in self._sorted:
            self._sorted[name] = self._sort(name, kind)
        values = self._sorted[name]
        return None if values is None or _is_empty(values[span]) else values[span]


def _is_empty(values: Any) -> bool:
    """Whether all of at least one value are missing. Most often the first says no."""
    return bool(values[0] != values[0] and np.isnan(values).all())


def _history(columns: _Columns, stream: int, market: Market, policy: "Policy") -> History:
    """Turn one horizon's rows into arrays."""
    known, size = columns.known, np.timedelta64(policy.step_length)
    span, rows = known.spans[stream], known.rows
    position = columns.order[span] - span.start if span.start else columns.order[span]
    time = columns.issue_times[columns.issue[span]]

    def column(name: str, otherwise: Any = np.nan, kind: str = "float64") -> Any:
        values = columns.of(span, name, kind)
        return np.broadcast_to(otherwise, len(time)) if values is None else values

    classes, probabilities, outcome = tuple[str, ...](), None, column("outcome")
    if columns.has_classes[stream]:
        classes, probabilities, outcome = _classes(rows.iloc[span], position, policy.recipe.flat)
        if policy.features or policy.limits != Limits():
            raise InputError(
                "A log of class probabilities uses no `features`, `floor`, `cap` or `integer`. "
                "Remove them."
            )
    told = Coded(columns.told.codes[span], columns.told.times)
    dates, issued, arrivals = _on_calendar(time, told, ~np.isnan(outcome), market.times, size)
    returns, ranges = market.moves_on(dates)
    lower, upper = column("lower"), column("upper")
    crossed, never = lower > upper, np.broadcast_to(False, len(time))
    quantiles = {level: columns.of(span, name) for level, name in columns.levels.items()}
    features = {name: rows[PREFIX + name] for name in policy.features}
    return History(
        dates=dates,
        symbols=columns.symbols,
        regimes=columns.regimes,
        classes=classes,
        position=position,
        time=time,
        issued=issued,
        arrivals=arrivals,
        symbol=columns.symbol[span],
        regime=columns.regime[span],
        prediction=column("prediction"),
        lower=np.where(crossed, upper, lower) if crossed.any() else lower,
        upper=np.where(crossed, lower, upper) if crossed.any() else upper,
        crossed=crossed if crossed.any() else never,
        scale=column("scale"),
        outcome=outcome,
        adjustment=column("adjustment", 1.0),
        logarithm=column("derived", kind="bool") if policy.target == "log_return" else never,
        probabilities=probabilities,
        quantiles={level: it for level, it in quantiles.items() if it is not None},
        price_digests=(market.times, market.hashes),
        returns=returns,
        ranges=ranges,
        outcome_codes=told,
        stated=_stated(
            partial(columns.of, span), declared_lead(known.horizons[stream], policy.calendar)
        ),
        numbers={
            name: column(PREFIX + name) for name, it in features.items() if it.dtype.kind == "f"
        },
        categories={
            name: Categories(
                column(PREFIX + name, kind="codes").astype(np.int64), tuple(it.cat.categories)
            )
            for name, it in features.items()
            if it.dtype.kind != "f"
        },
        limits=policy.limits,
    )


def _on_calendar(
    time: Times, told: Coded, has_outcome: Bools, price_times: Times, size: np.timedelta64
) -> tuple[Times, Ints, Arrivals]:
    """Return a stream's dates, each row's date of issue, and the dates on which outcomes arrive."""
    used = np.zeros(len(told.times), bool)
    used[told.codes[has_outcome]] = True
    outcome_times = told.times[used]
    # Without an as-of date the newest outcomes count as known, though no calendar has their day.
    outcome_times[np.isnat(outcome_times)] = price_times.max(initial=time[-1]) + size
    firsts = np.flatnonzero(np.append(True, time[1:] != time[:-1]))
    dates = calendar(size, np.concatenate([time[firsts], outcome_times, price_times]))
    arrival = np.zeros(len(used), np.int32)
    arrival[used] = np.searchsorted(dates, outcome_times)
    arrivals = Arrivals.on(np.where(has_outcome, arrival[told.codes], len(dates)), len(dates))
    issued = narrow(np.searchsorted(dates, time[firsts], side="right") - 1)
    return dates, np.repeat(issued, np.diff(firsts, append=len(time))), arrivals


def _stated(given: Callable[[str, str], Any], lead: Lead | None) -> Stated:
    def offsets(name: str) -> Offsets | None:
        values = given(name, "timedelta64[us]")
        return None if values is None else np.where(np.isnat(values), np.timedelta64(0), values)

    return Stated(
        lead=lead,
        target_time=given("target_time", _TIME),
        actual_time=given("actual_time", _TIME),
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


def _classes(
    rows: pd.DataFrame, position: Ints, flat: float | None
) -> tuple[tuple[str, ...], Floats, Floats]:
    """The classes, each row's probabilities, and the outcomes with classes as their numbers."""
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

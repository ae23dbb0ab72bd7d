"""Builds a model's history from the rows and prices that were known."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from trueband.artifact.features import PREFIX
from trueband.artifact.lead import Lead
from trueband.conformal.arrays import Bools, Floats, Ints, Times
from trueband.conformal.history import Arrivals, Categories, History, ModelHistory, Prices
from trueband.conformal.known import KnownModel
from trueband.conformal.limits import Limits
from trueband.conformal.quantile import group_order
from trueband.conformal.tables import Entries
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
    symbols = _names([rows["symbol"], *(prices["symbol"] for prices, _ in shared)])
    size, markets = np.timedelta64(policy.step_length), {}
    for prices, streams in shared:
        markets |= dict.fromkeys(streams, _Market.of(prices, symbols, size))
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
        symbol = _numbered(rows["symbol"], symbols)
        issue, self.issue_times = _time_codes(_times(rows["time"]))
        self.order = _narrow(
            np.argsort(
                (known.stream * np.int64(len(self.issue_times)) + issue) * len(symbols) + symbol,
                kind="stable",
            )
        )
        self.symbol, self.issue = symbol[self.order], issue[self.order]
        self.regimes = _names([rows["regime"]])
        self.regime = np.broadcast_to(np.int64(0), len(rows))
        if len(self.regimes) > 1:
            self.regime = _numbered(rows["regime"], self.regimes)[self.order]
        self.has_classes = known.holds(~np.asarray(rows["probabilities"].array.isna()))
        self.derived = rows["derived"].to_numpy(bool)[self.order]
        self.quantiles = _quantiles(rows["quantiles"], self.order) if "quantiles" in rows else {}
        self._sorted: dict[str, Any] = {}

    def _sort(self, name: str, kind: str) -> Any:
        """Sort a column. None if there is no such column, or no value in it."""
        if name not in self.known.rows:
            return None
        column = self.known.rows[name]
        values = column.cat.codes.to_numpy() if kind == "codes" else column.to_numpy(kind)
        return None if np.isnan(values).all() else values[self.order]

    def of(self, span: slice, name: str, kind: str = "float64") -> Any:
        """Return a stream's part of a column, or None if that has no value."""
        if name not in self._sorted:
            self._sorted[name] = self._sort(name, kind)
        values = self._sorted[name]
        return None if values is None or np.isnan(values[span]).all() else values[span]


def _history(columns: _Columns, stream: int, market: "_Market", policy: "Policy") -> History:
    """Turn one horizon's rows into arrays."""
    known, size = columns.known, np.timedelta64(policy.step_length)
    span, rows = known.spans[stream], known.rows
    position, issue = columns.order[span] - np.int64(span.start), columns.issue[span]
    time = columns.issue_times[issue]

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
    # Without an as-of date the newest outcomes count as known, though no calendar has their day.
    told, has_outcome = (
        column("outcome_time", np.datetime64("NaT", "us"), _TIME),
        ~np.isnan(outcome),
    )
    outcome_time = told[has_outcome]
    outcome_time[np.isnat(outcome_time)] = market.times.max(initial=time[-1]) + size
    arrival, outcome_times = _time_codes(outcome_time)
    del outcome_time
    firsts = np.flatnonzero(np.diff(issue, prepend=-1))
    dates = _calendar(size, np.concatenate([time[firsts], outcome_times, market.times]))
    arrived = np.full(len(time), len(dates), np.int64)
    arrived[has_outcome] = _narrow(np.searchsorted(dates, outcome_times))[arrival]
    issued = _narrow(np.searchsorted(dates, time[firsts], side="right") - 1)
    returns, ranges = market.moves_on(dates)
    lower, upper = column("lower"), column("upper")
    crossed = lower > upper
    features = {name: rows[PREFIX + name] for name in policy.features}
    return History(
        dates=dates,
        symbols=columns.symbols,
        regimes=columns.regimes,
        classes=classes,
        position=position,
        time=time,
        issued=np.repeat(issued, np.diff(firsts, append=len(time))),
        arrivals=Arrivals.on(arrived, len(dates)),
        symbol=columns.symbol[span],
        regime=columns.regime[span],
        prediction=column("prediction"),
        lower=np.where(crossed, upper, lower) if crossed.any() else lower,
        upper=np.where(crossed, lower, upper) if crossed.any() else upper,
        crossed=crossed,
        scale=column("scale"),
        outcome=outcome,
        adjustment=column("adjustment", 1.0),
        logarithm=columns.derived[span] & (policy.target == "log_return"),
        probabilities=probabilities,
        quantiles={
            level: it[span]
            for level, it in columns.quantiles.items()
            if not np.isnan(it[span]).all()
        },
        prices=market.prices,
        returns=returns,
        ranges=ranges,
        outcome_time=told,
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


def _quantiles(maps: "pd.Series[Any]", order: Ints) -> dict[float, Floats]:
    """Unpack the raw quantiles: an array for each probability, in rising order."""
    if maps.array.isna().all():
        return {}
    numbers = pa.map_(pa.float64(), pa.float64())
    column = pa.table({"maps": maps}, pa.schema({"maps": numbers}))["maps"]
    pairs = column.combine_chunks().cast(pa.list_(numbers.field(0)))
    place = np.empty(len(order), np.intp)
    place[order] = np.arange(len(order))
    levels, values = pairs.flatten().flatten()
    level, probabilities = pd.factorize(levels.to_numpy(), sort=True, size_hint=100)
    table = np.full((len(probabilities), len(pairs)), np.nan)
    table[level, np.repeat(place, pairs.value_lengths().fill_null(0))] = values.to_numpy(
        zero_copy_only=False
    )
    return dict(zip(probabilities.tolist(), table, strict=True))


def _refuse(rows: pd.DataFrame, bad: Bools, what: str) -> None:
    if bad.any():
        first = rows[bad].sort_values("line").iloc[0]
        raise InputError(
            f"{first['file']}: {bad.sum():,} rows have {what} (first: line {first['line']}, "
            f"{first['symbol']} {first['time']:%Y-%m-%d}). Correct or remove them."
        )


def _times(column: "pd.Series[pd.Timestamp]") -> Times:
    return column.to_numpy(_TIME)


def _narrow(numbers: Any) -> Ints:
    narrow: Ints = numbers.astype(np.int64)
    return narrow


def _time_codes(times: Times) -> tuple[Ints, Times]:
    """A number for each time, and the times in rising order, which is that of their numbers."""
    code, ticks = pd.factorize(times.view(np.int64), size_hint=min(len(times), 30_000))
    ordered = np.sort(ticks)
    return _narrow(ordered.searchsorted(ticks))[code], ordered.view(_TIME)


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


@dataclass(frozen=True, eq=False)
class _Market:
    """The prices that some streams share, with their moves on the dates that have any price."""

    prices: Prices
    times: Times  # the distinct ones
    dates: Times
    returns: Entries | None  # the log return to each date's last price, where it is not 0
    ranges: Floats | None  # that price's log range

    @classmethod
    def of(cls, table: pd.DataFrame, symbols: Sequence[str], size: np.timedelta64) -> "_Market":
        ranged = "high_low" in table and table["high_low"].count()
        prices = Prices(
            _numbered(table["symbol"], symbols),
            _times(table["time"]),
            table["price"].to_numpy(np.float64),
            table["high_low"].to_numpy(np.float64)
            if ranged
            else np.broadcast_to(np.nan, len(table)),
        )
        quote, times = _time_codes(prices.time)
        if not len(quote):
            return cls(prices, times, times, None, None)
        dates = _calendar(size, times)
        order = group_order(quote, len(times))[0]
        order = order[group_order(prices.symbol[order], len(symbols))[0]]
        symbol, date = prices.symbol[order], _narrow(np.searchsorted(dates, times))[quote[order]]
        last = np.append((symbol[1:] != symbol[:-1]) | (date[1:] != date[:-1]), True)
        last &= ~np.isnan(prices.price[order])
        if not last.all():
            order, symbol, date = order[last], symbol[last], date[last]
        move = _log_returns(prices.price[order])
        moved = np.flatnonzero((symbol[1:] == symbol[:-1]) & (move != 0)) + 1
        moved = moved[group_order(date[moved], len(dates))[0]]
        returns = Entries((len(dates), len(symbols)), date[moved], symbol[moved], move[moved - 1])
        ranges = np.nan_to_num(np.log(prices.high_low[order[moved]])) if ranged else None
        return cls(prices, times, dates, returns, ranges)

    def moves_on(self, dates: Times) -> tuple[Entries | None, Entries | None]:
        """Return the returns and the ranges on a stream's dates, which include the prices'."""
        if (returns := self.returns) is None:
            return None, None
        returns = replace(returns, shape=(len(dates), returns.shape[1]))
        if not np.array_equal(dates[: len(self.dates)], self.dates):
            returns = replace(returns, date=_narrow(dates.searchsorted(self.dates))[returns.date])
        return returns, None if self.ranges is None else replace(returns, value=self.ranges)


def _log_returns(price: Floats) -> Floats:
    ratio = price[1:] / price[:-1]
    return np.nan_to_num(np.log(ratio, out=ratio), copy=False)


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

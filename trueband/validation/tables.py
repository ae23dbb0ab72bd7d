"""The derived columns and summaries that the built-in suites set their bounds on."""

import json
import math
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trueband.conformal.arrays import Bools, Ints, Times, median
from trueband.conformal.known import KnownModel
from trueband.validation.finding import day, locate
from trueband.validation.quotes import JUMP
from trueband.validation.series import apart, given, symbol_codes, time_codes
from trueband.validation.suites import Columns
from trueband.validation.suspects import KeptOut

RECENT_DATES = 20
# Intraday data may not have met a long weekend yet.
SHORTEST_PAUSE = pd.Timedelta(days=3)
_DAY = pd.Timedelta(days=1)
# A row of zeros stands for the sound rows, so that a pass is recorded too.
_SOUND: Columns = {"odd": [0], "dead": [0]}
_UNPAIRED: Columns = {"priced": [np.nan], "size_ratio": [np.nan]}


def numbers(column: pd.Series) -> NDArray[np.float64]:
    """A column as floats. An unused one may arrive with any type."""
    return column.to_numpy(dtype=float, na_value=np.nan)


def _times(column: pd.Series) -> Times:
    """A column as times. An unused one may arrive with any type."""
    return (column if column.dtype.kind == "M" else pd.to_datetime(column)).to_numpy("M8[us]")


def _key(symbol: Ints, time: pd.Series) -> NDArray[np.float64]:
    """One number for each symbol and time, far quicker to test than the pair."""
    code, times = time_codes(time)
    key = symbol * np.float64(len(times))
    key += code
    key[(symbol < 0) | (code < 0)] = np.nan
    return key


def forecast_rows(rows: pd.DataFrame, stream: Ints) -> dict[str, Any]:
    """What is tested of each row. `stream` keeps the keys of several streams apart."""
    prediction, lower, upper, outcome, scale = (
        numbers(rows[name]) for name in ("prediction", "lower", "upper", "outcome", "scale")
    )
    classes = given(rows["probabilities"])
    error = np.broadcast_to(np.nan, len(rows))
    if classes.any():
        errors = [_probability_error(it) for it in rows["probabilities"][classes].tolist()]
        error = error.copy()
        error[classes] = np.round(errors, 9)  # so that a sum of 0.98 is within 0.02
    magnitude = np.abs(prediction)
    for values in (lower, upper, outcome, scale):
        np.fmax(magnitude, np.abs(values), out=magnitude)
    has_forecast = ~np.isnan(prediction) | ~np.isnan(lower) | classes
    derived = {
        "key": _key(apart(stream, symbol_codes(rows)), rows["time"]),
        "forecast": np.where(has_forecast & (np.isnan(lower) == np.isnan(upper)), 1.0, np.nan),
        "magnitude": magnitude,
        "scale": scale,
        "probability_error": error,
        "delay": (_times(rows["outcome_time"]) - _times(rows["time"])) / np.timedelta64(1, "D"),
    }
    placed = {name: rows[name].array for name in ("symbol", "time", "file", "line")}
    return placed | derived


def part(table: Columns, chosen: slice | Bools) -> Columns:
    """Some rows of a table."""
    return {str(name): it[chosen] for name, it in table.items()}


def _probability_error(text: str) -> float:
    """How far a row's probabilities are from summing to 1. Infinite if any is unusable."""
    try:
        values = json.loads(text).values()
        return float(abs(sum(values) - 1)) if all(0 <= p <= 1 for p in values) else math.inf
    except (AttributeError, TypeError, ValueError):
        return math.inf


def price_rows(rows: pd.DataFrame) -> pd.DataFrame:
    # NaN passes every bound, so it is tested as zero.
    key = _key(symbol_codes(rows), rows["time"])
    return rows.assign(key=key, price_or_zero=np.nan_to_num(numbers(rows["price"])))


def pairings(known: KnownModel) -> list[Columns]:
    """A row for each stream: whether its forecasts and prices are of the same things and unit."""
    found, rows = [_UNPAIRED] * len(known), known.rows
    for prices, streams in known.shared_prices():
        if prices.empty or rows.empty:
            continue
        theirs, symbol = set(prices["symbol"].dropna().unique()), rows["symbol"].array
        derived = rows["derived"].to_numpy(bool)
        columns = [numbers(rows[it]) for it in ("prediction", "lower", "upper", "outcome")]
        for stream in streams:
            span = known.spans[stream]
            ours = set(symbol[span].unique().dropna())
            *forecasts, outcome = (_typical_size(it[span][derived[span]]) for it in columns)
            forecast = np.fmin.reduce(forecasts)
            fields = {
                "priced": len(ours & theirs),
                "symbol": min(ours, default=""),
                "priced_symbol": min(theirs, default=""),
                "size_ratio": forecast / outcome if outcome > 0 else np.nan,
                "forecast": forecast,
                "outcome": outcome,
            }
            found[stream] = _one_row(fields)
    return found


def _typical_size(values: NDArray[np.float64]) -> float:
    sizes = np.abs(values[~np.isnan(values)])
    return median(sizes) if len(sizes) else np.nan


def _one_row(fields: dict[str, Any]) -> Columns:
    return {name: [it] for name, it in fields.items()}


def screening(screened: KeptOut, since: datetime | None = None) -> list[dict[str, Columns]]:
    """The tables on a stream's suspects, one for each reason so that each gets its own finding."""
    # The prices' own suite tells of their jumps, once for all streams.
    found = [{"feed": _one_row({"dead": 1, "why": screened.stale}) if screened.stale else _SOUND}]
    for name, rows in {"suspects": screened.suspects, "doubts": screened.doubts}.items():
        groups: list[Columns] = []
        if len(rows):
            columns = {it: rows[it].to_numpy() for it in rows.columns} | {"odd": np.ones(len(rows))}
            new = ~(columns["time"] < np.datetime64(since, "us"))
            reasons = sorted(set(columns["reason"][new]) - {JUMP})
            groups = [part(columns, new & (columns["reason"] == it)) for it in reasons]
        found += [{name: group} for group in groups or [_SOUND]]
    return found


def actual_rows(rows: pd.DataFrame) -> pd.DataFrame:
    key = _key(symbol_codes(rows), rows["time"])
    return rows.assign(key=key, magnitude=np.abs(numbers(rows["value"])))


def freshness(times: pd.Series, as_of: datetime, latest: Any = pd.NaT) -> dict[str, Any]:
    """`lateness` is the data's age as a multiple of its own usual longest pause."""
    return _freshness(len(times), time_codes(times)[1], as_of, latest)


def _freshness(count: int, dates: Times, as_of: datetime, latest: Any) -> dict[str, Any]:
    fields = {"row_count": count, "as_of": day(as_of), "lateness": np.nan}
    if not len(dates):
        return fields
    gaps, last = np.diff(dates), pd.Timestamp(dates[-1])
    pause = pd.Timedelta(np.sort(gaps)[math.ceil(0.99 * (len(gaps) - 1))]) if len(gaps) else _DAY
    lateness = (as_of - (latest if pd.notna(latest) and latest > last else last)) / max(
        pause, SHORTEST_PAUSE
    )
    return fields | {"last": day(last), "age": (as_of - last) / _DAY, "lateness": lateness}


def forecast_summaries(known: KnownModel, as_of: datetime, ahead: timedelta) -> list[Columns]:
    """A row for each stream: freshness and completeness. Its rows must be in time order.

    `ahead` is the whole log's `outcomes_ahead`.
    """
    rows, found = known.rows, []
    symbols, time, due = (
        pd.Categorical(rows["symbol"]),
        _times(rows["time"]),
        _times(rows["outcome_time"]),
    )
    keyed, answered = (
        (symbols.codes >= 0) & ~np.isnat(time),
        given(rows["outcome"]) | given(rows["label"]),
    )
    # The rows may be as of the end of time, when even a target in the future has passed.
    overdue = rows["overdue"].to_numpy(dtype=bool, na_value=False) & ~(due > np.datetime64(as_of))
    for span in known.spans:
        at = span.start + np.flatnonzero(keyed[span])
        issued, date = np.unique(time[at], return_inverse=True)
        # A log that is written only once outcomes are in is fresh while they keep coming. Its
        # short horizons then wait for its long ones.
        moments = np.append(due[at[answered[at]]], issued[-1:] + np.timedelta64(ahead))
        latest = pd.Timestamp(np.fmax.reduce(moments, initial=np.datetime64("NaT", "us")))
        fields = _freshness(len(at), issued, as_of, latest)
        fields |= _missing_symbols(symbols.codes[at], symbols.categories, date)
        found.append(_one_row(fields | _overdue(rows, at, date, answered[at], overdue[at])))
    return found


def _missing_symbols(codes: Ints, symbols: pd.Index, date: NDArray[np.intp]) -> dict[str, Any]:
    """The recent symbols that are silent for longer than ever before.

    Each is held to its own calendar, so stocks are not missing on a day when only crypto trades.
    """
    symbol, names = pd.factorize(codes)
    order = np.argsort(symbol, kind="stable")
    symbol, own = symbol[order], date[order]
    follows = np.flatnonzero(symbol[1:] == symbol[:-1]) + 1
    last, longest = np.zeros(len(names), int), np.full(len(names), np.nan)
    np.maximum.at(last, symbol, own)
    np.fmax.at(longest, symbol[follows], np.maximum(own[follows] - own[follows - 1], 1.0))
    silence = date.max(initial=0) - last
    recent = silence < RECENT_DATES
    missing = recent & (silence >= longest)
    count = int(missing.sum())
    return {
        "symbols": int(recent.sum()),
        "missing": count,
        "missing_share": count / recent.sum() if count > 1 else 0.0,  # one is a delisting
        "first_missing": symbols[names[missing.argmax()]] if count else None,
    }


def _overdue(
    rows: pd.DataFrame, at: Ints, date: NDArray[np.intp], known: Bools, overdue: Bools
) -> dict[str, Any]:
    """The share of outcomes overdue, lately or in the whole window, whichever is higher.

    The arrays are of the rows `at`.
    """
    if not overdue.any():
        return {"overdue_share": 0.0}
    due = known | overdue
    spans = {"rows": due, "recent rows": due & (date > date[due].max() - RECENT_DATES)}
    span = max(spans, key=lambda name: overdue[spans[name]].mean())
    late = overdue & spans[span]
    return {
        "span": span,
        "due": spans[span].sum(),
        "overdue": late.sum(),
        "overdue_share": late.sum() / spans[span].sum(),
        "first_overdue": locate(rows.iloc[int(at[late.argmax()])].to_dict()),
    }


def fold_summary(folds: pd.DataFrame, by_symbol: bool) -> Columns:
    """One row a fold: its roles, the symbols in both, and the dates between them."""
    fold, role, symbol, issued, known = (
        folds[name].to_numpy() for name in ("fold", "role", "symbol", "first_issued", "last_known")
    )
    summary = []
    for number in np.unique(fold).tolist() or [0]:
        fitted, held = ((fold == number) & (role == it) for it in ("calibration", "holdout"))
        shared, roles = sorted(set(symbol[fitted]) & set(symbol[held])), [fitted.any(), held.any()]
        summary.append(
            {
                "fold": number,
                "roles": int(sum(roles)),
                "shared": len(shared) if by_symbol else np.nan,
                "first_shared": shared[0] if shared else None,
                "gap": issued[held].min() - known[fitted].max() if all(roles) else np.nan,
            }
        )
    return {name: [it[name] for it in summary] for name in summary[0]}

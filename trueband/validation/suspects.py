"""Keeps suspect values and dead feeds out of a fit."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from trueband.conformal.arrays import Bools, Floats, Ints
from trueband.settings.policy import Policy
from trueband.validation.feeds import STALE_PRICE, Fault, feed_faults
from trueband.validation.finding import first_row, locate
from trueband.validation.quotes import Quotes
from trueband.validation.series import Series
from trueband.validation.wild import Column, wild_values

IMPOSSIBLE = "a return of -100% or less"
ACROSS_JUMP = "an outcome that spans a suspect price"
ACROSS_PAUSE = "an outcome that starts or ends at a stale price"
_NOUNS = {
    "outcome": "an outcome",
    "prediction": "a prediction",
    "lower": "a lower bound",
    "upper": "an upper bound",
    "scale": "a scale",
}
_PLACE = ["symbol", "time", "file", "line"]
_NONE = np.zeros(0, int)
_NOTHING = pd.DataFrame(columns=[*_PLACE, "reason", "source"]).astype({"time": "datetime64[us]"})


@dataclass(frozen=True, eq=False)
class Screened:
    """One stream's rows and prices as a fit may use them, and what was kept out."""

    rows: pd.DataFrame
    prices: pd.DataFrame
    suspects: pd.DataFrame  # symbol, time, file, line, reason, source (the kind of that file)
    stale: str | None  # why the feed counts as dead on its latest date, if it does
    doubts: pd.DataFrame  # as `suspects`, for rows that look wrong but stay in the fit
    paused: int  # outcomes left out in a pause too short to be named, such as a holiday
    junk: Bools  # the rows whose values say nothing about the stream's unit


def screen(rows: pd.DataFrame, prices: pd.DataFrame, policy: Policy) -> Screened:
    """Blank the outcomes that are suspect, and take the false moves out of the prices.

    The rows are one stream's, in any order, and keep their order, index and columns. Whether a
    value is kept out depends only on what was known when it arrived, and on MEMORY dates of that.
    """
    series = Series.of_forecasts(rows, policy.step_length)
    outcome = series.values(rows["outcome"])
    faults, maybe_real = list[Fault](), _NONE
    # Infinite values are for the critical expectations to refuse.
    with np.errstate(invalid="ignore", over="ignore"):
        if numeric := not rows["probabilities"].notna().any():
            prediction = series.values(rows["prediction"])
            faults, maybe_real = _wild(rows, series, outcome, prediction, policy)
        quotes = Quotes.of(prices, policy.step_length) if len(prices) else None
        across, from_prices = _across_prices(rows, series, outcome, quotes, policy)
        if numeric:
            faults += feed_faults(series, outcome, prediction, from_prices)
    faults += across

    answered = ~np.isnan(outcome)
    out = _marked(series, [fault.out for fault in faults])
    junk = np.zeros(len(rows), bool)
    junk[series.row[out & ~_marked(series, [maybe_real])]] = True
    out &= answered
    named = _marked(series, [fault.named for fault in faults])
    suspects = [_listed(rows, series, faults, named & out, "forecasts")]
    stale = _stale(rows, series, faults, answered)
    if quotes:
        every = np.ones(len(quotes.series), bool)
        suspects.append(_listed(prices, quotes.series, quotes.faults, every, "prices"))
        stale = _stale(prices, quotes.series, quotes.faults, every) or stale
    found = [table for table in suspects if len(table)]
    doubted = _marked(series, [fault.named for fault in faults if not len(fault.out)]) & ~out
    return Screened(
        rows=_blanked(rows, series.row[out]),
        prices=quotes.neutralised() if quotes else prices,
        suspects=pd.concat(found, ignore_index=True) if found else _NOTHING,
        stale=stale,
        doubts=_listed(rows, series, faults, doubted, "forecasts"),
        paused=int((out & ~named).sum()),
        junk=junk,
    )


def suspect_prices(prices: pd.DataFrame, policy: Policy) -> pd.DataFrame:
    """The prices among a stream's `suspects`, for a caller that has no stream."""
    quotes = Quotes.of(prices, policy.step_length)
    return _listed(prices, quotes.series, quotes.faults, np.ones(len(prices), bool), "prices")


def _wild(
    rows: pd.DataFrame, series: Series, outcome: Floats, prediction: Floats, policy: Policy
) -> tuple[list[Fault], Ints]:
    """The wild values of every column, and those of them that may be in another unit instead."""
    outcomes, faults, maybe_real = Column(series, outcome), [], [_NONE]
    for name, noun in _NOUNS.items():
        if not rows[name].notna().any():
            continue
        own = name == "outcome"
        wild = wild_values(
            outcomes if own else Column(series, series.values(rows[name])),
            outcomes,
            prediction if own else outcome,
            bound=name in ("lower", "upper"),
            returns=own and policy.target == "return",
        )
        reasons = {
            f"{noun} that looks like a code for a missing value": wild.codes,
            f"{noun} far beyond anything before it": wild.far,
            IMPOSSIBLE: wild.impossible,
        }
        faults += [Fault(reason, at, at, _NONE, own) for reason, at in reasons.items()]
        maybe_real += [wild.continued, wild.impossible[outcome[wild.impossible] != -1]]
    return faults, np.concatenate(maybe_real)


def _across_prices(
    rows: pd.DataFrame, series: Series, outcome: Floats, quotes: Quotes | None, policy: Policy
) -> tuple[list[Fault], Floats | None]:
    """The outcomes that span a suspect price, and the return that the prices give each row."""
    if quotes is None or not len(quotes.series):
        return [], None
    answered, derived = ~np.isnan(outcome), rows["derived"].to_numpy(bool)[series.row]
    comparable = policy.target != "price" and bool((answered & ~derived).any())
    if not (comparable or len(quotes.jumped) or len(quotes.stale)):
        return [], None
    spans = quotes.spans(rows, series, every=comparable)
    jumped = spans.at[spans.over(quotes.jumped)]
    jumped = jumped[answered[jumped]]
    faults = [Fault(ACROSS_JUMP, jumped, jumped, _NONE)]
    paused = spans[spans.on(quotes.stale)]
    # A log with sound outcomes of its own must go on widening the bands while prices are down.
    implied = quotes.price[paused.end] if policy.target == "price" else paused.change
    tolerance = 1e-4 if policy.target == "price" else 0.1
    same = np.abs(outcome[paused.at] - implied) <= tolerance * np.abs(implied)
    paused = paused[derived[paused.at] | same]
    named = np.concatenate([fault.named for fault in quotes.faults if fault.reason == STALE_PRICE])
    faults.append(Fault(ACROSS_PAUSE, paused.at, paused.at[paused.on(named)], _NONE))
    if not comparable:
        return faults, None
    from_prices = np.full(len(series), np.nan)
    from_prices[spans.at] = spans.change
    return faults, from_prices


def _marked(series: Series, parts: list[Ints]) -> Bools:
    marked = np.zeros(len(series), bool)
    for at in parts:
        marked[at] = True
    return marked


def _blanked(rows: pd.DataFrame, position: Ints) -> pd.DataFrame:
    if not len(position):
        return rows
    outcome = rows["outcome"].to_numpy(float, copy=True)
    outcome[position] = np.nan
    return rows.assign(outcome=outcome)


def _listed(
    table: pd.DataFrame, series: Series, faults: list[Fault], chosen: Bools, source: str
) -> pd.DataFrame:
    """The chosen rows that a fault names, in time order, each with its first fault's reason."""
    named = np.concatenate([_NONE, *(fault.named for fault in faults)])
    at, first = np.unique(named, return_index=True)
    if not chosen[at].any():
        return _NOTHING
    fault = np.repeat(np.arange(len(faults)), [len(fault.named) for fault in faults])[first]
    reasons = np.array([fault.reason for fault in faults], object)[fault[chosen[at]]]
    of_outcome = np.array([fault.of_outcome for fault in faults])[fault[chosen[at]]]
    rows = _places(table.iloc[series.row[at[chosen[at]]]], of_outcome, source)
    rows.insert(len(_PLACE), "reason", reasons)
    return rows.sort_values(["time", "symbol"], ignore_index=True)


def _places(rows: pd.DataFrame, of_outcome: Bools | bool, source: str) -> pd.DataFrame:
    """Where to correct each row. For an outcome that came from the actuals, that is there."""
    places = rows[_PLACE].astype({"symbol": "str", "file": "str"}).assign(source=source)
    if "actual_line" not in rows:
        return places
    actual = rows["actual_line"].notna().to_numpy() & of_outcome
    return places.assign(
        file=np.where(actual, rows["actual_file"], places["file"]),
        line=np.where(actual, rows["actual_line"].fillna(0), rows["line"]).astype(int),
        source=np.where(actual, "actuals", source),
    )


def _stale(table: pd.DataFrame, series: Series, faults: list[Fault], known: Bools) -> str | None:
    """What is wrong, if most of the values of the latest date come from a dead feed."""
    faults = [fault for fault in faults if len(fault.dead)]
    if not faults or not known.any():
        return None
    latest = known & (series.date == series.date[known].max())
    dead = _marked(series, [fault.dead for fault in faults]) & latest
    if 2 * dead.sum() <= latest.sum():
        return None
    fault = max(faults, key=lambda fault: latest[fault.dead].sum())
    rows = table.iloc[series.row[fault.dead[latest[fault.dead]]]]
    first = locate(first_row(_places(rows, True, "")))
    return (
        f"{dead.sum():,} of the latest date's {latest.sum():,} rows have {fault.reason} ({first})"
    )

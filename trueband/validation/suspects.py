"""Keeps suspect values and dead feeds out of a fit."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from trueband.conformal.arrays import Bools, Floats, Ints
from trueband.conformal.known import KnownModel
from trueband.settings.policy import Policy
from trueband.validation.feeds import STALE_PRICE, Fault, feed_faults
from trueband.validation.listing import NOTHING, both, dead_feeds, listed, listed_prices, marked
from trueband.validation.quotes import Quotes
from trueband.validation.series import Series, given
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
_NONE = np.zeros(0, int)


@dataclass(frozen=True, eq=False)
class KeptOut:
    """What screening found in one stream."""

    suspects: pd.DataFrame  # symbol, time, file, line, reason, source (the kind of that file)
    stale: str | None  # why the feed counts as dead on its latest date, if it does
    doubts: pd.DataFrame  # as `suspects`, for rows that look wrong but stay in the fit
    paused: int  # outcomes left out in a pause too short to be named, such as a holiday


@dataclass(frozen=True, eq=False)
class Screened:
    """A model's rows and prices as a fit may use them, and what was kept out."""

    known: KnownModel
    streams: dict[str, KeptOut]  # by horizon
    junk: Bools  # the rows whose values say nothing about their stream's unit


def screen(known: KnownModel, policy: Policy) -> Screened:
    """Blank the outcomes that are suspect, and take the false moves out of the prices.

    Each stream is judged alone. Its rows are in any order, and keep their order, index and columns.
    Whether a value is kept out depends only on what was known when it arrived, and on MEMORY dates
    of that.
    """
    rows, series = known.rows, Series.of_forecasts(known, policy.step_length)
    outcome, numeric = series.values(rows["outcome"]), ~known.holds(given(rows["probabilities"]))
    faults, maybe_real = list[Fault](), _NONE
    # Infinite values are for the critical expectations to refuse.
    with np.errstate(invalid="ignore", over="ignore"):
        markets, across, from_prices = _screen_prices(known, series, outcome, policy)
        if numeric.any():
            prediction = series.values(rows["prediction"])
            faults, maybe_real = _wild(rows, series, outcome, prediction, policy)
            faults += feed_faults(series, outcome, prediction, from_prices)
        if not numeric.all():
            faults = [fault.within(numeric[series.stream]) for fault in faults]
    faults += across

    answered = ~np.isnan(outcome)
    out = marked(series, [fault.out for fault in faults])
    junk = np.zeros(len(rows), bool)
    junk[series.row[out & ~marked(series, [maybe_real])]] = True
    out &= answered
    named = marked(series, [fault.named for fault in faults])
    doubted = marked(series, [fault.named for fault in faults if not len(fault.out)]) & ~out
    suspects, doubts = (
        listed(rows, series, faults, chosen, "forecasts") for chosen in (named & out, doubted)
    )
    dead = dead_feeds(rows, series, faults, answered)
    paused = np.bincount(series.stream[out & ~named], minlength=len(known)).tolist()
    kept_out = {
        horizon: KeptOut(
            suspects=both(suspects.get(stream, NOTHING), market.suspects),
            stale=market.stale or dead.get(stream),
            doubts=doubts.get(stream, NOTHING),
            paused=paused[stream],
        )
        for stream, (horizon, market) in enumerate(zip(known, markets, strict=True))
    }
    prices = tuple(it.neutralised for it in markets)
    screened = replace(known, rows=_blanked(rows, series.row[out]), prices=prices)
    return Screened(screened, kept_out, junk)


def suspect_prices(prices: pd.DataFrame, policy: Policy) -> pd.DataFrame:
    """The prices among a stream's `suspects`, for a caller that has no stream."""
    return listed_prices(Quotes.of(prices, policy.step_length))


class _Prices(NamedTuple):
    """A stream's prices with no false move, and what was found in them, as in `KeptOut`."""

    neutralised: pd.DataFrame
    suspects: pd.DataFrame = NOTHING
    stale: str | None = None


def _screen_prices(
    known: KnownModel, series: Series, outcome: Floats, policy: Policy
) -> tuple[list[_Prices], list[Fault], Floats | None]:
    """Judge each table of prices once. Gives each stream's, and `_across_prices` of all."""
    judged, faults, from_prices = list(map(_Prices, known.prices)), list[Fault](), None
    for table, streams in known.shared_prices():
        if not len(table):
            continue
        quotes = Quotes.of(table, policy.step_length)
        across, implied = _across_prices(known, series, outcome, quotes, streams, policy)
        faults += across
        if implied is not None:
            from_prices = implied if from_prices is None else np.fmax(from_prices, implied)
        dead = dead_feeds(table, quotes.series, quotes.faults, np.ones(len(quotes.series), bool))
        own = _Prices(quotes.neutralised(), listed_prices(quotes), dead.get(0))
        for stream in streams:
            judged[stream] = own
    return judged, faults, from_prices


def _wild(
    rows: pd.DataFrame, series: Series, outcome: Floats, prediction: Floats, policy: Policy
) -> tuple[list[Fault], Ints]:
    """The wild values of every column, and those of them that may be in another unit instead."""
    outcomes, faults, maybe_real = Column(series, outcome), [], [_NONE]
    for name, noun in _NOUNS.items():
        if not given(rows[name]).any():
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
    known: KnownModel,
    series: Series,
    outcome: Floats,
    quotes: Quotes,
    streams: list[int],
    policy: Policy,
) -> tuple[list[Fault], Floats | None]:
    """These streams' outcomes that span a suspect price, and the returns that the prices give."""
    rows, among = known.rows, np.isin(np.arange(len(known)), streams)
    answered, derived = ~np.isnan(outcome), rows["derived"].to_numpy(bool)[series.row]
    comparable = np.zeros(len(known), bool)
    comparable[series.stream[answered & ~derived]] = policy.target != "price"
    comparable &= among
    if not (len(quotes.series) and (comparable.any() or len(quotes.jumped) or len(quotes.stale))):
        return [], None
    spans = quotes.spans(rows, series, among, every=comparable)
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
    if not comparable.any():
        return faults, None
    from_prices = np.full(len(series), np.nan)
    from_prices[spans.at] = spans.change
    from_prices[~comparable[series.stream]] = np.nan
    return faults, from_prices


def _blanked(rows: pd.DataFrame, position: Ints) -> pd.DataFrame:
    if not len(position):
        return rows
    outcome = rows["outcome"].to_numpy(float, copy=True)
    outcome[position] = np.nan
    return rows.assign(outcome=outcome)

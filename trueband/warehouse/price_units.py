"""Puts forecasts of a price and their outcomes into one unit, across splits and dividends.

A forecast is in the unit of its issue date, while a vendor restates past prices in today's unit.
A row's *factor* is the one over the other: 7 before a 7-for-1 split, 0.1 before a 1-for-10 one, and
a little over 1 before dividends. It shows in an unadjusted close, and in how far the forecast lies
from the price that it started from. Everything here is in logarithms, a symbol at a time.
"""

from datetime import datetime

import numpy as np
import pandas as pd

from trueband.conformal.arrays import Floats, Ints
from trueband.conformal.known import raw_quantiles

PRICE_ENDS = ["start_price", "start_close", "end_price"]  # as sql/known.sql gives them
SPLIT = np.log(1.2)  # a little less than the smallest usual split, 5-for-4
SURELY_SPLIT = np.log(1.42)  # a little less than 3-for-2
DIVIDEND = 0.002  # less is not worth telling from a forecast's own drift
WINDOW = 21  # forecasts in a median
YEAR = 252  # forecasts
_WHOLE = np.arange(2, 201)
_RATIOS = np.log([1.25, 4 / 3, 1.5, 2.5, *_WHOLE])
_RATIOS = np.sort(np.concatenate([_RATIOS, -_RATIOS]))


def in_one_unit(
    rows: pd.DataFrame, stream: Ints, last_priced: "pd.Series[pd.Timestamp]", as_of: datetime | None
) -> pd.DataFrame:
    """The rows in one unit for each stream's symbol, with an `adjustment` back to their own.

    That is the unit in force at `as_of`, in which new forecasts come. For a backtest it is that of
    the symbol's first forecast, which no later split can move.
    """
    start, close, end = (rows[name].to_numpy(np.float64) for name in PRICE_ENDS)
    centre = rows["prediction"].fillna((rows["lower"] + rows["upper"]) / 2).to_numpy(np.float64)
    with np.errstate(invalid="ignore", divide="ignore"):
        logs = np.log([centre, start, close])
    factor, unit = np.ones(len(rows)), np.ones(len(rows))
    times, symbols = rows["time"].to_numpy(), rows["symbol"].array
    for unsorted in rows.groupby([stream, rows["symbol"]], observed=True).indices.values():
        at = np.asarray(unsorted)[np.argsort(times[unsorted])]
        usable = np.isfinite(logs[:, at]).all(axis=0)
        if not usable.any():
            continue
        own = _factors(*logs[:, at[usable]])[np.maximum(usable.cumsum() - 1, 0)]
        common = own[0]
        if as_of is not None:
            common = _in_force(own[-1], times[at[-1]], last_priced[str(symbols[at[0]])], as_of)
        factor[at], unit[at] = np.exp(own), np.exp(own - common)

    # A logged outcome from after a split is in the wrong unit, so the price stands in for it.
    outcome, priced = rows["outcome"].to_numpy(np.float64), end * factor
    with np.errstate(invalid="ignore", divide="ignore"):
        apart = np.log(outcome / priced)
    crossed = (factor != 1) & (np.abs(apart - _nearest_ratio(apart)) < 0.05)
    outcome = np.where(rows["derived"] | crossed, priced, outcome)
    rows = rows.drop(columns=PRICE_ENDS).assign(outcome=outcome, adjustment=unit)
    if (unit == 1).all():
        return rows
    scaled = [
        "prediction",
        "lower",
        "upper",
        "outcome",
        "scale",
        *raw_quantiles(rows.columns).values(),
    ]
    return rows.assign(**{name: rows[name] / unit for name in scaled})


def _in_force(latest: float, issued: np.datetime64, priced: pd.Timestamp, as_of: datetime) -> float:
    """The factor at `as_of`. There is none from a vendor's newest price on, which is unadjusted."""
    is_newest = priced.to_pydatetime() <= as_of and (issued < priced or abs(latest) < SPLIT)
    return 0.0 if is_newest else latest


def _factors(forecast: Floats, price: Floats, close: Floats) -> Floats:
    """Each forecast's factor. Some vendors' closes are adjusted for splits but not dividends."""
    spells = _between_splits(forecast, price)
    split = _splits(forecast - price, spells)
    if np.abs(close - price).max() < DIVIDEND:
        rest = forecast - price - split
        paid: Floats = np.concatenate([_dividends(rest[at], price[at], split[at]) for at in spells])
        return split + paid
    left = _splits(forecast - close, _between_splits(forecast, close))
    # The forecasts may have been made from either column. They lie nearer to that one.
    # Only forecasts of the unadjusted price show a split at all.
    nearer = np.cumsum((np.abs(forecast - close) - np.abs(forecast - price)) * (split == 0)) <= 0
    return np.where(nearer | (split != 0), close - price + left, 0)


def _between_splits(forecast: Floats, price: Floats) -> list[Ints]:
    """The positions of the forecasts, cut wherever they jump and the price does not."""
    moves = np.abs(np.diff(forecast - price))
    jumps = (moves > SPLIT) & (np.abs(np.diff(forecast)) > SPLIT / 2)
    if jumps.any():
        jumps &= moves > 8 * pd.Series(moves).shift().expanding().median().fillna(0).to_numpy()
    return np.split(np.arange(len(forecast)), np.flatnonzero(jumps) + 1)


def _splits(distance: Floats, spells: list[Ints]) -> Floats:
    """`_split` for each spell. After a long one in today's unit, a jump is a wild forecast."""
    split = np.zeros(len(distance))
    for at in spells:
        split[at] = _split(distance[at])
        if len(at) >= WINDOW and not split[at[-1]]:
            break
    return split


def _split(distance: Floats) -> Floats:
    """The part of the forecasts' distance from their price that is due to splits still to come.

    That is there from the first forecast. One that builds up is the forecaster's own error.
    """
    early = pd.Series(distance[:WINDOW]).expanding()
    level, spread = early.median().to_numpy(), early.std().fillna(0).to_numpy()
    ratio = _nearest_ratio(level)
    error = 3 * spread / np.sqrt(np.arange(1, len(level) + 1)) + 1e-4
    is_ratio = np.abs(level - ratio) <= error
    is_split = np.abs(level) > np.maximum(np.where(is_ratio, SPLIT, SURELY_SPLIT), 4 * spread)
    found = np.where(is_split, np.where(is_ratio, ratio, level), 0)
    return np.append(found, np.full(len(distance) - len(found), found[-1]))


def _dividends(distance: Floats, price: Floats, split: Floats) -> Floats:
    """The part of the distance left beside `split` that is due to dividends still to come.

    That shows only in forecasts that follow their price closely: as a distance that is there from
    the first, and that falls as dividends are paid. A forecaster's own bias does not fall.
    """
    if len(distance) < WINDOW:
        return np.zeros(len(distance))
    moves, slips = np.diff(price[:YEAR]), np.diff(distance[:YEAR])
    follows = moves @ (moves + slips) > 0.6 * (moves @ moves)
    noise = np.median(np.abs(slips))
    least = max(DIVIDEND, 1.5 * noise)
    level = pd.Series(distance).rolling(WINDOW, min_periods=1).median().to_numpy()
    settled = level[np.maximum(np.arange(len(level)), WINDOW - 1)]
    lowest = np.minimum.accumulate(settled)
    rose = np.logical_or.accumulate(settled > lowest + 2 * least)
    if not follows or rose[:YEAR].any() or settled[0] - lowest[~rose][-1] < least:
        return np.zeros(len(distance))
    # A forecast far below the median comes after a dividend that the median has yet to show.
    level = np.where(distance < level - 4 * noise, distance, level)
    # A split's factor was measured with the dividends of its time, so what is left may be negative.
    return np.where(~rose & ((np.minimum(level, lowest) > least / 2) | (split != 0)), level, 0)


def _nearest_ratio(change: Floats) -> Floats:
    ratios: Floats = _RATIOS[np.searchsorted((_RATIOS[1:] + _RATIOS[:-1]) / 2, change)]
    return ratios

"""Seeded simulated markets: prices, and the forecast log that goes with them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

DAILY = 0.01  # a symbol's usual daily volatility


class Panel(NamedTuple):
    log: pd.DataFrame  # symbol, time, prediction, outcome; empty where it has not matured
    prices: pd.DataFrame  # date, symbol, close
    dates: pd.DatetimeIndex


def simulate(
    dates=400,
    symbols=8,
    *,
    horizon=5,
    correlation=0.5,
    volatility=1.0,
    sizes=1.0,
    band=None,
    start="2018-01-01",
    frequency="B",
    seed=0,
):
    """Normal log returns with one common factor, for symbols named S00, S01 and so on.

    `volatility` multiplies each date's returns and `sizes` each symbol's: a number or an array.
    `band` adds a raw `lower` and `upper` that many usual standard deviations from the prediction.
    More `dates` with the same seed extend a panel and leave its past as it was.
    """
    shocks = np.random.default_rng(seed).standard_normal((dates, symbols + 2))
    common, own = shocks[:, :1], shocks[:, 2:]
    usual = DAILY * np.broadcast_to(sizes, symbols)
    returns = np.sqrt(correlation) * common + np.sqrt(1 - correlation) * own
    returns *= usual * np.broadcast_to(volatility, dates)[:, None]
    calendar = pd.date_range(start, periods=dates, freq=frequency, unit="us")
    close = pd.DataFrame(100 * np.exp(returns.cumsum(axis=0)))
    keys = {
        "symbol": np.tile([f"S{number:02}" for number in range(symbols)], dates),
        "time": calendar.repeat(symbols),
    }
    log = pd.DataFrame(keys).assign(
        prediction=(0.1 * usual * shocks[:, 1:2]).ravel(),
        outcome=(close.shift(-horizon) / close - 1).to_numpy().ravel(),
    )
    if band is not None:
        half = np.tile(band * usual * np.sqrt(horizon), dates)
        log = log.assign(lower=log["prediction"] - half, upper=log["prediction"] + half)
    prices = pd.DataFrame(keys).rename(columns={"time": "date"})
    return Panel(log, prices.assign(close=close.to_numpy().ravel()), calendar)


def shock(dates, at, factor, length=None):
    """A volatility path of 1 that is `factor` from date `at` on, for `length` dates or for good."""
    path = np.ones(dates)
    path[at : None if length is None else at + length] = factor
    return path


def with_ranges(prices, volatility=1.0, seed=0):
    """Add a `high` and a `low`, about as far apart as a day of this `volatility` would put them."""
    days = prices.groupby("date").ngroup()
    usual = DAILY * np.broadcast_to(volatility, days.max() + 1)[days]
    reach = np.exp(usual * np.random.default_rng(seed).uniform(0.5, 1.1, len(prices)))
    return prices.assign(high=prices["close"] * reach, low=prices["close"] / reach)

"""Simulated tables of scored bands, as the judge reads them."""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.signal import lfilter


def scored(
    dates,
    symbols=24,
    *,
    horizons=(1,),
    correlation=0.5,
    levels=(0.8,),
    frequency="B",
    volatility=1.0,
    persistence=0.0,
    counts=False,
    seed=0,
):
    """Bands that are exactly right while `volatility` is 1. Outcomes sum each date's shocks."""
    random, longest = np.random.default_rng(seed), max(horizons)
    times = pd.date_range("2010-01-04", periods=dates + longest, freq=frequency).to_numpy()
    shocks = np.sqrt(correlation) * random.normal(size=(len(times), 1))
    shocks = shocks + np.sqrt(1 - correlation) * random.normal(size=(len(times), symbols))
    shocks = lfilter([np.sqrt(1 - persistence**2)], [1, -persistence], shocks, axis=0)
    shocks[longest:] *= np.reshape(volatility, (-1, 1))
    walk, parts = shocks.cumsum(axis=0), []
    mean = np.tile(random.lognormal(0, 1, symbols), dates)
    for horizon in horizons:
        error = (walk[longest:] - walk[longest - horizon : -horizon]).ravel() / np.sqrt(horizon)
        rows = {
            "horizon": str(horizon),
            "symbol": np.tile(np.arange(symbols), dates),
            "time": times[longest - horizon : -horizon].repeat(symbols),
            "scored_at": times[longest:].repeat(symbols),
            "target_clock": times[longest:].repeat(symbols),
            "live": True,
            "prediction": mean if counts else random.normal(size=len(error)),
            "outcome": stats.poisson.ppf(stats.norm.cdf(error), mean) if counts else error,
        }
        for level in levels:
            shape = stats.poisson(mean[:symbols]) if counts else stats.norm(np.zeros(symbols))
            lower, upper = (np.tile(it, dates) for it in shape.interval(level))
            parts.append(
                pd.DataFrame(rows).assign(coverage=level, band_lower=lower, band_upper=upper)
            )
    return pd.concat(parts, ignore_index=True)


def hourly(dates, horizons=168, *, persistence=0.97, seed=0):
    """One series, forecast each midnight for every hour ahead. Errors persist from hour to hour."""
    random, days = np.random.default_rng(seed), -(-horizons // 24)
    noise = random.normal(size=24 * (dates + days))
    surprise = lfilter([np.sqrt(1 - persistence**2)], [1, -persistence], noise)
    day, hour = np.divmod(np.arange(dates * horizons), horizons)
    time = np.datetime64("2010-01-04", "us") + day * np.timedelta64(1, "D")
    target = time + hour * np.timedelta64(1, "h")
    table = {
        "horizon": (hour + 1).astype(str),
        "time": time,
        "scored_at": time + (hour // 24 + 1) * np.timedelta64(1, "D"),
        "target_clock": target,
        "prediction": np.sin(hour * np.pi / 12) + random.normal(size=len(day)),
        "outcome": 0.9 * surprise[24 * day + hour] + 0.19**0.5 * random.normal(size=len(day)),
    }
    edge = stats.norm.ppf(0.9)
    return pd.DataFrame(table).assign(live=True, coverage=0.8, band_lower=-edge, band_upper=edge)


def with_slices(scores, seed=0):
    """Add a regime, a sector, a rare flag and a number, none of which bears on the outcome."""
    random, date = np.random.default_rng(seed), pd.factorize(scores["scored_at"], sort=True)[0]
    symbol = scores["symbol"].to_numpy()
    shape = date.max() + 1, symbol.max() + 1
    spells = random.choice(["low", "middle", "high"], shape[0] // 30 + 1)
    return scores.assign(
        regime=pd.Categorical(spells)[date // 30],
        **{
            "by:sector": pd.Categorical(symbol % 8),
            "by:earnings": (random.random(shape) < 0.05)[date, symbol].astype(float),
            "by:volume": random.lognormal(size=shape)[date, symbol],
        },
    )


def covering(scores, rows, coverage):
    """Stretch the outcomes of some rows, so that their 80% bands cover only so much."""
    stretch = stats.norm.ppf(0.9) / stats.norm.ppf(0.5 + coverage / 2)
    return scores.assign(outcome=scores["outcome"] * np.where(rows, stretch, 1))

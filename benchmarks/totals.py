"""Walk forward with `fit`, `total` and `path`, and score them beside what people do by hand.

python -m benchmarks.totals DATA [CASE ...]

DATA has etf24.parquet, and in logs/ retail_daily, covid_dds and load_dayahead. Each fit knows only
what had happened by its date, and serves that date's forecasts and those of the next few.
"""

import argparse
import logging
import time
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import trueband
from trueband.api import Inputs
from trueband.inputs.names import quantile_columns
from trueband.replay.declared import backtest_declared
from trueband.settings.joint import Declared
from trueband.settings.joint import Path as EachPath
from trueband.settings.policy import Policy

COVERAGES = (0.8, 0.95)
LEVELS = np.array([0.1, 0.9, 0.025, 0.975])
DRAWS = 200  # quantiles of each forecast, which are shuffled ten times for independence
ALL, SIXES = slice(None), [slice(first, None, 4) for first in range(4)]  # of the 24 funds

Dates = Iterator[tuple[trueband.Calibration, pd.DataFrame]]


def walk(log: pd.DataFrame, prices: Any, first: float, every: int, held: int = 1) -> Dates:
    """Fit on every so many dates after a share of them, and yield `held` dates' forecasts."""
    times = np.unique(log["time"])
    for place in range(int(first * len(times)), len(times), every):
        since = times[max(place - 1700, 0)]  # older rows would change no fit
        past = log[log["time"].between(since, times[place])]
        quotes = None if prices is None else prices[prices["time"].between(since, times[place])]
        calibration = trueband.fit(past, quotes, as_of=pd.Timestamp(times[place]).to_pydatetime())
        for issued in times[place : place + held]:
            yield calibration, log[log["time"] == issued].dropna(subset="outcome")


def funds(data: Path, horizons: range, part: slice = ALL) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Forecast that no price will change, for a part of the funds."""
    prices = pd.read_parquet(data / "etf24.parquet").rename(columns={"date": "time"})
    prices = prices.astype({"time": "datetime64[us]"}).sort_values(["symbol", "time"])
    prices = prices[prices["symbol"].isin(prices["symbol"].unique()[part])]
    price, log = prices.groupby("symbol")["adj_close"], []
    for horizon in horizons:
        own = prices[["symbol", "time"]].assign(horizon=horizon, prediction=0.0)
        outcome = price.shift(-horizon) / prices["adj_close"] - 1
        known = prices.groupby("symbol")["time"].shift(-horizon)
        log.append(own.assign(outcome=outcome, outcome_time=known).dropna())
    return pd.concat(log), prices


def arguments(rows: pd.DataFrame) -> list[dict[str, Any]]:
    """Turn rows into the arguments of `distribution`."""
    raw = quantile_columns(rows.columns)
    names = rows.columns.intersection(["symbol", "horizon", "time", "prediction", "lower", "upper"])
    return [
        {name: row[name] for name in names}
        | ({"quantiles": {level: row[name] for name, level in raw.items()}} if raw else {})
        for row in rows.to_dict("records")
    ]


def totals(dates: Dates, weigh: Callable[[pd.DataFrame], np.ndarray]) -> pd.DataFrame:
    """Score the sums whose weights are the rows of `weigh(forecasts)`."""
    found: dict[str, list[np.ndarray]] = {"total": [], "independence": [], "adding bounds": []}
    outcomes, seconds, lots = [], [], np.random.default_rng(0)
    wanted = [*LEVELS.tolist(), *((np.arange(DRAWS) + 0.5) / DRAWS).tolist()]
    for calibration, rows in dates:
        known = calibration.artifact.streams[0].fit.symbols
        if not len(rows := rows[rows["symbol"].isin(list(known))]):
            continue
        forecasts, weights = arguments(rows), weigh(rows)
        parts = [calibration.distribution(**it) for it in forecasts]
        own = np.array([[it.quantile(level) for level in wanted] for it in parts])
        bounds, draws = own[:, : len(LEVELS)], np.tile(own[:, len(LEVELS) :], 10)
        long, short = weights.clip(min=0), weights.clip(max=0)
        found["adding bounds"].append(long @ bounds + short @ bounds[:, [1, 0, 3, 2]])
        sums = weights @ lots.permuted(draws, axis=1)
        found["independence"].append(np.quantile(sums, LEVELS, axis=1, method="nearest").T)
        for each in weights:
            began, held = time.process_time(), np.flatnonzero(each)
            total = calibration.total([forecasts[it] for it in held], each[held])
            seconds.append(time.process_time() - began)
            found["total"].append(np.array([[total.quantile(it) for it in LEVELS]]))
        outcomes.append(weights @ rows["outcome"].to_numpy())
    outcome, table = np.concatenate(outcomes), {}
    for name, bands in found.items():
        for coverage, (lower, upper) in zip(
            COVERAGES, np.vstack(bands).T.reshape(2, 2, -1), strict=True
        ):
            beyond = np.maximum(lower - outcome, outcome - upper)
            table[coverage, name] = {
                "covered": 100 * np.mean(beyond <= 0),
                "without ties": 100 * np.mean(beyond < 0),
                "score": np.mean(upper - lower + 2 / (1 - coverage) * beyond.clip(min=0)),
            }
    print(
        f"{len(outcome):,} totals on {len(outcomes)} dates, {1000 * np.median(seconds):.1f} ms each"
    )
    return pd.DataFrame(table).T.sort_index()


def paths(dates: Dates, count: int) -> pd.DataFrame:
    """Score each symbol's path of `count` horizons."""
    found: dict[str, list[tuple[bool, float]]] = {"path": [], "Bonferroni": [], "80% each": []}
    for calibration, rows in dates:
        for symbol, own in rows.sort_values("horizon").groupby("symbol"):
            if len(own) < count:
                continue
            given = {name: own[name].tolist() for name in ("lower", "upper") if name in own}
            path = calibration.path(
                str(symbol), own["prediction"].tolist(), 0.8, time=own["time"].iloc[0], **given
            )
            parts = [calibration.distribution(**it) for it in arguments(own)]
            others = ([it.band(each) for it in parts] for each in (1 - 0.2 / count, 0.8))
            for name, bands in zip(found, (path, *others), strict=True):
                lower, upper = np.array([band[:2] for band in bands]).T
                found[name].append(
                    (own["outcome"].between(lower, upper).all(), np.mean(upper - lower))
                )
    print(f"{len(found['path']):,} paths")
    means = {name: np.mean(it, axis=0) * [100, 1] for name, it in found.items()}
    return pd.DataFrame(means, index=["held", "width"]).T


def replayed(log: pd.DataFrame, prices: Any) -> pd.DataFrame:
    """Score the path of every date, as daily runs would serve it."""
    policy = Policy()
    (history,) = Inputs.read(log, prices, policy).models.values()
    scores = backtest_declared(history, policy, [Declared("path", "default", EachPath())], None)
    held = 100 * scores["outcome"].between(scores["band_lower"], scores["band_upper"])
    return held.agg(["count", "mean"]).to_frame("held").T


def portfolios(rows: pd.DataFrame) -> np.ndarray:
    """The same 50 long and 50 long-short portfolios, of the funds that trade on a date."""
    lots = [np.random.default_rng(list(it.encode())) for it in rows["symbol"]]
    weights = np.array([[*it.exponential(size=50), *it.normal(size=50)] for it in lots]).T
    shares: np.ndarray = weights / np.abs(weights).sum(axis=1, keepdims=True)
    return shares


def each(column: str) -> Callable[[pd.DataFrame], np.ndarray]:
    """Sum the rows that agree on a column."""
    return lambda rows: pd.get_dummies(rows[column]).to_numpy(float).T


def log(data: Path, name: str) -> pd.DataFrame:
    return pd.read_parquet(data / "logs" / f"{name}.parquet").query("symbol != 'us'")


CASES: dict[str, Callable[[Path], pd.DataFrame]] = {
    "portfolios": lambda it: totals(walk(*funds(it, range(1, 2)), 0.1, 80, 5), portfolios),
    "lead_times": lambda it: totals(
        walk(log(it, "retail_daily"), None, 1 / 3, 10, 2), each("symbol")
    ),
    "states": lambda it: totals(walk(log(it, "covid_dds"), None, 1 / 4, 1), each("horizon")),
    "load": lambda it: paths(walk(log(it, "load_dayahead"), None, 1 / 6, 18, 6), 24),
    "funds": lambda it: paths(
        chain(*(walk(*funds(it, range(1, 21), six), 0.1, 44) for six in SIXES)), 20
    ),
    "load_daily": lambda it: replayed(log(it, "load_dayahead"), None),
    "funds_daily": lambda it: replayed(*funds(it, range(1, 21), SIXES[0])),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    given = parser.parse_args()
    logging.disable(logging.WARNING)  # each fit would repeat the last one's suspect rows
    for case in given.cases or CASES:
        print(f"\n{case}")
        print(CASES[case](given.data).to_string(float_format="{:.5g}".format), flush=True)

"""Seeded inputs, and the checks that every forecaster must pass."""

import numpy as np
import pandas as pd

from trueband.forecasters.catalog import forecast


def prices(symbols=6, dates=400, seed=0):
    """Random walks. Each symbol is twice as volatile as the one before, up to the third."""
    rng = np.random.default_rng(seed)
    times = pd.bdate_range("2020-01-01", periods=dates, unit="us")
    walks = rng.normal(0, 0.005 * 2 ** (np.arange(symbols) % 3), (dates, symbols)).cumsum(axis=0)
    wide = pd.DataFrame(100 * np.exp(walks), times, [f"S{n}" for n in range(symbols)])
    return wide.stack().rename_axis(["time", "symbol"]).rename("price").reset_index()


def series(values, symbol="series"):
    times = pd.date_range("2020-01-01", periods=len(values), unit="us")
    return pd.DataFrame({"symbol": symbol, "time": times, "value": np.asarray(values, float)})


def wave(length=400, seed=0):
    """A period of 12 steps. The noise alone gives an RMSE of 0.1, and the last value 0.39."""
    noise = np.random.default_rng(seed).normal(0, 0.1, length)
    return series(5 + np.sin(np.arange(length) * np.pi / 6) + noise)


def rmse(log):
    return float(np.sqrt(((log["outcome"] - log["prediction"]) ** 2).mean()))


def same(left, right):
    assert len(left)
    pd.testing.assert_frame_equal(
        left.reset_index(drop=True), right.reset_index(drop=True), check_exact=True
    )


def check_no_look_ahead(model, data, cut, horizons, options):
    """Later values, later listings, row order and `since` change no forecast up to date `cut`."""
    rng, times = np.random.default_rng(cut), np.unique(data["time"])
    column, later = "price" if "price" in data else "value", data["time"] > times[cut]
    changed = data.assign(
        **{column: data[column] * np.where(later, rng.uniform(1, 9, len(data)), 1)}
    )
    listing = changed[later & (data["symbol"] == data["symbol"].iloc[-1])].assign(
        symbol="A new one"
    )
    changed = pd.concat([changed, listing]).sample(frac=1, random_state=cut)
    since = pd.Timestamp(times[cut - 8])

    def forecasts(rows, **given):
        log = forecast(model, rows, horizons=horizons, options=options, **given)
        return log[log["time"].between(since, times[cut])].drop(columns="outcome")

    expected = forecasts(data)
    assert expected["time"].max() == times[cut]
    same(expected, forecasts(changed, since=since))
    same(expected, forecasts(data[~later], since=since))

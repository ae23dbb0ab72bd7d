from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest

import trueband

Z80, Z95 = (NormalDist().inv_cdf(it) for it in (0.9, 0.975))


def normal(dates, symbols, horizons=1, rho=0.0, seed=0):
    """Unit errors, dates by symbols by horizons. Only the symbols are correlated."""
    rng = np.random.default_rng(seed)
    common = rng.normal(size=(dates, 1, horizons))
    return np.sqrt(rho) * common + np.sqrt(1 - rho) * rng.normal(size=(dates, symbols, horizons))


def as_log(errors, freq="D"):
    dates, symbols, horizons = errors.shape
    times = pd.date_range("2020-01-01", periods=dates + horizons, freq=freq)
    date, symbol, horizon = np.indices(errors.shape).reshape(3, -1)
    columns = {
        "symbol": np.array([f"s{it}" for it in range(symbols)])[symbol],
        "time": times[date],
        "horizon": horizon + 1,
        "prediction": 0.0,
        "outcome": errors.ravel(),
        "outcome_time": times[date + horizon + 1],
    }
    return pd.DataFrame(columns).dropna()


def forecasts(symbols, horizons=(1,)):
    return [
        {"symbol": f"s{symbol}", "horizon": horizon, "prediction": 0.0}
        for symbol in symbols
        for horizon in horizons
    ]


def half(found, coverage=0.8):
    band = found.band(coverage)
    return (band.upper - band.lower) / 2


def over_added(calibration, rows, weights=None, coverage=0.8):
    """A total's width over that of adding the bounds, which is free of the marginals' noise."""
    sizes = np.ones(len(rows)) if weights is None else np.abs(weights)
    added = sizes @ [half(calibration.distribution(**it), coverage) for it in rows]
    return half(calibration.total(rows, weights), coverage) / added


@pytest.fixture(scope="session")
def panel_log():
    """Six symbols with a correlation of a half, whose three horizons are independent."""
    return as_log(normal(900, 6, 3, rho=0.5))


@pytest.fixture(scope="session")
def panel(panel_log):
    return trueband.fit(panel_log)

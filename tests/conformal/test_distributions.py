"""Quantiles and bounds, for the methods that serve offsets."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import trueband
from tests.conformal.streams import BOUNDS, fit_split, model, series
from tests.panels import shock, simulate
from trueband.conformal.bounds import ModelBounds
from trueband.errors import InputError

LEVELS = (0.05, 0.1, 0.5, 0.9, 0.95)


def skewed(dates=150, symbols=30):
    """Raw quantiles that are exactly right, on a spread that differs from row to row."""
    random = np.random.default_rng(0)
    log = simulate(dates, symbols, horizon=1).log
    spread = np.exp(random.normal(0, 1, len(log)))
    raw = {f"q{level}": spread * (np.exp(norm.ppf(level)) - 2) for level in LEVELS}
    outcome = spread * (np.exp(random.normal(size=len(log))) - 2)
    return log[["symbol", "time"]].assign(outcome=outcome, **raw)


def test_each_level_takes_its_conformal_rank():
    record = fit_split(series(range(1, 20))).artifact.streams[0].fit.quantiles
    offsets = dict(zip(record.levels, record.pooled, strict=True))
    assert [offsets[it] for it in (0.05, 0.1, 0.25, 0.5, 0.9, 0.95)] == [1, 2, 5, 10, 18, 19]
    assert offsets[0.001] < offsets[0.01] < 1 < 19 < offsets[0.99] < offsets[0.999]


@pytest.mark.parametrize("method", ["split", "cqr", "aci"])
def test_right_raw_quantiles_are_left_nearly_alone(method):
    rows = trueband.backtest(skewed(), method=method, horizon=1, quantiles=LEVELS).dropna()

    def loss(prefix):
        gaps = {level: rows["outcome"] - rows[f"{prefix}{level}"] for level in LEVELS}
        return sum((gap * (level - (gap < 0))).mean() for level, gap in gaps.items())

    assert loss("quantile_") < 1.02 * loss("q")


def test_a_trackers_quantiles_widen_with_its_band():
    log = simulate(200, 20, volatility=shock(200, 150, 3, 50)).log
    options = {"method": "aci", "refit": "quarterly", "rate": 0.03, "quantiles": [0.1, 0.9]}
    rows = trueband.backtest(log, **options).dropna()
    band = rows["band_upper"] - rows["band_lower"]
    assert band.max() > 2 * band.min()
    np.testing.assert_allclose(rows["quantile_0.9"] - rows["quantile_0.1"], band, rtol=0.1)


@pytest.mark.parametrize("levels", [[0], [1.5], [np.nan], "0.1", [None], [0.1, 0.10000001]])
def test_levels_are_checked(levels):
    with pytest.raises(InputError, match="`quantiles` has"):
        trueband.backtest(series(range(60)), quantiles=levels)


def test_declared_bounds_apply_to_any_method_and_inferred_ones_do_not():
    log, options = series([1, 5, 9] * 20), {"method": "split", "horizon": 1, "quantiles": 0.999}
    columns = [*BOUNDS, "quantile_0.999"]
    assert trueband.backtest(log, **options)[columns].iloc[-1].tolist()[:2] == [-9, 9]
    declared = {"floor": -0.5, "cap": 9.5, "integer": True}
    bands = trueband.backtest(log.assign(prediction=0.3), **options, **declared)
    assert bands[columns].iloc[-1].tolist() == [0, 9, 9]


@pytest.mark.parametrize("method", ["split", "adaptive"])
def test_no_return_goes_under_minus_100_percent(method):
    moves = np.random.default_rng(0).normal(0, 1, 200)
    log = series(np.expm1(moves))
    bands = trueband.backtest(log, method=method, horizon=1, coverage=0.98, quantiles=[0.001])
    assert bands[["band_lower", "quantile_0.001"]].min(axis=None) == -1


def bounds_by_date(outcomes, **options):
    history, _ = model(series(outcomes), horizon=1, **options)
    (stream,) = history.streams.values()
    bounds = ModelBounds([stream]).of(stream, inferred=True)
    return pd.DataFrame(map(bounds.on, stream.arrivals.date), columns=["floor", "cap", "integer"])


def test_an_outcome_lifts_the_bound_that_it_crosses_once_it_is_known():
    found = bounds_by_date([100, 7, 100, 100, 101, 2.5, -3])
    assert found["floor"].tolist() == [0] * 6 + [-np.inf]
    assert found["cap"].tolist() == [np.inf] * 3 + [100] + [np.inf] * 3
    assert found["integer"].tolist() == [True] * 5 + [False] * 2


def test_a_bound_can_be_declared_away():
    found = bounds_by_date([1, 2, 3], floor="none", integer=False)
    assert found.iloc[-1].tolist() == [-np.inf, np.inf, False]

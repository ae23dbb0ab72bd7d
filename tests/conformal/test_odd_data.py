"""Streams that are not a tidy daily panel of returns."""

import numpy as np
import pandas as pd
import pytest

import trueband
from tests.conformal.streams import BOUNDS, assert_valid, coverage, scored, series, width
from tests.long import mostly_long
from tests.panels import simulate

METHODS = ("adaptive", "normalized", "regime", "weighted", "aci", "agaci", "dtaci", "pid")
every_method = pytest.mark.parametrize("method", mostly_long(METHODS, "adaptive", "split", "aci"))
scaled_methods = pytest.mark.parametrize("method", ["adaptive", "normalized"])
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
IDEAL = 2 * 1.2816 * 0.01 * np.sqrt(5)  # the width of the true 80% band of a simulated symbol


def between(bands, dates, first, last):
    return bands[bands["time"].between(dates[first], dates[last])]


@every_method
def test_one_series(method):
    outcomes = np.random.default_rng(0).standard_t(4, 700)
    bands = trueband.backtest(series(outcomes), method=method, horizon=1)
    assert_valid(bands)
    assert coverage(bands) == pytest.approx(0.8, abs=0.03)


@every_method
@pytest.mark.parametrize("error", [0.0, 2.5])
def test_constant_errors_give_a_band_that_holds_them(method, error):
    bands = trueband.backtest(series([error] * 150), method=method, horizon=1)
    assert_valid(bands)
    last = bands.iloc[-1]
    assert -error - 1e-6 <= last["band_lower"] <= error + 1e-6
    assert last["band_upper"] == pytest.approx(error, abs=1e-6)


@every_method
def test_one_date_is_too_little_for_a_backtest_and_enough_for_a_fit(method):
    log = pd.DataFrame({"symbol": range(1, 20), "time": "2024-01-01", "prediction": 0.0})
    log["outcome"] = log["symbol"]
    needed = 10 if method == "adaptive" else 40
    with pytest.raises(trueband.RefusedError, match=rf"No row was banded.* needs {needed} dates"):
        trueband.backtest(log, method=method)
    band = trueband.fit(log, method=method).band("1", 0.0)
    assert 15 <= band.upper <= 19


@every_method
@pytest.mark.parametrize("rate", [0.03, 0.3])
def test_counts_that_are_mostly_zero_keep_zero_in_the_band(method, rate):
    log = simulate(250, 12).log.assign(prediction=0.0)
    log["outcome"] = np.random.default_rng(0).poisson(rate, len(log))
    bands = trueband.backtest(log, method=method, horizon=1)
    assert_valid(bands)
    assert (scored(bands)["band_lower"] <= 0).all()
    # agaci serves a mean of its experts' bounds, which can fall just short of a whole number.
    assert coverage(bands) > (0.72 if method == "agaci" else 0.78)


def test_a_band_of_no_width_opens_when_counts_wake_up():
    log, _, dates = simulate(500, 12)
    rate = np.where(log["time"] < dates[400], 0.03, 1.5)
    log = log.assign(prediction=0.0, outcome=np.random.default_rng(0).poisson(rate))
    bands = trueband.backtest(log, horizon=1)
    assert coverage(between(bands, dates, 415, 499)) > 0.7  # a band of no width would cover 22%


@scaled_methods
def test_a_stale_price_does_not_shrink_the_band(method):
    log, prices, dates = simulate(400)
    stale = (prices["symbol"] == "S00") & prices["date"].between(dates[200], dates[380])
    prices["close"] = prices["close"].mask(stale).groupby(prices["symbol"]).ffill()
    bands = trueband.backtest(log, prices, method=method).query("symbol == 'S00'")
    assert 0.6 < width(between(bands, dates, 300, 380)) / IDEAL < 1.5


@every_method
def test_mixed_calendars(method):
    weekdays, always = simulate(300, 5), simulate(420, 5, frequency="D", seed=1)
    log, prices = (
        pd.concat([ours, theirs.assign(symbol="C" + theirs["symbol"])], ignore_index=True)
        for ours, theirs in zip(weekdays[:2], always[:2], strict=True)
    )
    bands = trueband.backtest(log, prices, method=method)
    assert_valid(bands)
    assert coverage(bands) == pytest.approx(0.8, abs=0.04)


@scaled_methods
@pytest.mark.parametrize("frequency", ["W", "ME"])
def test_weekly_and_monthly_data(method, frequency):
    log, prices, _ = simulate(240, 10, horizon=1, frequency=frequency, start="2000-01-01")
    bands = trueband.backtest(log, prices, method=method, horizon=1)
    assert_valid(bands)
    assert coverage(bands) == pytest.approx(0.8, abs=0.025)


@scaled_methods
def test_hourly_forecasts_wait_five_days_for_their_outcomes(method):
    log, prices, dates = simulate(24 * 90, 3, horizon=120, frequency="h")
    bands = trueband.backtest(log, prices, method=method, horizon="5d")
    assert_valid(bands)
    cut = dates[24 * 80]
    changed = log.assign(outcome=log["outcome"].mask(log["time"] > cut - pd.Timedelta("5D"), 9))
    again = trueband.backtest(changed, prices, method=method, horizon="5d")
    same_day = log["time"] < cut + pd.Timedelta("1D")
    pd.testing.assert_frame_equal(again[same_day][BOUNDS], bands[same_day][BOUNDS])


def test_outcomes_that_are_not_returns_get_their_own_scale_though_prices_are_given():
    log, prices, dates = simulate(400, 8)
    sizes = np.tile(np.geomspace(1e2, 1e6, 8), 400)
    outcome = sizes * np.random.default_rng(1).standard_normal(len(log))
    bands = trueband.backtest(log.assign(prediction=0.0, outcome=outcome), prices)
    late = between(bands.assign(size=sizes), dates, 100, 399)
    for size, rows in late.groupby("size"):
        assert coverage(rows) == pytest.approx(0.8, abs=0.07)
        assert width(rows) / size == pytest.approx(2 * 1.2816, rel=0.2)


@pytest.mark.parametrize("priced", [slice(250, None), slice(250)])
def test_prices_that_start_late_or_stop_early_leave_the_unit_alone(priced):
    log, prices, dates = simulate(400, 12, correlation=0.1)
    log = log.assign(prediction=0.0, outcome=100 * log["outcome"])
    log["outcome_time"] = log["time"] + pd.offsets.BDay(5)
    bands = trueband.backtest(log, prices[prices["date"].isin(dates[priced])])
    for first in (230, 255, 280, 350):
        assert 0.7 < width(between(bands, dates, first, first + 20)) / (100 * IDEAL) < 1.4


@scaled_methods
@pytest.mark.parametrize("given", ["late", "early", "gaps", "zeros"])
def test_a_scale_column_that_is_not_always_there(method, given):
    log, prices, dates = simulate(800, 8, correlation=0.1)
    present = {
        "late": log["time"] > dates[400],
        "early": log["time"] < dates[80],
        "gaps": np.random.default_rng(0).random(len(log)) < 0.5,
        "zeros": True,
    }[given]
    log["scale"] = np.where(present, np.full(len(log), 0.0 if given == "zeros" else 3.0), np.nan)
    bands = trueband.backtest(log, prices, method=method)
    assert_valid(bands)
    for first in range(100, 780, 20):
        assert 0.65 < width(between(bands, dates, first, first + 20)) / IDEAL < 1.5


@pytest.mark.parametrize("method", ["regime", "aci"])
def test_a_regime_column_that_starts_late_and_has_gaps(method):
    wild = np.arange(600) // 40 % 2 == 1
    log, _, dates = simulate(600, 12, horizon=1, correlation=0, volatility=np.where(wild, 3, 1))
    regime = pd.Series(np.where(wild, "wild", "calm").repeat(12))
    given = (log["time"] > dates[200]) & (np.random.default_rng(0).random(len(log)) < 0.9)
    log["regime"] = regime.where(given)
    bands = trueband.backtest(log, method=method, per="regime", horizon=1, refit="quarterly")
    assert_valid(bands)
    for _, rows in between(bands, dates, 350, 599).groupby(regime):
        assert coverage(rows) == pytest.approx(0.8, abs=0.04)


@pytest.mark.parametrize(
    ("method", "needs"),
    [("adaptive", ["prediction", "lower"]), ("aci", ["prediction"]), ("cqr", ["lower"])],
)
def test_a_row_without_its_anchor_gets_no_band_and_harms_no_other(method, needs):
    """The default needs neither: a raw band's middle stands in for a prediction."""
    log, prices, dates = simulate(400, 12, correlation=0.1, band=1)
    kind = np.random.default_rng(0).integers(3, size=len(log))
    log.loc[kind == 0, "prediction"] = np.nan
    log.loc[kind == 1, ["lower", "upper"]] = np.nan
    bands = between(trueband.backtest(log, prices, method=method), dates, 100, 399)
    assert (bands["band_lower"].isna() == bands[needs].isna().all(axis=1)).all()
    assert coverage(bands) == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize("method", ["adaptive", "split"])
def test_a_window_that_thins_out_leaves_the_last_fit_serving(method):
    log, _, dates = simulate(400, 4, band=1)
    log.loc[log["time"].between(dates[150], dates[379]), "prediction"] = np.nan
    bands = trueband.backtest(log, method=method, window=80)
    assert 0.4 < width(between(bands, dates, 380, 384)) / IDEAL < 2

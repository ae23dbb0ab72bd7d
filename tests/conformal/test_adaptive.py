"""The default method on made-up data whose right bands are known."""

from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest

import trueband
from tests.conformal.streams import BOUNDS, assert_valid, coverage, model, scored, served, width
from tests.panels import shock, simulate
from trueband.conformal.methods.adaptive import calibrator
from trueband.conformal.methods.adaptive.averages import VALUE, Averages, Observations
from trueband.conformal.methods.adaptive.refit import refit
from trueband.replay import Replay
from trueband.replay.backtest import FIRST

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
Z80 = NormalDist().inv_cdf(0.9)


def panel(outcome, prediction=0.0, frequency="D", horizon=1, **columns):
    """A log from tables of dates by symbols. The symbols are named S0, S1 and so on."""
    dates, symbols = outcome.shape
    times = pd.date_range("2020-01-01", periods=dates + horizon, freq=frequency, unit="us")
    columns |= {"prediction": prediction, "outcome": 1.0 * outcome}
    return pd.DataFrame(
        {
            "symbol": np.tile([f"S{number}" for number in range(symbols)], dates),
            "time": times[:-horizon].repeat(symbols),
            "horizon": horizon,
            "outcome_time": times[horizon:].repeat(symbols),
            **{name: np.broadcast_to(it, outcome.shape).ravel() for name, it in columns.items()},
        }
    )


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def late(bands):
    """The last two thirds."""
    return bands[bands["time"] >= bands["time"].quantile(1 / 3)]


def coverage_by(bands, labels):
    return bands.groupby(labels)[["outcome", *BOUNDS]].apply(coverage)


def pinball(bands, columns):
    gaps = {level: bands["outcome"] - bands[name] for level, name in columns.items()}
    return sum((gap * (level - (gap < 0))).mean() for level, gap in gaps.items())


def test_moving_averages_are_exponential_and_forget():
    values, cell, date = noise(300), np.arange(300) % 3, np.arange(300) // 2
    since = np.maximum(np.arange(150) - 119, 0)
    averages = Averages(cell, date, Observations(values), since, {"x": (VALUE, (0, 30))})
    reading = averages.at(np.arange(5), np.full(5, 140))
    for own in range(3):
        kept = pd.Series(values[(cell == own) & (date > 20) & (date <= 140)])
        assert reading.mean("x", 30)[own] == pytest.approx(kept.ewm(halflife=30).mean().iloc[-1])
        assert reading.mean("x", 0)[own] == kept.iloc[-1]
    assert not reading.mean("x", 30)[3:].any()


def test_every_level_is_calibrated_on_skewed_exchangeable_data():
    outcome, levels = np.random.default_rng(0).gamma(2, 1, (300, 30)) - 3, [0.01, 0.225, 0.5, 0.95]
    bands = late(trueband.backtest(panel(outcome), quantiles=levels, coverage=[0.55, 0.9]))
    for level in levels:
        hits = (bands["outcome"] < bands[f"quantile_{level}"]).mean()
        assert hits == pytest.approx(level, abs=0.025 * np.sqrt(level * (1 - level)))
    assert coverage(bands) == pytest.approx(0.55, abs=0.015)


def test_counts_get_whole_bands_from_the_twelfth_month_and_a_dead_product_gets_none():
    rate = np.append(0, np.exp(np.random.default_rng(1).normal(1, 1.5, 99)))
    log = panel(np.random.default_rng(0).poisson(rate, (24, 100)), rate, "MS")
    bands = trueband.backtest(log).query("time >= '2020-12-01'")
    assert (bands[BOUNDS] >= 0).all(axis=None)
    assert (bands[BOUNDS] % 1 == 0).all(axis=None)
    assert not bands.query("symbol == 'S0'")[BOUNDS].any(axis=None)
    assert 0.8 < coverage(bands) < 0.93
    assert width(bands) < 1.25 * 2 * Z80 * np.sqrt(rate).mean()


def test_no_return_is_below_minus_100_percent():
    log, prices, _ = simulate(120, 6, volatility=25, horizon=5)
    bands = trueband.backtest(log, prices, quantiles=[0.001])
    assert bands["quantile_0.001"].min() == -1


def test_each_hour_of_the_day_is_covered():
    hour = (np.arange(24 * 25) + 1) % 24
    log = panel(noise(len(hour), 12) * np.where(hour % 12 < 3, 6, 1)[:, None], frequency="h")
    bands = late(trueband.backtest(log, step="1h"))
    assert coverage_by(bands, bands["outcome_time"].dt.hour // 3).between(0.73, 0.87).all()


def test_data_with_no_calendar_pattern_needs_no_time():
    assert not trueband.fit(panel(noise(200, 10))).band("S1", 0.0).fallback


def test_skewed_quantiles_that_are_right_are_left_nearly_alone():
    size, levels = np.exp(0.5 * noise(200, 25, seed=1)), (0.01, 0.1, 0.5, 0.9, 0.99)
    raw = {f"q{it}": 10 + size * np.exp(0.8 * NormalDist().inv_cdf(it)) for it in levels}
    log = panel(10 + size * np.exp(0.8 * noise(200, 25)), **raw).drop(columns="prediction")
    bands = late(trueband.backtest(log, quantiles=levels))
    for pair in ((0.1, 0.9), (0.01, 0.99)):
        ours, theirs = ({it: f"{name}{it}" for it in pair} for name in ("quantile_", "q"))
        assert pinball(bands, ours) < 1.02 * pinball(bands, theirs)


@pytest.mark.parametrize("given", ["regime", "scale", "number", "category"])
def test_earnings_days_are_covered(given):
    flag = (np.arange(400)[:, None] + 7 * np.arange(40)) % 21 == 0
    size, names = np.where(flag, 0.05, 0.01), np.where(flag, "earnings", "quiet")
    column = {"regime": names, "scale": size, "number": 1.0 * flag, "category": names}[given]
    features = [given] if given in ("number", "category") else []
    log = panel(size * noise(400, 40), **{given: column})
    bands = late(trueband.backtest(log, features=features).assign(flag=flag.ravel()))
    assert coverage_by(bands, "flag").between(0.75, 0.85).all()


def test_a_new_symbols_width_follows_its_forecast():
    forecast = np.append([3, 1e6], np.exp(7 + noise(28, seed=1)))
    log = panel(forecast * (1 + 0.1 * noise(70, 30)), forecast)
    log = log[~log["symbol"].isin(["S0", "S1"]) | (log["time"] >= "2020-03-01")]
    bands = trueband.backtest(log).query("symbol in ['S0', 'S1']")
    half = (bands["band_upper"] - bands["band_lower"]) / 2 / bands["prediction"]
    assert half.between(0.6 * 0.1 * Z80, 1.6 * 0.1 * Z80).all()


def test_short_lived_symbols_that_are_alike_lean_on_the_panel():
    log = panel(np.random.default_rng(0).normal(size=(300, 200)))
    date, number = np.divmod(np.arange(len(log)), 200)
    log["symbol"] += "." + pd.Series((date + number) // 30).astype(str)
    bands = trueband.backtest(log)[date >= 100]

    def interval_score(lower, upper):
        beyond = np.maximum(lower - bands["outcome"], bands["outcome"] - upper).clip(lower=0)
        return (upper - lower + 10 * beyond).mean()

    ratio = interval_score(bands["band_lower"], bands["band_upper"]) / interval_score(-Z80, Z80)
    assert ratio < 1.015


def test_a_symbol_is_provisional_until_its_tenth_outcome():
    log = panel(np.random.default_rng(0).normal(size=(100, 5)))
    date = np.arange(len(log)) // 5
    born = log["symbol"].map({"S0": 91, "S1": 90}).fillna(0)
    calibration = trueband.fit(log[date >= born])
    flags = [calibration.band(symbol=it, prediction=0.0).provisional for it in ("S0", "S1", "S2")]
    assert flags == [True, False, False]


def test_a_listings_first_days_are_near_target():
    log, prices, dates = simulate(110, 90, horizon=1, correlation=0)
    number = log["symbol"].str[1:].astype(int)
    age = dates.searchsorted(log["time"]) - np.where(number < 30, 0, number + 10)
    bands = trueband.backtest(log[age >= 0], prices[age >= 0], horizon=1)
    assert 0.74 < coverage(bands[((age < 5) & (number >= 30))[age >= 0]]) < 0.9


def test_a_stormy_start_is_soon_forgotten():
    bands = trueband.backtest(panel(noise(160, 12) * shock(160, 0, 4, 50)[:, None]))
    assert coverage(bands[bands.index >= 12 * 75]) == pytest.approx(0.8, abs=0.05)


def test_short_horizons_warn_the_long_ones():
    volatility = shock(230, 210, 4)
    logs = [simulate(230, 12, horizon=it, volatility=volatility) for it in (1, 5, 20)]
    log = pd.concat([it.log.assign(horizon=h) for it, h in zip(logs, (1, 5, 20), strict=True)])
    bands = trueband.backtest(log.reset_index(drop=True), logs[0].prices)
    widths = bands.assign(width=bands["band_upper"] - bands["band_lower"]).pivot(
        index=["time", "symbol"], columns="horizon", values="width"
    )
    before, during = widths.loc[logs[0].dates[209]], widths.loc[logs[0].dates[218]]
    assert (during[20] > during[5]).all()
    assert (during[20] > 1.3 * before[20]).all()


def test_one_outcome_of_999999_moves_other_symbols_by_under_2_percent():
    log, prices, _ = simulate(260, 24)
    wild = log.assign(outcome=log["outcome"].mask(log.index == 24 * 120, 999_999))
    clean, moved = (trueband.backtest(it, prices).query("symbol != 'S00'") for it in (log, wild))
    ratio = np.diff(moved[BOUNDS]) / np.diff(clean[BOUNDS])
    assert np.nanmax(np.abs(ratio - 1)) < 0.02


def test_symmetric_bands_are_centred_on_the_prediction():
    outcome = np.random.default_rng(0).gamma(2, 1, (150, 20)) - 1.5
    bands = scored(trueband.backtest(panel(outcome), tails="symmetric"))
    np.testing.assert_allclose(bands["band_lower"], -bands["band_upper"])
    assert coverage(bands) == pytest.approx(0.8, abs=0.02)


def test_widen_only_keeps_the_raw_band_inside():
    bands = scored(trueband.backtest(panel(noise(80, 10), lower=-3, upper=0.5), widen_only=True))
    assert (bands["band_lower"] <= -3).all()
    assert bands["band_upper"].mean() == pytest.approx(Z80, abs=0.15)


def test_a_higher_rate_answers_a_shock_sooner():
    log = panel(noise(100, 20) * shock(100, 90, 3)[:, None])
    slow, quick = (trueband.backtest(log, rate=it).iloc[20 * 93 :] for it in (0.001, 0.4))
    assert width(quick) > 1.1 * width(slow)


def untidy():
    """Sales with a weekly pattern at two horizons. Any input may be missing, or new at the end."""
    random, shape = np.random.default_rng(0), (130, 8)
    logs = []
    for horizon in (1, 3):
        promotion, price = random.random(shape) < 0.2, random.random(shape)
        weekend = (np.arange(shape[0])[:, None] + horizon) % 7 < 2
        forecast = np.geomspace(0.5, 40, shape[1]) * random.uniform(0.8, 1.2, shape)
        outcome = random.poisson(forecast * (1 + promotion) * (1 + 2 * weekend))
        log = panel(outcome, forecast, horizon=horizon, lower=forecast / 2, upper=2 * forecast)
        names = np.where(log.index < 125 * 8, np.where(promotion.ravel(), "on", "off"), "new")
        log = log.assign(promotion=names, regime=names, price=price.ravel(), scale=forecast.ravel())
        for columns in (["lower", "upper"], "promotion", "regime", "price", "scale"):
            log.loc[random.random(len(log)) < 0.1, columns] = None
        log.loc[log["lower"].notna() & (random.random(len(log)) < 0.1), "prediction"] = None
        logs.append(log[(log["symbol"] != "S7") | (log.index >= 126 * 8)])
    return pd.concat(logs, ignore_index=True)


def test_daily_runs_serve_the_backtests_bands_whatever_a_row_lacks():
    log, features = untidy(), ["promotion", "price"]
    dates = pd.DatetimeIndex(log["time"].unique())
    options = {"features": features, "integer": False}
    expected = trueband.backtest(log, start=dates[120], **options)
    assert_valid(expected)
    saved, starts = None, dict.fromkeys(["1", "3"], (dates[120], FIRST))
    for date in dates[[120, 121, 125, 126, 129]]:
        # The run comes before the forecasts of its date.
        history, policy = model(log[log["time"] < date], as_of=date, **options)
        replay = Replay(history, policy, starts=starts, saved=saved)
        replay.advance(date)
        saved, calibration = replay.save(), served(replay)
        for row in expected[expected["time"] == date].to_dict("records"):
            given = {name: value for name, value in row.items() if pd.notna(value)}
            band = calibration.band(
                **{it: given.get(it) for it in ("symbol", "prediction", "lower", "upper", "scale")},
                **{it: given.get(it) for it in ("horizon", "regime", "time")},
                features={name: given[name] for name in features if name in given},
            )
            assert band[:2] == pytest.approx([row[it] for it in BOUNDS], rel=1e-9, abs=1e-9)


def test_eight_rows_are_enough_for_a_fit():
    band = trueband.fit(panel(noise(8, 1))).band("S0", 0.0)
    assert -3 < band.lower < -0.3
    assert 0.3 < band.upper < 3
    with pytest.raises(trueband.TruebandError, match="at least 8 usable rows"):
        trueband.fit(panel(noise(7, 1)))


def test_a_moving_average_is_the_same_in_whatever_order_it_is_read():
    random = np.random.default_rng(0)
    cell, date = random.integers(4, size=900), np.sort(random.integers(300, size=900))
    values, since = noise(900), np.maximum(np.arange(300) - 99, 0)
    averages = Averages(cell, date, Observations(values), since, {"x": (VALUE, (9,))})
    cells, dates = np.tile(np.arange(-1, 5), 300), np.arange(300).repeat(6)
    in_order, shuffled = averages.at(cells, dates).mean("x", 9), random.permutation(len(cells))
    assert (averages.at(cells[shuffled], dates[shuffled]).mean("x", 9) == in_order[shuffled]).all()
    for at in shuffled[:60]:
        kept = values[(cell == cells[at]) & (date >= since[dates[at]]) & (date <= dates[at])]
        expected = pd.Series(kept).ewm(halflife=9).mean().iloc[-1] if len(kept) else 0
        assert in_order[at] == pytest.approx(expected)


def test_bands_do_not_depend_on_how_much_is_worked_out_at_once(monkeypatch):
    weekly = 10 + np.arange(150)[:, None] % 7 * (1 + noise(150, 8))
    log = panel(weekly, prediction=13.0)
    expected = trueband.backtest(log)[BOUNDS]
    for name, small in (
        ("recall.MOST_KEPT", 200),
        ("memory.SEASON_ROWS", 0),
        ("walk.MOST_AHEAD", 9),
        ("averages.RUN", 1),
    ):
        monkeypatch.setattr(f"trueband.conformal.methods.adaptive.{name}", small)
    np.testing.assert_allclose(trueband.backtest(log)[BOUNDS], expected, rtol=1e-9)


@pytest.fixture
def fitted_rows(monkeypatch):
    """Backtest a log, and return the rows of each of its fits."""

    def run(log, **options):
        made = []
        monkeypatch.setattr(calibrator, "refit", lambda *it: made.append(it[1]) or refit(*it))
        trueband.backtest(log, **options)
        return made

    return run


def weekly(horizons):
    return pd.concat(panel(noise(70, 30, seed=it), frequency="7D", horizon=it) for it in horizons)


def test_more_horizons_do_not_bring_more_refits_for_growth(fitted_rows):
    # Each further horizon's first outcomes bring one.
    assert len(fitted_rows(weekly([1, 2, 3, 4]))) <= len(fitted_rows(weekly([1]))) + 3


def test_no_fit_is_made_twice(fitted_rows):
    fits = [it.tobytes() for it in fitted_rows(weekly([1, 2, 3, 4]))]
    assert len(set(fits)) == len(fits)


def test_a_fit_takes_fewer_rows_only_where_symbols_miss_together(fitted_rows):
    apart = noise(60, 200)
    together = panel(apart + 2 * noise(60, 1, seed=1), rare=noise(60, 200, seed=2) > 3)
    assert max(map(len, fitted_rows(together))) == pytest.approx(2000, rel=0.1)
    assert max(map(len, fitted_rows(together, features=["rare"]))) > 9000
    assert max(map(len, fitted_rows(panel(apart)))) > 9000


def test_rare_zeros_keep_their_chance_though_few_other_rows_are_fitted_on():
    random = np.random.default_rng(0)
    log = panel((20 + noise(120, 100)) * (random.random((120, 100)) > 0.02), prediction=20.0)
    calibration = trueband.fit(log)
    asked = {"prediction": 20.0, "horizon": 1, "time": log["time"].max()}
    chances = [calibration.distribution(symbol=f"S{it}", **asked).cdf(0.5) for it in range(100)]
    assert 0.01 <= np.mean(chances) <= 0.03

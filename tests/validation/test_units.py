import numpy as np
import pandas as pd
import pytest
from skfolio.datasets import load_sp500_dataset

from tests.validation.logs import check, log, model, noise
from trueband.settings.policy import Gate
from trueband.validation.units import unit_switches

BAND = ["lower", "upper"]
EVERYTHING = ["outcome", "prediction", *BAND]


@pytest.fixture(scope="module")
def prices():
    return load_sp500_dataset().loc["2006":]


def stock_log(prices, horizon, as_of, dates=500):
    """Real returns as known at `as_of`, with a weak prediction and a band from volatility."""
    prices = prices.loc[:as_of]
    half = (1.28 * horizon**0.5 * prices.pct_change().rolling(20).std()).tail(dates)
    prediction = 0.1 * prices.pct_change(horizon).tail(dates)
    outcome = (prices.shift(-horizon) / prices - 1).tail(dates)
    return log(outcome, prediction=prediction, lower=prediction - half, upper=prediction + half)


def found(rows):
    return unit_switches(model(rows), 30)[0]["what"][0]


@pytest.mark.parametrize("symbols", [1, 12])
def test_each_stream_has_the_switch_that_it_would_have_alone(symbols):
    rows = log(noise(symbols=symbols), lower=-0.03, upper=0.03)
    streams = [
        rows,
        rescaled(rows, ["outcome"], 100, 20),
        rescaled(rows, EVERYTHING, 100, 200),
        rescaled(rows, BAND, 0.001, 200),
        rows.head(5),
    ]
    together = [it["what"][0] for it in unit_switches(model(*streams), 30)]
    assert together == [found(it) for it in streams]
    assert [bool(it) for it in together] == [False, True, False, True, False]


def rescaled(rows, columns, factor, dates, symbols=None):
    """The last `dates` dates on which the first of `columns` is known, and all later ones."""
    chosen = rows["time"] >= rows.dropna(subset=columns[0])["time"].unique()[-dates]
    if symbols:
        chosen &= rows["symbol"].isin(symbols)
    return rows.assign(**{name: rows[name].mask(chosen, rows[name] * factor) for name in columns})


@pytest.mark.parametrize("horizon", [1, 5, 20])
def test_real_crashes_pass_on_each_of_their_days(prices, horizon):
    days = [*prices.loc["2008-09-12":"2008-11-25"].index, *prices.loc["2020-02-21":"2020-04"].index]
    assert not [day for day in days if found(stock_log(prices, horizon, day, dates=200))]


@pytest.mark.parametrize("horizon", [1, 5, 20])
def test_each_real_stock_passes_alone(prices, horizon):
    assert not [s for s in prices if found(stock_log(prices[[s]], horizon, "2022", dates=4000))]


def test_march_2020_passes_the_whole_suite(prices):
    assert check(stock_log(prices, 5, "2020-03-23")) == {}


@pytest.mark.parametrize("factor", [100, 0.01])
@pytest.mark.parametrize("columns", [["outcome"], BAND, EVERYTHING])
@pytest.mark.parametrize(
    ("dates", "symbols"), [(1, None), (3, None), (300, None), (30, ["KO"]), (300, ["KO", "XOM"])]
)
def test_a_switch_is_found(prices, factor, columns, dates, symbols):
    rows = rescaled(stock_log(prices, 5, "2019-06-28"), columns, factor, dates, symbols)
    assert ("larger" if factor > 1 else "smaller") in found(rows)


def test_a_part_of_a_wide_panel_is_found_on_its_first_date():
    rows = rescaled(log(noise(symbols=100)), ["outcome"], 100, 1, [f"S{i}" for i in range(15)])
    assert "larger" in found(rows)


def test_one_bad_delivery_in_the_middle_is_found():
    outcome = noise()
    outcome.iloc[100] *= 100
    assert "line 1202, S0 2020-05-20" in found(log(outcome))


@pytest.mark.parametrize("dates", [1, 300])
def test_weak_predictions_in_percent_are_found(prices, dates):
    rows = rescaled(stock_log(prices, 5, "2019-06-28"), ["prediction"], 100, dates)
    assert found(rows).startswith("The predictions")


@pytest.mark.parametrize("factor", [100, 0.01])
def test_accurate_predictions_of_a_level_are_found_either_way(factor):
    rows = log(50 + 100 * noise(symbols=1), prediction=50.0)
    assert found(rescaled(rows, ["prediction"], factor, 20)).startswith("The predictions")


@pytest.mark.parametrize(("factor", "word"), [(100, "larger"), (0.01, "smaller")])
def test_outcomes_in_another_unit_than_the_bands_throughout(prices, factor, word):
    rows = stock_log(prices, 5, "2019-06-28")
    assert f"{word} than their raw bands" in found(rows.assign(outcome=rows["outcome"] * factor))


def test_a_switch_is_critical_even_before_since_and_the_ratio_is_a_setting():
    rows = rescaled(log(noise()), ["outcome"], 100, 50)
    finding = check(rows, since=rows["time"].max())["units"]
    assert finding.severity == "critical"
    assert "(first: log.csv line 1802, S0 2020-07-29)" in finding.message
    assert check(rows, gate=Gate(unit_switch=1000)) == {}


def test_a_switch_in_the_scale_is_a_warning():
    rows = rescaled(log(noise(), scale=0.02), ["scale"], 100, 2)
    assert [(f.expectation, f.severity) for f in check(rows).values()] == [
        ("scale_units", "warning")
    ]


@pytest.mark.parametrize("factor", [1e-6, 100, 1e6])
def test_any_unit_passes_if_it_is_kept(prices, factor):
    assert not found(
        rescaled(stock_log(prices, 5, "2020-12-31"), EVERYTHING, factor, 495).tail(9000)
    )


def test_a_refitted_coefficient_passes():
    coefficient = np.repeat([0.1, 0.0005, -0.08, 0, 0.1], 80)[:, None]
    assert not found(log(noise(400), prediction=coefficient * noise(400, seed=1)))


def test_a_quiet_symbol_inside_a_shared_band_passes():
    outcome = noise()
    outcome["S0"] /= 200
    assert not found(log(outcome, lower=-0.03, upper=0.03))


@pytest.mark.parametrize("seed", range(3))
def test_symbols_that_move_as_one_pass(seed):
    assert not found(log(noise(1000, seed=seed, correlation=1.0)))


@pytest.mark.parametrize("unit", [1, 2.49])
def test_sparse_sales_with_bursts_pass(unit):
    rng, frame = np.random.default_rng(0), noise(400, 60)
    rate = np.exp(rng.normal(-1.5, 2, 60)) * np.where(rng.random(frame.shape) < 0.01, 30, 1)
    sales = pd.DataFrame(unit * rng.poisson(rate), frame.index, frame.columns)
    mean = sales.ewm(alpha=0.1).mean().shift()
    assert not found(log(sales, prediction=mean, lower=0.0, upper=2 * mean))


def test_solar_power_passes():
    daylight = np.tile(np.repeat([0.001, 1.0], 12), 20)[:, None]
    power = daylight * (100 + 500 * noise(480))
    assert not found(log(power, prediction=power.shift(24)))


@pytest.mark.parametrize("horizon", [1, 5, 20])
def test_a_takeover_at_a_fixed_price_passes(horizon):
    moves = noise(400, 1)
    moves.iloc[300], moves.iloc[301:] = 0.6, moves.iloc[301:] / 60
    prices = 40 * (1 + moves).cumprod()
    assert not [day for day in prices.index[300::3] if found(stock_log(prices, horizon, day))]


@pytest.mark.parametrize("horizon", [1, 5, 20])
@pytest.mark.parametrize(("symbols", "volatility"), [(40, 0.02), (1, 0.05)])
def test_a_short_squeeze_passes(horizon, symbols, volatility):
    moves = noise(400, symbols) * volatility / 0.02
    squeeze = [0.6, 0.3, -0.1, 0.1, 0, 0.1, 0.5, 0.2, 0.9, 1.3, -0.45, 0.7, -0.3, -0.6, 0, -0.4]
    moves.iloc[300:316, 0] = squeeze
    moves.iloc[316:, 0] *= 0.1 / volatility
    prices = 20 * (1 + moves).cumprod()
    assert not {found(stock_log(prices, horizon, day)) for day in prices.index[300:350:2]} - {""}


def test_one_symbol_in_percent_among_many_is_no_squeeze():
    rows = rescaled(log(noise(symbols=40)), ["outcome"], 100, 10, ["S7"])
    assert "S7 2020-09-23" in found(rows)


@pytest.mark.parametrize("factor", [100, 0.01])
def test_a_model_of_counts_may_go_astray_in_one_symbol_but_not_in_all(factor):
    rows = log((100 + 500 * noise()).round(), prediction=100.0, lower=85.0, upper=115.0)
    assert not found(rescaled(rows, BAND, factor, 20, ["S3"]))
    assert found(rescaled(rows, BAND, factor, 20))


def test_a_smoother_that_follows_a_burst_passes():
    revenue = 2 + 20 * noise(symbols=1)
    revenue.iloc[150] = 3000
    assert not found(log(revenue, prediction=revenue.ewm(alpha=0.1).mean().shift()))

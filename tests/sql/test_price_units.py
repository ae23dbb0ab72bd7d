"""Forecasts of a price, when the vendor adjusts past prices for splits and dividends."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest

import trueband
from tests.sql.logs import forecasts, known
from trueband.reading import read_log
from trueband.settings.policy import Policy

DAYS = pd.bdate_range("2021-01-04", periods=500, unit="us")
STEP = np.arange(500)
PRICE = 24 * np.exp(np.random.default_rng(1).normal(0, 0.012, 500).cumsum())
FACTORS = {
    "2-for-1": np.where(STEP < 300, 2.0, 1),
    "7-for-1": np.where(STEP < 300, 7.0, 1),
    "1-for-10": np.where(STEP < 300, 0.1, 1),
    "3-for-2, twice": 1.5 ** ((STEP < 150) * 1 + (STEP < 300)),
    "dividends": 1.01 ** ((440 - STEP).clip(0) // 63),
    "both": 1.01 ** ((440 - STEP).clip(0) // 63) * np.where(STEP < 300, 4, 1),
}


def rows_of(predictions, as_of=None, outcome=None, closes=None):
    """The rows of each symbol, given its predictions and any closes beside the adjusted prices."""
    quotes = pd.concat(
        pd.DataFrame(
            {"symbol": name, "date": DAYS, "adj_close": PRICE, "close": (closes or {}).get(name)}
        )
        for name in predictions
    )
    log = pd.concat(
        forecasts(DAYS[: len(own)], name, prediction=own, outcome=outcome)
        for name, own in predictions.items()
    )
    return dict(iter(known(log, quotes, as_of, "2", "price")[0].groupby("symbol")))


def noisy(values, size=0.003):
    return values * np.exp(np.random.default_rng(2).normal(0, size, len(values)))


@pytest.mark.parametrize("kind", ["none", "unadjusted", "split-adjusted"])
def test_an_outcome_is_in_the_unit_of_its_issue_date(kind):
    paid = dict.fromkeys(("dividends", "both"), FACTORS["dividends"])
    shown = {"none": {}, "unadjusted": FACTORS, "split-adjusted": paid}[kind]
    predictions = {action: noisy(PRICE * factor) for action, factor in FACTORS.items()}
    found = rows_of(predictions, closes={action: PRICE * it for action, it in shown.items()})
    for action, factor in FACTORS.items():
        rows = found[action]
        np.testing.assert_allclose(rows["prediction"] * rows["adjustment"], predictions[action])
        error = (rows["outcome"] * rows["adjustment"])[:-2] / (PRICE[2:] * factor[:-2]) - 1
        assert error.abs().mean() < (1e-9 if kind == "unadjusted" else 0.003), action
        # All in the unit of the first forecast, which no later split can move.
        np.testing.assert_allclose(rows["outcome"][:-2], PRICE[2:] * factor[0], rtol=0.02)


def test_a_forecasters_own_error_is_no_adjustment():
    predictions = {
        "noisy": noisy(PRICE, 0.02),
        "biased": PRICE * 1.03,
        "constant": np.full(500, PRICE[0]),
        "slow": pd.Series(PRICE).ewm(span=200).mean().to_numpy(),
        "exact": PRICE[2:],
        "swinging": PRICE * (1 + 0.03 * np.cos(STEP / 20)),
        "wild once": np.where(STEP == 200, 2 * PRICE, PRICE),
        "adjusted": noisy(PRICE),
    }
    found = rows_of(predictions, closes={"adjusted": PRICE * FACTORS["both"]})
    for name in predictions:
        assert (found[name]["adjustment"] == 1).all(), name
        assert found[name]["outcome"][:498].tolist() == PRICE[2:].tolist(), name


@pytest.mark.parametrize(
    ("issued", "as_of", "unit"), [(500, DAYS[299], 7), (500, DAYS[300], 1), (299, datetime.max, 1)]
)
def test_a_fit_is_in_the_unit_of_the_next_forecast(issued, as_of, unit):
    rows = rows_of({"A": (PRICE * FACTORS["7-for-1"])[:issued]}, as_of)["A"]
    np.testing.assert_allclose(rows["outcome"][:297], unit * PRICE[2:299])


def test_a_logged_outcome_from_across_a_split_is_restated():
    raw = PRICE * FACTORS["7-for-1"]
    rows = rows_of({"A": raw[:-2]}, outcome=raw[2:])["A"]
    np.testing.assert_allclose(rows["outcome"], 7 * PRICE[2:])


def test_raw_quantiles_change_unit_with_their_row():
    raw = PRICE * FACTORS["2-for-1"]
    log = forecasts(DAYS, prediction=raw, **{"q0.1": 0.9 * raw, "q0.9": 1.1 * raw})
    rows, _ = known(
        log, pd.DataFrame({"symbol": "A", "date": DAYS, "close": PRICE}), DAYS[-1], target="price"
    )
    np.testing.assert_allclose(rows["quantile:0.9"], 1.1 * PRICE)


def test_a_backtest_sees_no_split_and_unit_leads_back_to_each_rows_own():
    quotes = pd.DataFrame({"symbol": "A", "date": DAYS, "close": PRICE})
    policy = Policy(target="price")
    plain, split = (
        read_log(forecasts(DAYS, prediction=PRICE * factor), quotes, None, policy)
        .models["default"]["5"]
        .by_time()
        for factor in (1, FACTORS["7-for-1"])
    )
    np.testing.assert_allclose(split["outcome"], 7 * plain["outcome"])
    np.testing.assert_allclose(7 * split["adjustment"], FACTORS["7-for-1"])


def test_the_band_after_a_split_is_that_of_a_stock_that_never_split():
    quotes = pd.DataFrame({"symbol": "A", "date": DAYS, "close": PRICE})
    plain, split = (
        trueband.fit(
            forecasts(DAYS, prediction=PRICE * factor), quotes, target="price", as_of=DAYS[-1]
        ).band("A", 23.91)
        for factor in (1, FACTORS["7-for-1"])
    )
    assert split[:2] == pytest.approx(plain[:2])

"""Forecasts of a price, when the vendor adjusts past prices for splits and dividends."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest

import trueband
from tests.sql.logs import forecasts, known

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


def rows_of(prediction, as_of=None, outcome=None, **prices):
    quotes = pd.DataFrame({"symbol": "A", "date": DAYS, "adj_close": PRICE, **prices})
    log = forecasts(DAYS[: len(prediction)], prediction=prediction, outcome=outcome)
    return known(log, quotes, as_of, "2", "price")[0]


def noisy(values, size=0.003):
    return values * np.exp(np.random.default_rng(2).normal(0, size, len(values)))


@pytest.mark.parametrize("action", FACTORS)
@pytest.mark.parametrize("closes", ["none", "unadjusted", "split-adjusted"])
def test_an_outcome_is_in_the_unit_of_its_issue_date(action, closes):
    factor = FACTORS[action]
    paid = FACTORS["dividends"] if action in ("dividends", "both") else 1
    close = {"none": None, "unadjusted": PRICE * factor, "split-adjusted": PRICE * paid}[closes]
    prediction = noisy(PRICE * factor)
    rows = rows_of(prediction, close=close)
    np.testing.assert_allclose(rows["prediction"] * rows["unit"], prediction)
    error = (rows["outcome"] * rows["unit"])[:-2] / (PRICE[2:] * factor[:-2]) - 1
    assert error.abs().mean() < (1e-9 if closes == "unadjusted" else 0.003)
    # All in the unit of the first forecast, which no later split can move.
    np.testing.assert_allclose(rows["outcome"][:-2], PRICE[2:] * factor[0], rtol=0.02)


@pytest.mark.parametrize(
    "prediction",
    [
        noisy(PRICE, 0.02),
        PRICE * 1.03,
        np.full(500, PRICE[0]),
        pd.Series(PRICE).ewm(span=200).mean().to_numpy(),
        np.roll(PRICE, -2)[:-2],
        PRICE * (1 + 0.03 * np.cos(STEP / 20)),
    ],
    ids=["noisy", "biased", "constant", "slow", "exact", "swinging"],
)
def test_a_forecasters_own_error_is_no_adjustment(prediction):
    rows = rows_of(prediction)
    assert (rows["unit"] == 1).all()
    assert rows["outcome"][:498].tolist() == PRICE[2:].tolist()


def test_forecasts_of_the_adjusted_price_stay_as_they_are():
    rows = rows_of(noisy(PRICE), close=PRICE * FACTORS["both"])
    assert rows["outcome"][:498].tolist() == PRICE[2:].tolist()


@pytest.mark.parametrize(
    ("issued", "as_of", "unit"), [(500, DAYS[299], 7), (500, DAYS[300], 1), (299, datetime.max, 1)]
)
def test_a_fit_is_in_the_unit_of_the_next_forecast(issued, as_of, unit):
    rows = rows_of((PRICE * FACTORS["7-for-1"])[:issued], as_of)
    np.testing.assert_allclose(rows["outcome"][:297], unit * PRICE[2:299])


def test_a_logged_outcome_from_across_a_split_is_restated():
    raw = PRICE * FACTORS["7-for-1"]
    rows = rows_of(raw[:-2], outcome=raw[2:])
    np.testing.assert_allclose(rows["outcome"], 7 * PRICE[2:])


def test_raw_quantiles_change_unit_with_their_row():
    raw = PRICE * FACTORS["2-for-1"]
    log = forecasts(DAYS, prediction=raw, **{"q0.1": 0.9 * raw, "q0.9": 1.1 * raw})
    rows, _ = known(
        log, pd.DataFrame({"symbol": "A", "date": DAYS, "close": PRICE}), DAYS[-1], target="price"
    )
    np.testing.assert_allclose([dict(pairs)[0.9] for pairs in rows["quantiles"]], 1.1 * PRICE)


def test_the_band_after_a_split_is_that_of_a_stock_that_never_split():
    quotes = pd.DataFrame({"symbol": "A", "date": DAYS, "close": PRICE})
    plain, split = (
        trueband.fit(
            forecasts(DAYS, prediction=PRICE * factor), quotes, target="price", as_of=DAYS[-1]
        ).band("A", 23.91)
        for factor in (1, FACTORS["7-for-1"])
    )
    assert split[:2] == pytest.approx(plain[:2])

"""What sql/known.sql says was known, and when."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from trueband.inputs.read import read_forecasts, read_prices
from trueband.warehouse.known import known_in_memory

DAYS = pd.bdate_range("2024-01-01", periods=40, unit="us")


def forecasts(times=DAYS, symbol="A", **columns):
    return pd.DataFrame({"symbol": symbol, "time": times, "prediction": 0.0, **columns})


def closes(times=DAYS, symbol="A"):
    return pd.DataFrame({"symbol": symbol, "date": times, "close": 100.0 + np.arange(len(times))})


def known(log, prices=None, as_of=None, horizon="5", target="return"):
    rows = read_forecasts(log, horizon=horizon).accepted()
    quotes = None if prices is None else read_prices(prices).accepted()
    moment = None if as_of is None else pd.Timestamp(as_of).to_pydatetime()
    ((_, found),) = known_in_memory(rows, quotes, target, moment)
    return found.rows.sort_values("row", ignore_index=True), found.prices


@pytest.mark.parametrize("prices", [None, closes()], ids=["log", "prices"])
def test_a_five_step_outcome_issued_at_step_ten_is_known_at_fifteen(prices):
    log = forecasts(outcome=1.0)
    before, at = (known(log, prices, DAYS[step])[0] for step in (14, 15))
    assert (len(before), before["outcome"].last_valid_index()) == (15, 9)
    assert at["outcome"].last_valid_index() == 10
    assert at["outcome_time"][10] == DAYS[15]


def test_steps_count_on_the_symbols_own_calendar_and_the_prices_come_first():
    log = pd.concat([forecasts(DAYS[::2], "A", outcome=0.05), forecasts(DAYS[::2], "B", outcome=0)])
    rows, _ = known(log, closes())
    assert rows.groupby("symbol")["outcome_time"].min().to_dict() == {"A": DAYS[5], "B": DAYS[10]}


def test_a_given_outcome_time_is_kept():
    rows, _ = known(forecasts(outcome=1.0, outcome_time=DAYS[30]).head(3), as_of=DAYS[29])
    assert rows["outcome"].isna().all()


@pytest.mark.parametrize(
    ("target", "outcome"), [("return", 0.05), ("log_return", np.log(1.05)), ("price", 105)]
)
def test_outcomes_are_derived_from_prices(target, outcome):
    rows, prices = known(forecasts(), closes(), DAYS[5], target=target)
    assert rows["outcome"][0] == pytest.approx(outcome)
    assert rows["derived"].tolist() == [True] + [False] * 5
    assert prices["time"].max() == DAYS[5]


def test_forecasts_between_and_before_prices():
    times = [datetime(2023, 12, 29), datetime(2024, 1, 6), datetime(2024, 1, 8)]
    rows, _ = known(forecasts(times), closes(), DAYS[-1])
    np.testing.assert_allclose(rows["outcome"], [np.nan, 109 / 104 - 1, 110 / 105 - 1])


def test_a_forecast_made_during_the_day_does_not_see_that_days_close():
    log = forecasts(DAYS + pd.Timedelta("10h"))
    rows, prices = known(log, closes(), DAYS[6] + pd.Timedelta("10h"))
    assert prices["price"].max() == 105
    assert rows["outcome"].last_valid_index() == 0


def test_hourly_outcomes_with_a_horizon_of_five_days_mature_after_five_days():
    hours = pd.date_range("2024-01-01", periods=200, freq="h")
    rows, _ = known(forecasts(hours, outcome=1.0), as_of=hours[130], horizon="5d")
    assert rows["outcome"].last_valid_index() == 10
    assert rows["outcome_time"][10] == hours[130]


def test_a_duration_takes_the_last_price_by_its_end():
    rows, _ = known(forecasts(), closes(), DAYS[10], horizon="5d")
    assert rows["outcome"][0] == pytest.approx(0.04)  # Monday to Saturday ends on Friday's close
    assert rows["outcome_time"][0] == datetime(2024, 1, 6)


def test_a_delisted_symbols_known_outcomes_count_and_the_rest_are_overdue():
    log = pd.concat([forecasts(), forecasts(DAYS[:10], "GONE")])
    rows, _ = known(log, pd.concat([closes(), closes(DAYS[:10], "GONE")]), DAYS[-1])
    gone = rows[rows["symbol"] == "GONE"]
    assert gone["outcome"].notna().tolist() == [True] * 5 + [False] * 5
    assert gone["overdue"].tolist() == [False] * 5 + [True] * 5
    assert not rows[rows["symbol"] == "A"]["overdue"].any()


def test_a_delisted_symbols_last_given_outcomes_count_once_they_are_surely_past():
    log = pd.concat([forecasts(outcome=1.0), forecasts(DAYS[:10], "GONE", outcome=1.0)])
    early, late = (known(log, as_of=DAYS[step])[0].tail(10)["outcome"] for step in (13, 39))
    assert (early.count(), late.count()) == (5, 10)


def test_missing_outcomes_are_pending_and_without_a_date_every_given_one_is_known():
    rows, _ = known(forecasts(DAYS[:25], outcome=[*range(1, 21), *[None] * 5]), horizon="5")
    assert (rows["outcome"].count(), rows["overdue"].sum()) == (20, 0)
    assert known(forecasts(outcome=1.0))[0]["outcome"].count() == 40


def test_prices_do_not_fill_in_for_outcomes_that_are_not_returns():
    outcome = np.where(np.arange(40) == 20, np.nan, 500.0)
    rows, _ = known(forecasts(outcome=outcome), closes(), DAYS[-1])
    assert np.isnan(rows["outcome"][20])
    assert rows["overdue"][20]


def test_every_column_passes_through_with_its_row():
    values = np.arange(40.0)
    log = forecasts(lower=-values, upper=values, scale=values + 1, regime=["x", "y"] * 20)
    log = log.assign(symbol=["A", "B", "C", "D"] * 10).sample(frac=1, random_state=0)
    rows, _ = known(log, closes())
    for name in ("symbol", "time", "lower", "upper", "scale", "regime"):
        assert rows[name].tolist() == log[name].tolist()

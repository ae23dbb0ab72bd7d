"""What sql/known.sql says was known, and when."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from tests.sql.logs import DAYS, closes, forecasts, known, reports
from trueband.inputs.read import read_forecasts
from trueband.warehouse.known import known_in_memory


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


def test_another_symbols_outcomes_do_not_stop_prices_from_filling_in():
    log = pd.concat(
        [forecasts(), forecasts(symbol="B", outcome=500), forecasts(symbol="C", outcome=9)]
    )
    rows, _ = known(log, pd.concat([closes(symbol=symbol) for symbol in "ABC"]))
    assert rows["derived"].tolist() == [True] * 35 + [False] * 85


def test_an_outcome_from_prices_runs_to_the_target_time():
    rows, _ = known(forecasts(DAYS[:-2], target_date=DAYS[2:]), closes(), DAYS[4])
    np.testing.assert_allclose(rows["outcome"], [2 / 100, 2 / 101, 2 / 102, np.nan, np.nan])
    assert rows["target_time"].tolist() == DAYS[2:7].tolist()


@pytest.mark.parametrize(
    ("log", "horizon", "time"),
    [
        ({"outcome_time": DAYS[1]}, "5", DAYS[5]),
        ({"outcome_time": DAYS[7]}, "5", DAYS[7]),
        ({"outcome_time": DAYS[1], "outcome": 0.03}, "3d", DAYS[3]),
        ({"outcome_time": DAYS[1], "outcome": 0.03, "target_date": DAYS[3]}, "5", DAYS[3]),
        ({"outcome_time": DAYS[9], "outcome": 0.03, "target_date": DAYS[3]}, "5", DAYS[9]),
        ({"outcome": 0.03, "target_date": DAYS[3]}, "5", DAYS[3]),
    ],
)
def test_an_outcome_is_never_known_before_the_time_that_it_measures(log, horizon, time):
    rows, _ = known(forecasts(DAYS[:1], **log), closes(), horizon=horizon)
    assert rows["outcome_time"][0] == time


@pytest.mark.parametrize("column", ["target_date", "outcome_date"])
def test_a_bare_date_is_not_over_for_forecasts_with_a_time_of_day(column):
    log = forecasts(DAYS[:3] + pd.Timedelta("9h"), outcome=1.0, **{column: DAYS[1:4]})
    assert known(log)[0]["outcome_time"].tolist() == DAYS[2:5].tolist()


def test_a_midnight_target_among_hourly_ones_is_that_moment():
    hours = pd.date_range("2024-01-01", periods=60, freq="h", unit="us")
    rows, _ = known(forecasts(hours[:-3], outcome=1.0, target_time=hours[3:]), horizon="3")
    assert rows["outcome_time"].tolist() == hours[3:].tolist()


@pytest.mark.parametrize("column", ["target_time", "outcome_time"])
def test_so_is_the_midnight_of_a_day_ahead_log(column):
    issued = np.repeat(DAYS[:5] + pd.Timedelta("23h"), 3)
    steps = np.tile([1, 2, 3], 5)
    later = issued + pd.to_timedelta(steps, "h")
    table = read_forecasts(forecasts(issued, outcome=1.0, horizon=steps, **{column: later}))
    _, first = next(known_in_memory(table.rows, None, "return", calendar=table.calendar))
    assert sorted(first["1"].rows["outcome_time"]) == later[::3].tolist()


def test_an_outcome_that_waits_for_its_price_is_not_overdue():
    log = forecasts(DAYS[:10], outcome_time=DAYS[1:11])
    assert not known(log, closes(DAYS[:10]), DAYS[9])[0]["overdue"].any()
    assert known(log, as_of=DAYS[9])[0]["overdue"].sum() == 9


@pytest.mark.parametrize("steps", [0, -1])
def test_a_nowcast_is_known_at_its_outcome_time(steps):
    at = np.arange(1, 6)
    log = forecasts(
        DAYS[at], horizon=steps, target_date=DAYS[at + steps], outcome_time=DAYS[at + 2]
    )
    from_prices, _ = known(log.assign(prediction=100), closes(), target="price")
    from_actuals, _ = known(log.drop(columns="target_date"), actuals=reports())
    assert (
        (from_prices["outcome"] - 100).tolist() == from_actuals["outcome"].tolist() == [*at + steps]
    )
    assert (
        from_prices["outcome_time"].tolist()
        == from_actuals["outcome_time"].tolist()
        == [*DAYS[at + 2]]
    )


def test_quantiles_pass_through():
    rows, _ = known(forecasts(DAYS[:2], **{"q0.1": [-1.0, -2], "q0.9": [1.0, 2]}), closes())
    assert rows[["quantile:0.1", "quantile:0.9"]].to_numpy().tolist() == [[-1, 1], [-2, 2]]
    assert known(forecasts())[0].filter(like="quantile").empty

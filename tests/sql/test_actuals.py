"""Outcomes from a table of actuals: which one a forecast finds, and when it is known."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest

import trueband
from tests.sql.logs import DAYS, closes, forecasts, known, reports
from tests.sql.stored import EARLY, merge, warehouse
from trueband.errors import InputError
from trueband.inputs.read import read_actuals, read_forecasts, read_prices
from trueband.settings.source import Source
from trueband.warehouse import known as relation

DAILY = pd.date_range("2024-01-01", periods=40, unit="us")
DAY, HOUR = pd.Timedelta("1D"), pd.Timedelta("1h")


def outcomes(log, actuals, horizon="2", **options):
    return known(log, actuals=actuals, horizon=horizon, **options)[0]["outcome"].fillna(-1).tolist()


def test_steps_count_on_the_actuals_and_a_missing_one_moves_no_other():
    kinds = ["h", "15min", "D", "B", "W-SAT", "4W", "MS", "ME", "BME", "QS", "YE"]
    periods = {"h": 700, "15min": 700}
    times = {it: pd.date_range("1990-01-01", periods=periods.get(it, 30), freq=it) for it in kinds}
    log = pd.concat(forecasts(times[it][:20], it) for it in kinds)
    actuals = pd.concat(reports(times[it], it).drop(index=[9, 10]) for it in kinds)
    expected = [-1 if step in (9, 10) else step for step in range(2, 22)]
    assert outcomes(log, actuals) == expected * len(kinds)


def test_the_actuals_may_start_at_the_first_target():
    times = {it: pd.date_range("1990-01-01", periods=30, freq=it) for it in ("D", "B", "W", "BME")}
    log = pd.concat(forecasts(own[:9], it) for it, own in times.items())
    actuals = pd.concat(reports(own, it)[7:] for it, own in times.items())
    assert outcomes(log, actuals, "7") == [*range(7, 16)] * 4
    # Nothing says how many working days lie between this first forecast and the actuals.
    assert outcomes(forecasts(DAYS[[2, 4, 5]]), reports()[6:]) == [-1, 6, 7]


def test_a_holiday_is_no_step_but_a_gap_in_a_daily_series_is():
    assert outcomes(forecasts(DAYS[[7, 8]]), reports().drop(index=9)) == [10, 11]
    assert outcomes(forecasts(DAILY[[7, 8]]), reports(DAILY).drop(index=9)) == [-1, 10]


def test_a_forecast_between_two_actuals_counts_from_the_earlier():
    months = pd.date_range("2020-01-01", periods=12, freq="MS")
    assert outcomes(forecasts(months[:3] + 14 * DAY), reports(months)) == [2, 3, 4]
    assert outcomes(forecasts(DAILY[4:8]), reports()) == [6, 6, 6, 7]


@pytest.mark.parametrize(
    ("calendar", "expected"),
    [("weekdays", [7, 8, 8]), ("days", [5, 6, 7]), ("weeks", [17, 18, 19])],
)
def test_steps_count_on_a_declared_calendar(calendar, expected):
    assert outcomes(forecasts(DAILY[3:6]), reports(DAILY), calendar=calendar) == expected


@pytest.mark.parametrize("by", ["steps", "duration", "target"])
def test_a_daily_actual_is_found_by_its_day_and_is_not_known_early(by):
    # The hours of the forecasts and of the actuals, and the hour by which the actual is known.
    hours = {"A": (0, 0, 0), "B": (0, 5, 5), "C": (9, 0, 24), "D": (9, 5, 5)}
    target = {"target_date": DAILY[2:7]} if by == "target" else {}
    log = pd.concat(
        forecasts(DAILY[:5] + at[0] * HOUR, name, **target) for name, at in hours.items()
    )
    actuals = pd.concat(reports(DAILY + at[1] * HOUR, name) for name, at in hours.items())
    rows, _ = known(log, actuals=actuals, horizon="2d" if by == "duration" else "2")
    assert rows["outcome"].tolist() == [2, 3, 4, 5, 6] * 4
    assert (rows["outcome_time"][::5] >= [DAILY[2] + at[2] * HOUR for at in hours.values()]).all()


@pytest.mark.parametrize("issued", [0, 12])
@pytest.mark.parametrize("by", ["steps", "duration", "target"])
def test_hourly_actuals_in_a_zone_are_found_from_and_at_midnight(issued, by):
    hours = pd.date_range("2024-01-01", periods=200, freq="h", tz="Europe/Berlin")
    starts = np.arange(issued, 100, 24)
    log = forecasts(
        hours[starts], **({"target_time": hours[starts + 12]} if by == "target" else {})
    )
    assert outcomes(log, reports(hours), "12h" if by == "duration" else "12") == list(starts + 12)


def test_the_log_comes_before_actuals_and_actuals_before_prices():
    log, actuals = forecasts(DAYS[:6], outcome=[9, *[None] * 5]), reports(value=0.0)
    actuals.loc[3, "value"] = -37.63
    rows, _ = known(log, closes(), actuals=actuals.drop(index=5), horizon="2")
    np.testing.assert_array_equal(rows["outcome"], [9, -37.63, 0, np.nan, 0, 0])
    np.testing.assert_array_equal(rows["actual_line"], [np.nan, 4, 5, np.nan, 6, 7])


def test_a_lag_delays_outcomes_and_makes_none_overdue(tmp_path):
    reports(DAILY[:21]).to_csv(tmp_path / "sales.csv", index=False)
    source = Source(source=str(tmp_path / "sales.csv"), lag="10d")
    rows, _ = known(forecasts(DAILY), actuals=source, as_of=DAILY[30], horizon="2")
    assert rows["outcome_time"].dropna().tolist() == DAILY[12:31].tolist()
    assert not rows["overdue"].any()


VINTAGES = pd.concat(
    [
        reports(DAILY, known_at=DAILY + late * DAY).eval(f"value = value + {100 * late}")
        for late in (1, 5)
    ]
)


@pytest.mark.parametrize(
    ("as_of", "expected"),
    [(DAILY[2], -1), (DAILY[3], 102), (DAILY[7], 502), (datetime.max, 502), (None, 102)],
)
def test_the_latest_vintage_is_timed_at_the_first_and_a_backtest_sees_the_first(as_of, expected):
    rows, _ = known(forecasts(DAILY[:1]), actuals=VINTAGES, as_of=as_of, horizon="2")
    assert rows["outcome"].fillna(-1)[0] == expected
    assert expected == -1 or rows["outcome_time"][0] == DAILY[3]


@pytest.mark.parametrize(
    ("log", "actuals", "keys"),
    [
        (forecasts(), reports(symbol="a"), "A 2024-01-01 plus 2 steps.*a 2024-01-01.*Spell"),
        (
            forecasts(DAILY[:9:7], target_date=DAILY[5:14:7]),
            reports(),
            "A 2024-01-06.*A 2024-01-05",
        ),
        (forecasts(), reports(DAYS - 700 * DAY), "A 2024-01-01.*A 2022-"),
    ],
)
def test_actuals_that_no_forecast_finds_are_refused_with_a_key_of_each_side(log, actuals, keys):
    with pytest.raises(InputError, match=keys):
        known(log, actuals=actuals, horizon="2")


def test_a_new_stream_waits_for_its_first_actual():
    assert outcomes(forecasts(DAYS[-2:]), reports()) == [-1, -1]


@pytest.mark.parametrize("timed", [False, True])
def test_the_warehouse_memory_and_a_backtest_agree_and_later_rows_change_nothing(timed):
    issued = DAYS + pd.Timedelta("9h" if timed else "0h")
    log = pd.concat([forecasts(issued, symbol, **{"q0.1": -1.0, "q0.9": 1.0}) for symbol in "AB"])
    prices, actuals = closes(symbol="B"), reports(known_at=DAYS + 2 * DAY)
    connection, as_of = warehouse(), DAYS[22].to_pydatetime()
    merge(connection, "forecasts", read_forecasts(log).accepted())
    merge(connection, "prices", read_prices(prices[:23]).accepted())
    merge(connection, "actuals", read_actuals(actuals[actuals["known_at"] <= as_of]).accepted())
    relation.select(connection, "default", ["5"], 1, EARLY)
    stored = relation.known(connection, ["5"], "return", as_of)["5"].rows
    stored = stored.astype({"symbol": str}).sort_values(["symbol", "time"], ignore_index=True)

    rows, whole = (known(log, prices, when, actuals=actuals)[0] for when in (as_of, None))
    assert set(stored) ^ set(rows) == {"batch", "row"}
    shown = [
        "time",
        "outcome",
        "outcome_time",
        "derived",
        "overdue",
        *stored.filter(like="quantile:"),
    ]
    pd.testing.assert_frame_equal(stored[shown], rows[shown])
    assert (
        whole["outcome"][whole["outcome_time"] <= as_of].tolist()
        == rows["outcome"].dropna().tolist()
    )


def test_a_backtest_on_actuals_equals_one_on_the_same_outcomes_in_the_log():
    days = pd.date_range("2023-01-01", periods=150)
    level = np.random.default_rng(0).normal(size=150).cumsum().round()
    log = forecasts(days[:-1], prediction=level[:-1])
    joined = trueband.backtest(log, actuals=reports(days, value=level), horizon=1, method="split")
    logged = trueband.backtest(log.assign(outcome=level[1:]), horizon=1, method="split")
    assert joined["band_upper"].count() > 50
    pd.testing.assert_series_equal(joined["band_upper"], logged["band_upper"])

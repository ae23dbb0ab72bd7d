"""A row's horizon follows from its own two times and the calendar."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from tests.inputs.samples import saved, values
from trueband.errors import InputError
from trueband.inputs.read import read_forecasts, read_requests
from trueband.settings.calendar import calendar_name

CALENDARS = [
    ("B", None, "weekdays"),
    ("D", None, "days"),
    ("D", "Europe/London", "days"),
    ("W-SAT", None, "weeks"),
    ("2W", None, "2w"),
    ("4W", None, "4w"),
    ("MS", None, "months"),
    ("ME", None, "months"),
    ("BME", None, "months"),
    ("BMS", None, "months"),
    ("QE", None, "quarters"),
    ("YS", None, "years"),
    ("h", None, "1h"),
    ("h", "America/New_York", "1h"),
    ("15min", None, "15min"),
]


def windows(times, steps=4):
    """Cross-validation output with a cutoff at each time. `expected` is the step."""
    rows = [
        ("a", times[at], times[at + step], 1.0, 2.0, str(step))
        for at in range(len(times) - steps)
        for step in range(1, steps + 1)
    ]
    return pd.DataFrame(rows, columns=["unique_id", "cutoff", "ds", "yhat", "y", "expected"])


def regular(frequency, zone=None):
    return windows(pd.date_range("2024-03-09", periods=40, freq=frequency, tz=zone))


def version(calendar=None, horizons="1234", as_of="2024-03-06"):
    streams = [SimpleNamespace(horizon=horizon) for horizon in horizons]
    return SimpleNamespace(config={"calendar": calendar}, streams=streams, as_of=as_of)


def horizons(table):
    return values(table, "horizon")


@pytest.mark.parametrize(("frequency", "zone", "calendar"), CALENDARS)
def test_a_log_gets_the_coarsest_calendar_that_it_fits(frequency, zone, calendar):
    log = regular(frequency, zone)
    renamed = log.rename(columns={"cutoff": "forecast_date", "ds": "target_date"})
    for table in map(read_forecasts, (log, renamed)):
        assert (table.calendar, horizons(table)) == (calendar, log["expected"].tolist())


@pytest.mark.parametrize(("frequency", "zone", "calendar"), CALENDARS)
def test_cutting_rows_from_new_forecasts_changes_no_other_rows_horizon(frequency, zone, calendar):
    rng, frame = np.random.default_rng(0), regular(frequency, zone)
    for size in (1, 2, 3, 20):
        cut = frame.iloc[rng.permutation(len(frame))[:size]]
        assert horizons(read_requests(cut, version=version(calendar))) == cut["expected"].tolist()
        try:
            found = horizons(read_requests(cut, version=version()))
        except InputError as error:
            assert "--calendar" in str(error)
        else:
            assert found == cut["expected"].tolist()


def test_days_are_counted_on_the_local_clock_across_daylight_saving():
    evenings = pd.bdate_range("2024-02-26", periods=20) + pd.Timedelta(hours=19)
    log = windows(evenings.tz_localize("America/New_York"))
    table = read_forecasts(log)
    assert (table.calendar, horizons(table)) == ("weekdays", log["expected"].tolist())


def test_cutoffs_on_a_weekend_count_weekdays():
    rows = [
        (cutoff, day, 1.0)
        for cutoff in pd.date_range("2024-01-04", periods=7)
        for day in pd.bdate_range(cutoff + pd.Timedelta(days=1), periods=5)
    ]
    table = read_forecasts(pd.DataFrame(rows, columns=["cutoff", "ds", "yhat"]))
    assert (table.calendar, horizons(table)) == ("weekdays", list("12345") * 7)


def test_weekly_targets_are_counted_from_any_day_of_issue():
    log = regular("W-SAT")
    log["cutoff"] += pd.to_timedelta(log["cutoff"].dt.day % 4, "D")
    assert horizons(read_forecasts(log)) == log["expected"].tolist()


@pytest.mark.parametrize(
    ("frequency", "calendar"), [("B", "weekdays"), ("W", "weeks"), ("MS", "months")]
)
def test_a_row_off_the_declared_calendar_is_rejected_by_line(frequency, calendar):
    log = regular(frequency)
    log.loc[2, "ds"] = pd.Timestamp("2024-04-13")
    table = read_forecasts(log, calendar=calendar)
    ((line, reason),) = table.rejected[["line", "reason"]].to_numpy()
    assert line == 3 and "`calendar`" in reason
    assert table.own_rows()["expected"].tolist() == table.rows["horizon"].tolist()


def test_a_declared_calendar_rules():
    assert horizons(read_forecasts(regular("W"), calendar="1d"))[:2] == ["7", "14"]
    with pytest.raises(InputError, match="not a calendar"):
        calendar_name("5")


TRADING_DAYS = pd.bdate_range("2024-01-02", periods=60).delete([9, 33])


def test_one_target_an_issue_is_one_stream_whatever_the_holidays():
    log = pd.DataFrame({"date": TRADING_DAYS[:-5], "target_date": TRADING_DAYS[5:], "pred": 1})
    for horizon, name in (("1w", "1w"), (5, "5"), (None, "5")):
        table = read_forecasts(log, horizon=horizon)
        assert (table.calendar, set(horizons(table))) == (None, {name})
    assert set(horizons(read_forecasts(windows(TRADING_DAYS, steps=1)))) == {"1"}


def test_older_settings_files_keep_their_streams_and_give_the_target_time():
    log = regular("D")
    rows = read_forecasts(log, columns={"time": "cutoff", "outcome_time": "ds"}).accepted()
    assert rows["horizon"].tolist() == log["expected"].tolist()
    assert rows["target_time"].tolist() == log["ds"].tolist()
    log = pd.DataFrame({"date": TRADING_DAYS[:-1], "target_date": TRADING_DAYS[1:], "pred": 1})
    rows = read_forecasts(log, columns={"outcome_time": "target_date"}).accepted()
    assert set(rows["horizon"]) == {"5"} and rows["target_time"].tolist() == list(TRADING_DAYS[1:])


def test_a_horizon_column_rules_and_keeps_only_a_calendar_that_agrees_with_it():
    assert read_forecasts(regular("D"), columns={"horizon": "expected"}).calendar == "days"
    log = windows(TRADING_DAYS)
    table = read_forecasts(log, columns={"horizon": "expected"})
    assert (table.calendar, horizons(table)) == (None, log["expected"].tolist())


NOWCASTS = """\
reference_date,horizon,target_end_date,pred,y
2024-01-13,-1,2024-01-06,1,1
2024-01-13,0,2024-01-13,1,1
2024-01-13,1,2024-01-20,1,1
"""


def test_a_nowcasts_outcome_is_known_a_step_after_its_issue(tmp_path):
    table = read_forecasts(saved(tmp_path, NOWCASTS))
    assert values(table, "horizon", "outcome_time") == [
        ("-1", "2024-01-20"),
        ("0", "2024-01-20"),
        ("1", None),
    ]
    assert "2 nowcasts" in table.notes()[0]


def test_a_target_in_the_past_needs_a_sign_that_it_is_a_nowcast(tmp_path):
    source = saved(tmp_path, NOWCASTS, columns={"horizon": ""})
    rejected = read_forecasts(source).rejected
    assert rejected["line"].tolist() == [2, 3] and "`outcome_time`" in rejected["reason"][0]
    assert horizons(read_forecasts(source, has_actuals=True)) == ["-1", "0", "1"]
    dated = pd.read_csv(source.source).drop(columns="horizon").assign(outcome_time="2024-02-01")
    assert values(read_forecasts(dated), "horizon", "outcome_time")[0] == ("-1", "2024-02-01")
    undated = pd.DataFrame({"time": ["2024-01-13"], "horizon": 0, "pred": 1})
    assert "`outcome_time`" in read_forecasts(undated).rejected["reason"][0]


NEW = pd.DataFrame({"unique_id": "a", "ds": pd.date_range("2024-03-07", periods=4), "ARIMA": 1.0})


def test_forecasts_with_no_cutoff_were_issued_when_the_caller_or_the_version_says():
    table = read_requests(NEW[2:], version=version("days"))
    assert values(table, "model", "horizon") == [("ARIMA", "3"), ("ARIMA", "4")]
    assert "as-of date, 2024-03-06" in table.notes()[0]
    assert horizons(read_requests(NEW[2:], version=version("days"), issued="2024-03-08")) == [
        "1",
        "2",
    ]


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (NEW, {"version": version("days", as_of="2024-03-01")}, "--issued"),
        (NEW, {"version": version("days"), "horizon": 1}, "another horizon than 1"),
        (NEW, {"version": version(), "horizon": 1}, "another horizon than 1"),
        (NEW, {"version": version("days"), "calendar": "weeks"}, "counts its horizons in days"),
        (regular("D"), {"version": version("days"), "issued": "2024-03-01"}, "`cutoff`"),
        (regular("D"), {"version": version(horizons="5")}, "--calendar"),
    ],
)
def test_new_forecasts_never_get_a_horizon_that_is_in_doubt(frame, options, message):
    with pytest.raises(InputError, match=message):
        read_requests(frame, **options).accepted()


def test_an_as_of_date_that_is_rounded_to_the_day_does_not_date_hourly_forecasts():
    hours = NEW.assign(ds=pd.date_range("2024-03-06 01:00", periods=4, freq="h"))
    assert horizons(read_requests(hours, version=version("1h"))) == list("1234")
    with pytest.raises(InputError, match=r"too coarse.*--issued"):
        read_requests(hours[:2], version=version("1h"))


@pytest.mark.parametrize("calendar", [None, "days"])
def test_ds_stays_the_time_of_issue_where_there_is_one_horizon(calendar):
    frame = NEW.rename(columns={"ARIMA": "yhat"})
    rows = read_requests(frame, version=version(calendar, "5")).accepted()
    assert rows["time"].tolist() == NEW["ds"].tolist() and "horizon" not in rows


def test_holidays_count_as_weekdays_and_a_note_says_how_to_leave_them_out():
    table = read_forecasts(windows(TRADING_DAYS))
    assert set(horizons(table)) == set("12345") and "`horizon` column" in table.notes()[0]
    assert not read_forecasts(regular("B")).notes()

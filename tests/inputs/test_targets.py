"""The time that each row is for: known at issue, and the same for a request as for a replay."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from trueband.api import Inputs
from trueband.artifact.lead import Lead, target_clock
from trueband.conformal.targets import after
from trueband.settings.policy import Policy

DAYS = pd.date_range("2024-01-01", periods=60, unit="us")
WEEKDAYS = pd.bdate_range("2024-01-01", periods=61, unit="us")
MONTHS = pd.date_range("2020-01-01", periods=32, freq="MS", unit="us")
HOURS = pd.date_range("2024-01-01", periods=63, freq="h", unit="us")


def history(times, as_of=None, settings=None, **columns):
    outcome = np.random.default_rng(0).normal(size=len(times))
    log = pd.DataFrame({"time": times, "prediction": 0.0, "outcome": outcome, **columns})
    policy = Policy(**{"horizon": 1} | (settings or {}))
    ((found, _),) = Inputs.read(log, None, policy, as_of=as_of).streams.values()
    return found


@pytest.mark.parametrize(
    ("times", "targets", "step", "lead"),
    [
        (DAYS, DAYS + pd.Timedelta("6D"), "1d", Lead(count=6 * 86_400, unit="seconds")),
        (DAYS, DAYS + pd.Timedelta("30D"), "1d", Lead(count=30 * 86_400, unit="seconds")),
        (WEEKDAYS[:-1], WEEKDAYS[1:], "1d", Lead(count=1, unit="weekdays")),
        (MONTHS[:-2], MONTHS[2:], "1d", Lead(count=2, unit="months")),
        (HOURS[:-3], HOURS[3:], "1h", Lead(count=3 * 3_600, unit="seconds")),
    ],
)
def test_a_lead_that_outcomes_keep_to_gives_the_target(times, targets, step, lead):
    found = history(times, settings={"step": step}, outcome_time=targets)
    assert found.lead(len(found.dates) - 1) == lead
    assert np.isnat(found.target_clock[0])
    np.testing.assert_array_equal(found.target_clock[-20:], targets[-20:])
    served = [
        target_clock(time, None, found.lead(date))
        for time, date in zip(found.time.tolist(), found.issued, strict=True)
    ]
    assert served == found.target_clock.tolist()


def test_a_pending_row_has_the_target_that_a_backtest_gives_it():
    known_at, as_of = pd.Series(DAYS + pd.Timedelta("6D")), datetime(2024, 2, 1)
    whole = history(DAYS, outcome_time=known_at)
    daily = history(DAYS, as_of, outcome_time=known_at.where(known_at <= as_of))
    assert not np.isnat(daily.target_time[-1])
    np.testing.assert_array_equal(daily.target_time, whole.target_time[: len(daily.time)])


def test_a_late_report_is_no_target_and_a_calendar_gives_one_anyway():
    known_at = DAYS + pd.to_timedelta(np.random.default_rng(1).integers(1, 6, len(DAYS)), "D")
    assert np.isnat(history(DAYS, outcome_time=known_at).target_time[15:]).all()
    declared = history(DAYS, settings={"calendar": "Days"}, outcome_time=known_at)
    np.testing.assert_array_equal(declared.target_time, DAYS + pd.Timedelta("1D"))


@pytest.mark.parametrize("stated", [True, False])
def test_the_clock_is_local_where_the_log_has_zones(stated):
    local = HOURS.tz_localize("Asia/Tokyo")
    columns = {"target_time": local[3:]} if stated else {}
    found = history(local[:-3], settings={"step": "1h", "horizon": "3h"}, **columns)
    np.testing.assert_array_equal(found.target_clock, HOURS[3:])
    np.testing.assert_array_equal(found.target_time, HOURS[3:] - pd.Timedelta("9h"))
    assert target_clock(local[0].to_pydatetime(), None, found.lead(0)) == HOURS[3]


@pytest.mark.parametrize("unit", ["seconds", "weekdays", "months"])
@pytest.mark.parametrize("count", [-1, 0, 1, 7, 13])
def test_a_lead_is_added_alike_to_one_time_and_to_many(unit, count):
    times, lead = (DAYS + pd.Timedelta("17h")).to_numpy(), Lead(count=count, unit=unit)
    assert after(lead, times).tolist() == [lead.after(time) for time in times.tolist()]


def test_an_actuals_own_time_gives_the_lead_however_late_it_was_reported():
    rng = np.random.default_rng(2)
    late = DAYS + pd.to_timedelta(rng.integers(1, 6, len(DAYS)), "D")
    actuals = pd.DataFrame({"time": DAYS, "value": rng.normal(size=len(DAYS)), "known_at": late})
    log = pd.DataFrame({"time": DAYS[:-2], "prediction": 0.0})
    ((found, _),) = Inputs.read(log, None, Policy(horizon=2), actuals=actuals).streams.values()
    np.testing.assert_array_equal(found.target_time[10:], DAYS[12:])

"""How long a stream may go without news."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from trueband.replay import patience
from trueband.settings.policy import Policy

WEEK = timedelta(days=7)


def waited(times, **options):
    return patience(times.to_numpy("datetime64[us]"), Policy.from_options(**options))


@pytest.mark.parametrize("last", ["2024-03-05 10:00", "2024-03-07 23:00", "2024-03-10 03:00"])
def test_a_feed_that_never_closes_is_stale_after_some_steps(last):
    times = pd.date_range(end=last, periods=3000, freq="5min")
    assert waited(times, step="5min") == timedelta(hours=3)
    assert waited(times, step="5min", monitor={"stale_days": 2}) == timedelta(days=2)


@pytest.mark.parametrize("step", ["1min", "5min", "1h"])
@pytest.mark.parametrize("hours", [("14:30", "21:00"), ("00:00", "06:00"), ("00:00", "23:59")])
def test_no_night_or_weekend_is_stale(step, hours):
    times = pd.date_range("2024-03-05", "2024-03-30", freq=step)
    times = times[times.indexer_between_time(*hours)]
    times, policy = times[times.day_of_week < 5].to_numpy("datetime64[us]"), Policy(step=step)
    gaps = np.diff(times)
    for last in np.flatnonzero(gaps > gaps.min()):
        assert gaps[last].item() < patience(times[: last + 1], policy) <= WEEK


def test_daily_and_slower_feeds_keep_a_week_or_three_gaps():
    assert waited(pd.date_range("2024-01-01", periods=99)) == WEEK
    assert waited(pd.date_range("2024-01-01", periods=99, freq="7D"), step="1h") == 3 * WEEK

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

import trueband
from tests.conformal.streams import stream
from trueband.replay.stale_symbols import stale_symbols
from trueband.serving.calibration import Calibration

DAYS = pd.date_range("2023-01-01", periods=400)


def log(**times):
    parts = [pd.DataFrame({"symbol": name, "time": it}) for name, it in times.items()]
    rows = pd.concat(parts, ignore_index=True).assign(prediction=0.0)
    return rows.assign(outcome=np.random.default_rng(0).normal(size=len(rows)))


def stale(rows, day, horizon=1, window=250):
    history, _ = stream(rows, horizon=horizon)
    date = history.date_at(DAYS[day])
    return stale_symbols(
        history, date, window, timedelta(7), rows["symbol"][rows["time"] < DAYS[day]]
    )


def test_each_symbol_is_judged_at_its_own_pace_on_what_was_known():
    rows = log(daily=DAYS, monthly=DAYS[::30], gone=DAYS[:90], back=DAYS[:200].union(DAYS[300:]))
    assert [stale(rows, day) for day in (95, 110, 299, 305, 389)] == [
        (),
        ("gone",),
        ("back", "gone"),
        ("gone",),
        ("gone",),
    ]


def test_a_new_symbol_is_stale_only_once_its_first_outcome_is_overdue():
    rows = log(daily=DAYS, new=DAYS[300:])
    rows.loc[rows["symbol"] == "new", "outcome"] = np.nan
    assert [stale(rows, day, "30d") for day in (301, 335, 345)] == [(), (), ("new",)]


@pytest.mark.parametrize("method", ["adaptive", "split"])
def test_a_symbol_with_no_data_for_300_days_is_flagged(method):
    rows = log(a=DAYS, b=DAYS, c=DAYS, gone=DAYS[:100])
    fitted = trueband.fit(rows, horizon=1, method=method).artifact
    calibration = Calibration(fitted, DAYS[-1].timestamp)
    asked = pd.DataFrame({"symbol": ["a", "gone", "unseen"], "prediction": 0.0})
    assert calibration.bands(asked)["band_stale"].tolist() == [False, True, False]
    assert calibration.band("gone", 0.0).stale
    assert calibration.distribution("gone", 0.0).stale

"""A log that is taken at its word gives just what sql/known.sql does."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from tests.sql.logs import DAYS, forecasts
from trueband.inputs.read import read_forecasts
from trueband.warehouse import known


def random_log(seed):
    """Dates or times, in a zone or not, with gaps, early and late outcomes, and perhaps classes."""
    random = np.random.default_rng(seed)
    times = DAYS + pd.Timedelta(hours=random.choice([0, 16]))
    times = times.tz_localize(random.choice([None, None, "Asia/Tokyo", "America/New_York"]))
    horizons = [1, 3, 10][: random.integers(1, 4)]
    parts = [forecasts(times, it, horizon=horizon) for it in "AB" for horizon in horizons]
    log = pd.concat(parts).sample(frac=0.8, random_state=seed, ignore_index=True)
    log["model"] = random.choice(["one", "two"][: random.integers(1, 3)], len(log))
    log["outcome_time"] = log["time"] + pd.to_timedelta(random.integers(-1, 9, len(log)), "D")
    given = random.random(len(log)) < random.choice([0, 0.8, 0.8, 1])
    if seed % 3:
        return log.assign(outcome=np.where(given, random.normal(size=len(log)), np.nan))
    return log.drop(columns="prediction").assign(
        p_up=0.7, p_down=0.3, label=np.where(given, "up", None)
    )


@pytest.mark.parametrize("seed", range(24))
def test_a_settled_log_is_as_sql_would_give_it(monkeypatch, seed):
    rows, as_of = read_forecasts(random_log(seed)).accepted(), [None, datetime.max][seed % 2]
    with monkeypatch.context() as without_sql:
        without_sql.delattr(known, "in_memory")
        found = dict(known.known_in_memory(rows, None, "return", as_of))
    monkeypatch.setattr(known, "is_settled", lambda *_: False)
    expected = dict(known.known_in_memory(rows, None, "return", as_of))
    assert list(found) == list(expected)
    for name, model in found.items():
        assert (list(model), model.spans) == (list(expected[name]), expected[name].spans)
        pd.testing.assert_frame_equal(model.rows, expected[name].rows)


@pytest.mark.parametrize(
    "columns", [{"horizon": "3d"}, {"horizon": 3, "target_time": DAYS + pd.Timedelta("3D")}]
)
def test_a_stated_time_before_the_target_is_not_believed(columns):
    log = forecasts(outcome=1.0, outcome_time=DAYS + pd.Timedelta("1D"), **columns)
    ((_, model),) = known.known_in_memory(read_forecasts(log).accepted(), None, "return")
    assert (model.rows["outcome_time"] - model.rows["time"] == pd.Timedelta("3D")).all()

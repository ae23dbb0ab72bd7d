"""What must hold for every method on a whole model: horizons, raw quantiles, features and hours."""

import functools

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import trueband
from examples.moving_scale import MovingScale
from tests.conformal.streams import BOUNDS, model, served
from tests.long import mostly_long
from trueband.replay import Replay
from trueband.replay.backtest import FIRST
from trueband.serving.past import bounds, served_columns
from trueband.settings.recipe import METHODS

RAW = {level: f"q{level}" for level in (0.05, 0.1, 0.5, 0.9, 0.95)}
LEVELS = (0.05, 0.1, 0.25, 0.5, 0.9)
SERVED = [*BOUNDS, *(f"quantile_{level}" for level in LEVELS)]
DATES = pd.date_range("2024-02-01", periods=110)
START, CUT = DATES[50], DATES[80]
FEATURES = ["promotion", "store"]

CASES = mostly_long([*METHODS, MovingScale()], "adaptive", "cqr", "aci")
pytestmark = pytest.mark.parametrize("method", CASES, ids=str)


@functools.cache
def sales():
    """Raw quantiles that are too narrow, and blind to the promotions that double the noise."""
    random = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([DATES, [f"S{it}" for it in range(20)], [1, 3]])
    log = index.to_frame(False, ["time", "symbol", "horizon"])
    log["outcome_time"] = log["time"] + pd.to_timedelta(log["horizon"], "D")
    log["promotion"] = 1.0 * (random.random(len(log)) < 0.2)
    log["store"] = random.choice(["mall", "street"], len(log))
    centre, spread = random.uniform(90, 110, len(log)), random.uniform(1, 2, len(log))
    log["outcome"] = centre + spread * (1 + log["promotion"]) * random.normal(size=len(log))
    return log.assign(**{name: centre + 0.8 * spread * norm.ppf(it) for it, name in RAW.items()})


def options(method):
    return {"method": method, "features": FEATURES if method == "adaptive" else ()}


def backtest(method, log):
    return trueband.backtest(log, start=START, quantiles=LEVELS, **options(method))


@functools.cache
def reference(method):
    return backtest(method, sales())


def test_later_outcomes_forecasts_and_features_change_nothing(method):
    log, later = sales().copy(), sales()["time"] > CUT
    log.loc[log["outcome_time"] > CUT, "outcome"] *= 1.1
    log.loc[later, [*RAW.values(), "promotion"]] *= 1.1
    log.loc[later, "store"] = "airport"
    found = backtest(method, log)[~later][SERVED]
    pd.testing.assert_frame_equal(found, reference(method)[~later][SERVED], rtol=1e-12)


def test_unit_and_order_do_not_matter(method):
    log = sales().copy()
    log[[*RAW.values(), "outcome"]] *= 1000
    log["promotion"] *= 7
    found = backtest(method, log.sample(frac=1, random_state=0)).sort_index()
    np.testing.assert_allclose(found[SERVED], 1000 * reference(method)[SERVED], rtol=1e-7)


def test_each_horizon_hits_each_level(method):
    for _, rows in reference(method).dropna().groupby("horizon"):
        rates = [(rows["outcome"] < rows[f"quantile_{level}"]).mean() for level in LEVELS]
        assert rates == pytest.approx(LEVELS, abs=0.04)


def test_runs_that_resume_serve_the_backtests_quantiles(method):
    saved, starts = None, dict.fromkeys(("1", "3"), (START, FIRST))
    for date in DATES[[50, 58, 59, 61, 100]]:  # a quarter starts on the sixty-first
        history, policy = model(sales(), as_of=date, **options(method))
        replay = Replay(history, policy, starts=starts, saved=saved)
        replay.advance(date)
        saved, calibration = replay.save(), served(replay)
        for row in reference(method).query("time == @date").head(6).to_dict("records"):
            given = {name: row[name] for name in ("symbol", "horizon", "time")}
            given["quantiles"] = {level: row[name] for level, name in RAW.items()}
            given["features"] = {name: row[name] for name in policy.features}
            forecast = calibration.distribution(**given)
            found = [*calibration.band(**given)[:2], *map(forecast.quantile, LEVELS)]
            assert found == pytest.approx([row[name] for name in SERVED], rel=1e-9)


def test_a_kept_version_is_scored_on_all_that_its_rows_say(method):
    history, policy = model(sales(), as_of=START, **options(method))
    replay = Replay(history, policy, starts=dict.fromkeys(("1", "3"), (START, FIRST)))
    replay.advance(START)
    stream, artifact = history.streams["3"], served(replay).artifact
    rows, issued = np.flatnonzero(stream.time == START), replay.calibrator.streams["3"].issued
    columns = served_columns(
        artifact, artifact.stream("default/3"), stream, rows, stream.time[rows]
    )
    found = bounds(stream, rows, columns)[:, None]
    np.testing.assert_allclose(found, [issued.lower[:, rows], issued.upper[:, rows]], rtol=1e-9)

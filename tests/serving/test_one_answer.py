"""The default method gives one answer: from a backtest, a fit, and every way of serving."""

import pickle

import jsonschema
import numpy as np
import pandas as pd
import pytest

import trueband
from tests.panels import simulate
from tests.serving.parity import assert_close, assert_same_bands, by_sql
from tests.serving.test_format import SCHEMA
from trueband.registry.versions import Registry

LEVELS = [0.01, 0.3, 0.5, 0.975]
ANSWERS = ["band_lower", "band_upper", *(f"quantile_{level}" for level in LEVELS)]


def make_log(kind):
    """A log whose errors depend on what each row says, and the options to fit it with."""
    random = np.random.default_rng(0)
    horizons = [3, 9, 18] if kind == "hourly" else [1, 3]
    keys = [pd.date_range("2023-01-02", periods=110), list("ABCD"), horizons]
    log = pd.MultiIndex.from_product(keys, names=["time", "symbol", "horizon"]).to_frame(
        index=False
    )
    count, size = len(log), log["symbol"].map({"A": 1, "B": 3, "C": 10, "D": 30})
    target = log["time"] + pd.to_timedelta(log["horizon"], "h" if kind == "hourly" else "D")
    # A point log names no target, so serving has to add the lead that the stream kept to.
    log["outcome_time" if kind in ("points", "counts") else "target_time"] = target
    log["prediction"] = size * random.uniform(0.5, 1.5, count)
    spread = size * np.where((target.dt.hour == 18) | (target.dt.day_of_week == 5), 0.6, 0.2)
    options = {}
    if kind == "features":
        log["promotion"] = random.choice(["none at all", "flyer"], count)
        log["heat"] = np.where(random.random(count) < 0.1, np.nan, random.normal(size=count))
        spread *= np.where(log["promotion"] == "flyer", 2, 1) * np.exp(log["heat"].fillna(0) / 3)
        options = {"features": ["promotion", "heat"]}
    log["outcome"] = log["prediction"] + spread * (random.gamma(2, size=count) - 3)
    if kind == "counts":
        log["outcome"] = random.poisson(log["prediction"]) * (random.random(count) < 0.7)
    if kind == "quantiles":
        for level, distance in {0.05: -2, 0.25: -1.5, 0.5: -1, 0.75: 0, 0.95: 1}.items():
            log[f"q{level}"] = log["prediction"] + distance * spread
        del log["prediction"]
    return log, options


@pytest.mark.parametrize("kind", ["points", "quantiles", "counts", "hourly", "features"])
def test_a_backtest_a_fit_and_every_way_of_serving_agree(folder, tmp_path, kind):
    log, options = make_log(kind)
    today = log["time"].max()
    new = log[log["time"] == today].drop(columns=["outcome", "outcome_time"], errors="ignore")
    # A fit is a first version, which is what a backtest that starts on that date serves.
    replayed = trueband.backtest(log, start=today, quantiles=LEVELS, **options).loc[new.index]
    fitted = trueband.fit(log, as_of=today, **options)
    assert replayed[ANSWERS].notna().all(axis=None)
    own_rows = fitted.bands(log.loc[new.index], quantiles=LEVELS)
    assert_close(own_rows, replayed, ANSWERS, 1e-9)
    assert own_rows["band_fallback"].tolist() == new.isna().any(axis=1).tolist()

    registry = Registry(folder)
    registry.publish(fitted.artifact, expected=registry.pointer())
    jsonschema.validate(registry.live().to_json(), SCHEMA)
    served = assert_same_bands(folder, new, tmp_path, quantiles=LEVELS)
    served = served.rename(columns={"lower": "band_lower", "upper": "band_upper"})
    assert_close(served, replayed, ANSWERS, 1e-9)
    assert_close(by_sql(folder, new, tmp_path), replayed, ANSWERS[:2], 1e-9)


@pytest.mark.parametrize("signal", [0, 1])
@pytest.mark.parametrize("floor", [None, -0.03])
def test_the_shortcut_for_a_bare_prediction_gives_the_formulas_band(signal, floor):
    log = simulate(150, 4, horizon=1).log
    log = log.assign(prediction=signal * log["prediction"], outcome=log["outcome"].clip(floor))
    calibration = trueband.fit(log, horizon=1, floor=floor)
    rows = pd.DataFrame({"symbol": "S01", "prediction": [0.0, 0.001, -0.025, 0.3, -0.999, 0.0]})
    for coverage in (0.8, 0.97):
        singly = [calibration.band("S01", it, coverage=coverage)[:2] for it in rows["prediction"]]
        expected = calibration.bands(rows, coverage)[["band_lower", "band_upper"]]
        np.testing.assert_allclose(singly, expected, rtol=1e-12, atol=1e-15)
    assert pickle.loads(pickle.dumps(calibration)).band("S01", 0.0) == calibration.band("S01", 0.0)

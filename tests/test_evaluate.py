import numpy as np
import pandas as pd
import pytest

import trueband
from tests.panels import simulate
from tests.scores import scored, with_slices
from trueband import InputError, evaluate

PANEL = simulate(200, 12, horizon=1, band=0.8, correlation=0.1)
LOG = PANEL.log.assign(sector=np.where(PANEL.log["symbol"] < "S02", "=energy", "other"))
WILD = LOG.assign(outcome=LOG["outcome"] * np.where(LOG["sector"] == "other", 1, 4))


def overall(figures, **wanted):
    rows = figures[figures["by"] == "all"]
    for name, value in wanted.items():
        rows = rows[rows[name] == value]
    (row,) = rows.to_dict("records")
    return row


def covered(rows, lower="band_lower", upper="band_upper"):
    rows = rows.dropna(subset=[lower, "outcome"])
    return pytest.approx(rows["outcome"].between(rows[lower], rows[upper]).mean())


@pytest.fixture(scope="module")
def bands():
    options = {"method": "split", "coverage": [0.9, 0.5], "horizon": 1, "quantiles": [0.05]}
    return trueband.backtest(WILD, by="sector", **options)


def test_a_backtest_is_scored_at_its_own_levels_and_slices(bands):
    figures = evaluate(bands)
    assert overall(figures, method="calibrated", target=0.9)["coverage"] == covered(bands)
    half = overall(figures, method="calibrated", target=0.5)
    assert half["coverage"] == covered(bands, "band_lower_50", "band_upper_50")
    assert half["coverage_low"] < half["coverage"] < half["coverage_high"]
    worst = figures[figures["worst"] & (figures["method"] == "calibrated")]
    assert worst[["by", "value"]].values.tolist() == [["sector", "=energy"]]
    rows = bands.dropna(subset=["quantile_0.05", "outcome"])
    hits = (rows["outcome"] < rows["quantile_0.05"]).mean()
    assert overall(figures, quantile=0.05)["hit_rate"] == pytest.approx(hits)


def test_raw_is_on_the_same_rows_and_only_at_its_own_level(bands):
    figures = evaluate(bands)
    raw = overall(figures, method="raw")
    assert raw["target"] == 0.9
    assert raw["coverage"] == covered(bands.dropna(subset="band_lower"), "lower", "upper")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_file_gives_what_its_frame_does(bands, tmp_path, suffix):
    getattr(bands, f"to_{suffix}")(path := tmp_path / f"bands.{suffix}", index=False)
    found = evaluate(path, by="sector", coverage=0.9, horizon=1)
    pd.testing.assert_frame_equal(found, evaluate(bands))


def test_outcomes_may_come_from_prices():
    bands = trueband.backtest(LOG.drop(columns="outcome"), PANEL.prices, method="split", horizon=1)
    with pytest.raises(InputError, match="prices"):
        evaluate(bands)
    figures = evaluate(bands, prices=PANEL.prices)
    assert overall(figures, method="calibrated")["coverage"] == covered(
        bands.assign(outcome=LOG["outcome"])
    )


def test_anyones_quantiles_and_nixtlas_models_are_read():
    quantiles = LOG.rename(columns={"lower": "q0.05", "upper": "q0.95"})
    assert overall(evaluate(quantiles, horizon=1), target=0.9)["coverage"] == covered(
        LOG, "lower", "upper"
    )
    names = {"symbol": "unique_id", "time": "cutoff", "outcome": "y", "prediction": "A"}
    wide = LOG.rename(columns=names | {"lower": "A-lo-80", "upper": "A-hi-80"}).dropna()
    wide = wide.assign(
        ds=wide["cutoff"] + pd.offsets.BDay(), B=0.0, **{"B-lo-80": -1.0, "B-hi-80": 1.0}
    )
    figures = evaluate(wide, by="sector")
    assert overall(figures, model="A", target=0.8)["coverage"] == covered(LOG, "lower", "upper")
    assert overall(figures, model="B", target=0.8)["coverage"] == 1
    assert {"=energy", "other"} <= set(figures["value"])


def test_a_projects_scores_are_read_a_level_at_a_time():
    scores = with_slices(scored(80, 5, horizons=(1, 5), levels=(0.8, 0.95))).assign(
        lower=np.nan, upper=np.nan
    )
    figures = evaluate(scores, by=["sector"])
    for level, own in scores.groupby("coverage"):
        assert overall(figures, target=level)["coverage"] == covered(own)
    assert {"horizon", "sector", "weekday", "regime"} <= set(figures["by"])
    assert not figures["significant"].any()


def test_sets_are_scored_by_the_label():
    random = np.random.default_rng(0)
    up = random.uniform(0.05, 0.95, len(LOG))
    log = LOG[["symbol", "time"]].assign(
        p_up=up, p_down=1 - up, label=np.where(random.random(len(up)) < up, "up", "down")
    )
    sets = trueband.backtest(log, horizon=1)
    held = [label in members for label, members in sets.dropna()[["label", "band_set"]].values]
    assert overall(evaluate(sets))["coverage"] == pytest.approx(np.mean(held))


@pytest.mark.parametrize(
    ("table", "by", "message"),
    [
        (LOG, "sectors", "Did you mean `sector`"),
        (LOG, "outcome", "is the outcome"),
        (LOG.drop(columns=["lower", "upper"]), (), "nothing to evaluate"),
        (LOG.assign(band_lower="wide", band_upper=1), (), "not a number"),
    ],
)
def test_what_cannot_be_scored_is_refused(table, by, message):
    with pytest.raises(InputError, match=message):
        evaluate(table, by)

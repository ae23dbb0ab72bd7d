"""A project that met bad data, since put right at the source, ends like one that never met it."""

import numpy as np
import pandas as pd
import pytest

from tests.long import mostly_long
from tests.panels import simulate
from tests.projects import Project, assert_same_bands

PANEL = simulate(150, 6)
DATES = PANEL.dates


def cells(rows, random, name, values):
    chosen = random.choice(rows.index[rows[name].notna()][-200:], random.integers(1, 4))
    return rows.assign(**{name: rows[name].mask(rows.index.isin(chosen), random.choice(values))})


def wild_outcomes(log, prices, random):
    return cells(log, random, "outcome", [-999, 0.2, 999999]), prices


def wrong_predictions(log, prices, random):
    return cells(log, random, "prediction", [0.05, 187]), prices


def wrong_prices(log, prices, random):
    return log, cells(prices, random, "close", [50, 130, 9999])


def another_symbol(log, prices, random):
    extra = log[log["symbol"] == "S00"].assign(symbol="S00 old", outcome=0.1 * random.random())
    return pd.concat([log, extra]), prices


def restamped(log, prices, random):
    return log.assign(time=log["time"] + pd.Timedelta(hours=16)), prices


def dated_ahead(log, prices, random):
    return pd.concat(
        [log, log.tail(1).assign(time=log["time"].max() + pd.Timedelta(days=9))]
    ), prices


def a_wrong_file(log, prices, random):
    return log.assign(
        outcome=0.4 * log["outcome"].sample(frac=1, random_state=random).array
    ), prices


def missing_rows(log, prices, random):
    return log.drop(random.choice(log.index[6:], 20)), prices.drop(
        random.choice(prices.index[6:], 5)
    )


CORRUPTIONS = [
    wild_outcomes,
    wrong_predictions,
    wrong_prices,
    another_symbol,
    restamped,
    dated_ahead,
    a_wrong_file,
    missing_rows,
]


def sources(date):
    log = PANEL.log[PANEL.log["time"] <= DATES[date]]
    matured = log["outcome"].where(log["time"] <= DATES[date - 5])
    return log.assign(outcome=matured), PANEL.prices[PANEL.prices["date"] <= DATES[date]]


@pytest.mark.parametrize("seed", mostly_long(range(len(CORRUPTIONS)), 4))
def test_a_corruption_that_is_put_right_leaves_no_trace_in_the_bands(tmp_path, seed):
    random = np.random.default_rng(seed)
    method = random.choice(["adaptive", "adaptive", "aci", "split"])
    first = int(random.integers(90, 110))
    spoilt, mended = first + int(random.integers(1, 15)), first + int(random.integers(15, 30))
    clean = Project.make(tmp_path / "clean", *sources(first), method=str(method))
    clean("run")
    met = clean.copy(tmp_path / "met")

    met.write(*CORRUPTIONS[seed](*sources(spoilt), random))
    met.text("monitor", "--as-of", DATES[spoilt])
    for project in (clean, met):
        project.write(*sources(mended))
        project("monitor", as_of=DATES[mended])

    assert_same_bands(met.live().bands(PANEL.log.tail(6)), clean.live().bands(PANEL.log.tail(6)))
    scored = "select symbol, time, outcome from scores where live order by all"
    pd.testing.assert_frame_equal(met.query(scored), clean.query(scored))
    assert met("verify")["ok"]


@pytest.mark.parametrize(
    "corrupt", mostly_long([wild_outcomes, restamped, dated_ahead], dated_ahead)
)
def test_a_first_run_on_bad_data_is_undone_too(tmp_path, corrupt):
    log, _ = sources(100)
    met = Project.make(tmp_path / "met", corrupt(log, None, np.random.default_rng(0))[0])
    clean = Project.make(tmp_path / "clean", log)
    met("run"), clean("run")
    met.write(log)

    assert met("run")["published"]
    assert_same_bands(met.live().bands(log.tail(6)), clean.live().bands(log.tail(6)))


def test_the_scores_keep_the_bands_that_were_served_on_the_bad_data(tmp_path):
    log = PANEL.log
    wrong = log["time"].between(DATES[80], DATES[95])
    project = Project.make(tmp_path, log.assign(outcome=log["outcome"].mask(wrong, 0.05)))
    project("run", as_of=DATES[100])
    served = project.live().bands(log[log["time"] == DATES[100]])
    project.write(log)
    project("monitor", as_of=DATES[106])

    scores = project.query(f"from scores where live and time = '{DATES[100]}' order by symbol")
    assert_same_bands(scores, served)
    assert project.live().artifact.trigger.cause == "restatement"
    assert len(project.query("from forecast_revisions where outcome = 0.05")) == wrong.sum()


def test_a_deleted_infinite_row_ends_the_refusal(tmp_path):
    spoilt = PANEL.log.assign(outcome=PANEL.log["outcome"].mask(PANEL.log.index == 600, np.inf))
    project = Project.make(tmp_path, spoilt, method="split")
    project("run", as_of=DATES[101])
    project("monitor", as_of=DATES[110], code=3)
    project.write(spoilt.drop(600))
    project("monitor", as_of=DATES[110])
    assert project("status")["healthy"]


@pytest.mark.parametrize(
    ("kept", "cause"),
    [
        (PANEL.log["symbol"] < "S04", "has lost"),
        (PANEL.log["time"] < DATES[95], "half written"),
        (PANEL.log.index < 0, "has lost"),
    ],
    ids=["symbols", "newest", "all"],
)
def test_a_large_loss_is_refused_until_it_is_confirmed(tmp_path, kept, cause):
    project = Project.make(tmp_path, PANEL.log, method="split")
    project("run", as_of=DATES[100])
    project.write(PANEL.log[kept])
    error = project("monitor", as_of=DATES[101], code=2)["error"]

    assert cause in error and "--accept-loss" in error
    assert not len(project.query("from forecast_revisions where replaced_by is not null"))
    if kept.any():
        assert project("run", "--accept-loss", as_of=DATES[101])["published"]
        current = project.query("from forecast_revisions where replaced_by is null")
        assert len(current) == kept.sum() < len(project.query("from forecast_revisions"))


def test_a_source_that_keeps_each_symbols_last_rows_loses_nothing(tmp_path):
    log = PANEL.log[(PANEL.log["symbol"] != "S00") | (PANEL.log["time"] < DATES[70])]
    project = Project.make(tmp_path, log[log["time"] <= DATES[100]], method="split")
    project("run")
    for date in DATES[[101, 102]]:
        project.write(log[log["time"] <= date].groupby("symbol").tail(30).iloc[1:])
        project("monitor", as_of=date)
    assert not len(project.query("from forecast_revisions where replaced_by is not null"))


def test_built_in_forecasts_are_made_again_after_a_price_is_corrected(tmp_path):
    panel = simulate(420, 8)
    spoilt = panel.prices["close"].mask(panel.prices.index == 8 * 395, 0.8 * panel.prices["close"])
    met = Project.make(tmp_path / "met", prices=panel.prices.assign(close=spoilt))
    clean = Project.make(tmp_path / "clean", prices=panel.prices)
    for project in (met, clean):
        project("run", as_of=panel.dates[400])
        project.write(prices=panel.prices)
        project("monitor", as_of=panel.dates[402])
    assert_same_bands(met.live().bands(panel.log.tail(8)), clean.live().bands(panel.log.tail(8)))

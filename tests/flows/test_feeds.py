"""Actuals, nowcasts, splits and broken feeds, from the source to the served band."""

import duckdb
import numpy as np
import pandas as pd
import pytest

import trueband
from tests.panels import simulate
from tests.projects import Project, assert_same_bands

PANEL = simulate(150, 6)
DATES = PANEL.dates


def width(project, **request):
    band = project.live().band(**request)
    return band.upper - band.lower


def test_actuals_that_come_late_give_the_bands_of_a_log_that_holds_them(tmp_path):
    random, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=120)
    keys = pd.MultiIndex.from_product([["north", "south"], ["tea", "rye"], days])
    sales = keys.to_frame(index=False, name=["store", "item", "date"])
    sales["sales"] = random.normal(0, 3, len(sales)).round(1)
    log = sales.drop(columns="sales").assign(prediction=random.normal(0, 1, len(sales)))
    outcome = sales.groupby(["store", "item"])["sales"].shift(-1)
    joined = log.assign(outcome=outcome, outcome_time=log["date"] + pd.Timedelta(days=3))
    columns = {"columns": {"symbol": "store,item"}}
    forecasts = {"source": "forecasts.parquet", **columns}
    apart = Project.make(tmp_path / "apart", log, horizon=1, forecasts=forecasts)
    sales.to_csv(apart.folder / "sales.csv", index=False)
    apart.configure(actuals={"source": "sales.csv", "lag": "2d", **columns})
    together = Project.make(tmp_path / "together", joined, horizon=1, forecasts=forecasts)

    for project in (apart, together):
        project("run", as_of=days[100])
    new = pd.DataFrame({"symbol": ["north|tea", "south|rye"], "prediction": 0.0})
    assert not apart.live().band(symbol="north|tea", prediction=0.0).fallback
    assert_same_bands(apart.live().bands(new), together.live().bands(new))

    sales.loc[sales["date"] == days[95], "sales"] += 4
    sales.to_csv(apart.folder / "sales.csv", index=False)
    apart("monitor", as_of=days[100])
    assert apart.live().artifact.trigger.cause == "restatement"
    assert apart("verify", 1)["ok"]


def test_a_nowcast_is_a_horizon_of_its_own(tmp_path):
    parts = []
    for horizon, size in ((-1, 1), (0, 3), (1, 9)):
        log = simulate(90, 6, horizon=1, sizes=size, seed=size, frequency="W-SAT").log
        known = log["time"] + pd.Timedelta(weeks=2)
        parts.append(log.assign(horizon=horizon, outcome_time=known))
    project = Project.make(tmp_path, pd.concat(parts).dropna())
    project("run")
    request = {"symbol": "S00", "prediction": 0.0}
    widths = [width(project, horizon=horizon, **request) for horizon in (-1, 0, 1)]
    assert widths[2] > 1.5 * widths[1] > 2.25 * widths[0]


def test_a_feed_that_writes_zeros_is_stale_and_its_bands_hold(tmp_path, inbox):
    address, messages = inbox
    project = Project.make(tmp_path, PANEL.log, notify=address)
    project("run", as_of=DATES[125])
    before = width(project, symbol="S00", prediction=0.0)
    project.write(
        PANEL.log.assign(outcome=PANEL.log["outcome"].mask(PANEL.log["time"] > DATES[120], 0))
    )

    (stream,) = project("monitor", as_of=DATES[135], code=3)["streams"]
    assert stream["state"] == "stale"
    assert sum("stale" in message for message in messages) == 1
    assert width(project, symbol="S00", prediction=0.0) == pytest.approx(before, rel=0.1)


def test_a_split_that_the_vendor_adjusts_for_leaves_a_price_band_as_it_was(tmp_path):
    prices = PANEL.prices
    log = prices.rename(columns={"date": "time", "close": "prediction"})
    whole = Project.make(tmp_path / "whole", log, prices, target="price")
    whole("run", as_of=DATES[120])
    split = whole.copy(tmp_path / "split")
    own = prices["symbol"] == "S00"
    split.write(
        log.assign(prediction=log["prediction"] / np.where(own & (log["time"] > DATES[125]), 7, 1)),
        prices.assign(close=prices["close"] / np.where(own, 7, 1)),
    )
    for project in (whole, split):
        project("monitor", as_of=DATES[140])
    assert 7 * width(split, symbol="S00", prediction=14.0) == pytest.approx(
        width(whole, symbol="S00", prediction=98.0), rel=0.1
    )


def test_a_mistyped_year_is_refused_by_line_until_it_is_corrected(tmp_path):
    log = PANEL.log.copy()
    log.loc[500, "time"] += pd.DateOffset(years=1)
    project = Project.make(tmp_path, log, method="split")
    assert "line 501" in project("run", code=2)["error"]
    project.write(PANEL.log)
    assert project("run")["published"]


def test_an_old_correction_in_a_database_reaches_the_next_check(tmp_path):
    log, dates = simulate(220, 6).log, simulate(220, 6).dates
    project = Project.make(tmp_path, log, method="split")
    project.configure(forecasts={"source": "log.duckdb", "table": "log"})
    wrong = log.assign(outcome=log["outcome"].mask(log["time"] < dates[20], 0.05))
    for rows, command in ((wrong, "run"), (log, "monitor")):
        with duckdb.connect(tmp_path / "log.duckdb") as connection:
            connection.register("rows", rows).execute("create or replace table log as from rows")
        project(command, as_of=dates[200])
    expected = trueband.fit(log, method="split", as_of=dates[200])
    assert_same_bands(project.live().bands(log.tail(6)), expected.bands(log.tail(6)))


def test_a_users_method_is_run_monitored_verified_and_served(tmp_path):
    method = "examples.moving_scale:MovingScale"
    project = Project.make(tmp_path, PANEL.log, method=method, rate=0.05)
    project("run", as_of=DATES[120])
    project("monitor", as_of=DATES[140])
    expected = trueband.backtest(PANEL.log, method=method, rate=0.05, start=DATES[120])
    today = expected[expected["time"] == DATES[140]]
    assert_same_bands(project.live().bands(today[PANEL.log.columns]), today)
    assert project("verify")["ok"]

"""Daily runs, a catch-up and the backtest give the same bands."""

import numpy as np
import pandas as pd
import pytest
from skfolio.datasets import load_sp500_dataset

import trueband
from tests.long import long
from tests.panels import shock, simulate
from tests.projects import Project, assert_same_bands

SCORED = """
    select symbol, time, policy_lower as band_lower, policy_upper as band_upper from scores
    where live and coverage = 0.8 order by time, symbol
"""


def backtest_rows(backtest, scores):
    return scores[["symbol", "time"]].merge(backtest, how="left")


@pytest.mark.parametrize(
    ("first", "last", "skipped"),
    [
        ("2020-02-21", "2020-04-01", slice(3, -2)),
        pytest.param("2020-01-31", "2020-05-29", slice(0), marks=long),
    ],
)
def test_daily_runs_a_catch_up_and_the_backtest_agree_through_a_crash(
    tmp_path, first, last, skipped
):
    wide = load_sp500_dataset().loc["2014":last].iloc[:, :10]
    wide = wide.rename_axis(index="time", columns="symbol")
    prices = wide.stack().rename("close").reset_index()
    log = prices[["symbol", "time"]].assign(prediction=0.0)
    options = {"window": 250}  # short enough that the pipeline loads only part of the history
    daily = Project.make(tmp_path / "daily", log, prices, **options)
    late = Project.make(tmp_path / "late", log, prices, **options)
    backtest = trueband.backtest(log, prices, start=first, **options)
    daily("run", as_of=first), late("run", as_of=first)

    dates = wide.loc[first:].index[1:]
    for date in dates.difference(dates[skipped]):
        daily.write(log[log["time"] <= date], prices[prices["time"] <= date])
        daily("monitor", as_of=date)
        today = backtest[backtest["time"] == date]
        assert_same_bands(daily.live().bands(today[["symbol", "prediction"]]), today)
    summary = late("monitor", as_of=last)

    assert summary["version"] == 2 and summary["drift"] and summary["refitted"]
    assert_same_bands(late.live().bands(today[["symbol", "prediction"]]), today)
    assert_same_bands(late.query(SCORED), backtest_rows(backtest, daily.query(SCORED)))
    refits = "select as_of, cause from events where kind = 'refit' order by as_of"
    pd.testing.assert_frame_equal(daily.query(refits), late.query(refits))
    assert {"volatility", "quarter"} <= set(late.query(refits)["cause"])
    served = daily.query("from scores where live")
    served = served[served["time"].isin(dates.difference(dates[skipped]))]
    assert_same_bands(served, backtest_rows(backtest, served))
    assert daily("verify", 4)["ok"] and late("verify")["ok"]


@pytest.mark.parametrize(
    "options",
    [
        {"method": "adaptive", "coverage": [0.8, 0.95]},
        pytest.param({"method": "split"}, marks=long),
        pytest.param({"method": "cqr", "tails": "separate"}, marks=long),
        pytest.param({"method": "regime"}, marks=long),
        pytest.param({"method": "weighted", "scaled": True}, marks=long),
        pytest.param({"method": "aci", "per": "regime"}, marks=long),
        pytest.param({"method": "agaci", "per": "symbol"}, marks=long),
        pytest.param({"method": "dtaci", "scaled": True}, marks=long),
        pytest.param({"method": "pid", "per": "symbol"}, marks=long),
    ],
    ids=lambda options: options["method"],
)
def test_every_method_resumes_as_if_it_had_never_stopped(tmp_path, options):
    panel = simulate(260, 8, band=1.0, volatility=shock(260, 190, 3))
    late_listing = (panel.log["symbol"] == "S02") & (panel.log["time"] < panel.dates[185])
    holidays = np.random.default_rng(0).random(len(panel.log)) < 0.05
    log = panel.log[~late_listing & ~holidays]
    project = Project.make(tmp_path, log[log["time"] <= panel.dates[170]], **options)
    project("run")
    for date in panel.dates[[171, 200, 259]]:
        project.write(log[log["time"] <= date])
        project("monitor", as_of=date)

    backtest, scores = (
        trueband.backtest(log, start=panel.dates[170], **options),
        project.query(SCORED),
    )
    assert_same_bands(scores, backtest_rows(backtest, scores))
    today = backtest[backtest["time"] == date]
    assert_same_bands(project.live().bands(today[log.columns]), today)
    assert project("verify")["ok"]

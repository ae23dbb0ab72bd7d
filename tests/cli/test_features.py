"""Features through a project: from the log and the warehouse to what is served."""

import numpy as np
import pandas as pd

import trueband
from tests.panels import simulate
from tests.projects import Project, bounds
from tests.report.pages import Page


def flagged_log():
    log = simulate(160, 6, horizon=1).log
    rng = np.random.default_rng(0)
    flag = rng.random(len(log)) < 0.2
    return log.assign(
        outcome=log["outcome"] * np.where(flag, 4, 1),
        earnings=flag,
        sector=rng.choice(["tech", "NA", None], len(log)),
    )


def test_a_project_starts_afresh_on_features_and_serves_them_as_a_backtest_does(
    prefect_server, tmp_path
):
    log, features = flagged_log(), ["earnings", "sector"]
    project, days = Project.make(tmp_path, log, horizon=1), log["time"].unique()
    project("run", as_of=days[-3].date())
    project.configure(features=features)
    page = Page(project("run", as_of=days[-3].date())["report"])
    assert "The recipe changed" in page.text and "Fan chart" in page.text
    project("monitor", as_of=days[-1].date())

    last = log[log["time"] == days[-1]]
    calibration = trueband.load(tmp_path / "artifacts")
    expected = trueband.backtest(log, horizon=1, features=features, start=days[-3])
    as_text = last.assign(earnings=last["earnings"].map({True: "1", False: "0.0"}))
    for rows in (last, as_text):
        served = calibration.bands(rows)
        np.testing.assert_allclose(bounds(served), bounds(expected.loc[last.index]), atol=1e-9)
    quiet, loud = (
        np.diff(bounds(calibration.bands(last.assign(earnings=flag)))) for flag in (0, 1)
    )
    assert pd.Series((loud / quiet).ravel()).between(2, 6).all()

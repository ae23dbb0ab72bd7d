"""`trueband risk`, on a project whose prices have highs and lows."""

import numpy as np
import pandas as pd
import pytest

import trueband
from tests.panels import shock, simulate, with_ranges
from tests.projects import Project

PANEL = simulate(150, 4, horizon=1, volatility=shock(150, 135, 5))
PRICES = with_ranges(PANEL.prices)
TAILS = ["quantile_0.01", "quantile_0.025", "shortfall_0.025"]


@pytest.fixture(scope="module")
def project(tmp_path_factory, prefect_server):
    """Version 1 serves from date 125, and no run answers the storm that follows."""
    made = Project.make(tmp_path_factory.mktemp("risk"), PANEL.log, PRICES, horizon=1)
    for command, date in (("run", 125), ("monitor", 149)):
        getattr(trueband.Project(made.folder), command)(PANEL.dates[date], report=False)
    return made


def test_the_tails_are_those_that_the_live_version_served(project):
    found = trueband.Project(project.folder).risk()
    assert len(found.rows) == 4 * 24 and set(found.rows["version"]) == {1}
    asked = found.rows[["symbol", "time"]].merge(PANEL.log).drop(columns="outcome")
    fitted = trueband.fit(PANEL.log, PRICES, horizon=1, as_of=PANEL.dates[125])
    served = fitted.bands(asked, quantiles=[0.01, 0.025], shortfall=0.025)
    np.testing.assert_allclose(found.rows[TAILS], served[TAILS], rtol=1e-9)
    missed = found.rows["outcome"] < found.rows["quantile_0.01"]
    assert (found.exceptions["level"] == 0.01).sum() == missed.sum() > 8


def test_the_command_narrows_the_rows_and_writes_them(project, tmp_path):
    asked = "--quantile", 0.95, "--symbol", "S01", "--since", PANEL.dates[140].date()
    (test,) = project("risk", *asked, "--out", tmp_path / "risk.csv")["tests"]
    assert (test["symbol"], test["level"], test["outcomes"]) == ("S01", 0.95, 9)
    assert len(pd.read_csv(tmp_path / "risk.csv")) == 9
    assert "No forecast" in project("risk", "--symbol", "none", code=2)["error"]

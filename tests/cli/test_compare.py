import numpy as np
import pandas as pd
import pytest

from tests.long import long
from tests.panels import shock, simulate
from tests.projects import Project

# The same forecasts twice, but the second model starts only once the market has turned wild.
PANEL = simulate(300, 6, horizon=1, volatility=shock(300, 100, 3))
LATE = PANEL.log[PANEL.log["time"] > PANEL.dates[120]]
LOG = pd.concat([PANEL.log.assign(model="old"), LATE.assign(model="new")])


def test_models_are_compared_on_common_rows_and_aliases_resolve(tmp_path):
    project = Project.make(tmp_path, LOG, horizon=1)
    with (tmp_path / "trueband.toml").open("a") as settings:
        settings.write('\n[aliases]\nchampion = "old"\n[recipes.new]\nmethod = "normalized"\n')
    found = project("compare", "champion", "new")
    (card,) = found["comparisons"]
    assert (found["on"], found["models"]) == ("backtest", ["old", "new"])
    assert (
        card["rows"]
        == card["models"]["old"]["rows"]
        == found["scored"]["new"]
        < found["scored"]["old"]
    )
    low, high = card["interval_score"]["interval"]
    assert -0.1 < low < card["interval_score"]["difference"] < high < 0.1

    backtest = project("backtest", "--report", tmp_path / "page.html")
    assert [it["models"] for it in backtest["common_rows"]] == [card["models"]]
    assert {it["model"]: next(iter(it["methods"])) for it in backtest["streams"]} == {
        "old": "adaptive",
        "new": "normalized",
    }
    assert "Models on common rows" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["old", "nwe"], "no model `nwe`"),
        (["old", "old"], "two different"),
        (["old", "new", "--on", "served"], "no scored forecast in common"),
    ],
)
def test_what_cannot_be_compared_is_refused(tmp_path, arguments, message):
    result = Project.make(tmp_path, LOG, horizon=1).text("compare", *arguments)
    assert result.exit_code == 2 and message in result.stderr


@long
def test_what_was_served_comes_first(tmp_path, prefect_server):
    worse = PANEL.log.assign(model="new", prediction=0.05 * np.sin(np.arange(len(PANEL.log))))
    log = pd.concat([PANEL.log.assign(model="old"), worse])
    project = Project.make(tmp_path, log, horizon=1, method="split")
    project("run", "--as-of", PANEL.dates[220].date())
    project("monitor", as_of=PANEL.dates[-1].date())
    found = project("compare", "old", "new")
    assert found["on"] == "served" and found["comparisons"][0]["interval_score"]["interval"][0] > 0
    policy = project("compare", "old", "new", "--on", "policy")
    assert policy["comparisons"][0]["models"] != found["comparisons"][0]["models"]

import json

import numpy as np
import pandas as pd
import pytest

from tests.panels import simulate
from tests.projects import Project


def infinite(log):
    return log.assign(outcome=log["outcome"].mask(log.index == 2100, np.inf))


def conflicting(log):
    return pd.concat([log, log.iloc[[2100]].assign(prediction=0.5)])


def in_percent(log):
    return log.assign(outcome=log["outcome"].mask(log.index >= 2000, 100 * log["outcome"]))


def newest_infinite(log):
    return log.assign(outcome=log["outcome"].mask(log.index == log.index[-1], np.inf))


def mistyped_year(log):
    return log.assign(time=log["time"].mask(log.index == 2100, pd.Timestamp("2218-10-22")))


def unreadable(log):
    return log.assign(time=log["time"].astype(str).mask(log.index == 2100, "soon"))


@pytest.mark.parametrize(
    ("spoil", "code", "cause"),
    [
        (infinite, 3, "finite"),
        pytest.param(newest_infinite, 3, "finite", marks=pytest.mark.long),
        (mistyped_year, 2, "2218"),
        pytest.param(conflicting, 2, "repeat", marks=pytest.mark.long),
        (in_percent, 3, "percent"),
        pytest.param(unreadable, 2, "soon", marks=pytest.mark.long),
    ],
)
def test_bad_data_is_refused_whole_and_the_live_version_stays(published, panel, spoil, code, cause):
    stored = published.query("from forecast_revisions")
    published.write(spoil(panel.log))
    error = published("run", code=code)["error"]

    assert cause in error and "version 1 is still live" in error
    assert published.live().version == 1
    pd.testing.assert_frame_equal(published.query("from forecast_revisions"), stored)
    assert cause in published("status", code=3)["problems"][0]

    published.write(panel.log)
    assert published("run")["published"] and published("status")["healthy"]


def test_a_bad_value_that_was_stored_before_it_matured_is_refused_when_it_does(tmp_path, panel):
    project = Project.make(tmp_path, infinite(panel.log), method="split")
    project("run", as_of=panel.dates[214])
    assert "finite" in project("monitor", as_of=panel.dates[215], code=3)["error"]


def test_a_clearly_worse_recipe_is_refused_and_a_better_one_is_not(tmp_path):
    panel = simulate(300, 12, sizes=np.geomspace(0.2, 8, 12))
    project = Project.make(tmp_path, panel.log, panel.prices, method="split")
    project("run")
    project.configure(method="normalized")
    assert project("run")["published"]
    assert project.live().document["trigger"]["cause"] == "config"

    project.configure(method="split")
    assert "worse" in project("run", code=3)["error"]
    assert project.live().document["streams"][0]["method"] == "normalized"


def test_too_short_a_history_says_what_it_needs(tmp_path):
    project = Project.make(
        tmp_path, simulate(9, 1, horizon=1).log, method="split", horizon=1, coverage=0.9
    )
    error = project("run", code=3)["error"]
    assert "8 rows on 8 dates" in error and "9 rows" in error and "no version is live" in error


def test_one_bad_stream_does_not_stop_the_others(tmp_path, panel):
    def log(second):
        return pd.concat([panel.log.assign(model="good"), second.assign(model="bad")])

    project = Project.make(tmp_path, log(panel.log), method="split")
    project("run", as_of=panel.dates[200])
    before = project.live().document["streams"]
    project.write(log(infinite(panel.log)))
    summary = project("run", code=3)

    bad, good = project.live().document["streams"]
    assert summary["published"] and bad == before[0] and good["as_of"] > before[1]["as_of"]
    assert not len(project.query("from forecast_revisions where isinf(outcome)"))
    assert len(summary["alerts"]) == 1 and not project("run", code=3)["alerts"]


def test_a_users_own_suite_can_refuse(published):
    rule = {
        "type": "expect_column_values_to_be_between",
        "kwargs": {"column": "outcome", "max_value": 0},
    }
    (published.folder / "expectations").mkdir()
    (published.folder / "expectations/forecasts.json").write_text(
        json.dumps({"expectations": [rule]})
    )
    assert "outcome" in published("run", code=3)["error"]


def test_price_forecasts_are_not_scored_against_returns(tmp_path, panel):
    log = panel.log[["symbol", "time"]].assign(prediction=panel.prices["close"])
    project = Project.make(tmp_path, log, panel.prices)
    assert 'target = "price"' in project("run", code=3)["error"]

    project.configure(target="price")
    project("run")
    band = project.live().band("S00", log["prediction"].iloc[-10])
    assert 0.02 < (band.upper - band.lower) / log["prediction"].iloc[-10] < 0.12


def test_a_source_that_vanishes_and_a_misspelt_setting_are_bad_input(published):
    (published.folder / "forecasts.parquet").unlink()
    assert "version 1 is still live" in published("monitor", code=2)["error"]
    published.configure(metod="cqr")
    assert "Did you mean `method`" in published("run", code=2)["error"]


def test_check_foresees_a_refusal_and_ignores_what_follows_its_date(tmp_path, panel):
    project = Project.make(tmp_path, newest_infinite(panel.log))
    assert "finite" in project("check", code=3)["findings"][0]["message"]
    assert project("check", as_of=panel.dates[-1])["ok"]

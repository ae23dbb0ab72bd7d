"""Sources that change their past, and versions that are rebuilt from what was known."""

import duckdb
import pytest

from tests.long import mostly_long
from tests.projects import Project, assert_same_bands


def test_restated_outcomes_publish_a_successor_and_both_versions_rebuild(published, panel):
    wrong = panel.log["time"].between(panel.dates[100], panel.dates[140])
    published.write(
        panel.log.assign(outcome=panel.log["outcome"].mask(wrong, 2 * panel.log["outcome"]))
    )
    summary = published("monitor", as_of=panel.dates[200])

    trigger = published.live().document["trigger"]
    assert (
        summary["version"] == 2 and trigger["cause"] == "restatement" and "410" in trigger["detail"]
    )
    assert (
        published.live().band("S00", 0.0).upper > published.live(version=1).band("S00", 0.0).upper
    )
    assert published("verify", 1)["ok"] and published("verify", 2)["ok"]
    assert not published("monitor", as_of=panel.dates[200])["published"]


def test_a_corrected_price_is_a_restatement(tmp_path, panel):
    project = Project.make(tmp_path, panel.log.drop(columns="outcome"), panel.prices)
    project("run", as_of=panel.dates[200])
    project.write(
        prices=panel.prices.assign(
            close=panel.prices["close"].mask(panel.prices.index == 1950, 120)
        )
    )
    project("monitor", as_of=panel.dates[201])

    assert "prices" in project.live().document["trigger"]["detail"]
    assert project("verify", 1)["ok"]


@pytest.mark.parametrize("resent_from", mostly_long([0, 190], 190))
def test_a_rescaled_history_makes_no_false_return_where_the_pulls_meet(
    tmp_path, panel, resent_from
):
    log, prices = panel.log.drop(columns="outcome"), panel.prices
    steady = Project.make(tmp_path / "steady", log, prices)
    split = Project.make(tmp_path / "split", log, prices[prices["date"] <= panel.dates[200]])
    steady("run", as_of=panel.dates[200]), split("run", as_of=panel.dates[200])
    rescaled = prices.assign(
        close=prices["close"].mask(prices["symbol"] == "S03", prices["close"] / 4)
    )
    split.write(prices=rescaled[rescaled["date"] >= panel.dates[resent_from]])
    steady("monitor", as_of=panel.dates[215])

    assert not split("monitor", as_of=panel.dates[215])["refitted"]
    assert_same_bands(split.live().bands(log.tail(10)), steady.live().bands(log.tail(10)))


def test_a_source_that_keeps_only_recent_rows_loses_nothing(published, panel):
    whole = published.fit()
    published.write(panel.log[panel.log["time"] > panel.dates[180]])
    assert not published("run", as_of=panel.dates[200])["published"] and published.fit() == whole


def test_a_database_is_pulled_incrementally_to_the_same_bands(tmp_path, panel, published):
    project = Project.make(tmp_path / "database", panel.log, method="split")
    project.configure(forecasts={"source": "log.duckdb", "table": "log"})
    for date, command in ((200, "run"), (259, "monitor")):
        rows = panel.log[panel.log["time"] <= panel.dates[date]]
        with duckdb.connect(project.folder / "log.duckdb") as connection:
            connection.register("rows", rows).execute("create or replace table log as from rows")
        project(command, as_of=panel.dates[date])
    published("monitor", as_of=panel.dates[259])
    assert project.fit() == published.fit()


def test_verify_finds_a_warehouse_that_was_tampered_with(published):
    with duckdb.connect(published.folder / "trueband.duckdb") as connection:
        connection.execute("update forecast_revisions set outcome = 2 * outcome")
    assert len(published("verify", code=3)["faults"]) == 2

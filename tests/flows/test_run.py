import json
from importlib.resources import files

import jsonschema
import numpy as np
import pandas as pd
import pytest
from prefect.client.orchestration import get_client

import trueband
from tests.long import mostly_long
from tests.panels import simulate
from tests.projects import Project, assert_same_bands

SCHEMA = json.loads(files("trueband.artifact").joinpath("artifact.schema.json").read_text())


@pytest.mark.parametrize(
    "method",
    mostly_long(["adaptive", "split", "normalized", "cqr", "regime", "agaci"], "adaptive", "split"),
)
def test_a_run_publishes_once_what_fit_would_give(tmp_path, panel, method):
    project = Project.make(tmp_path, panel.log, panel.prices, method=method, coverage=[0.8, 0.9])
    first, second = project("run"), project("run")

    assert (first["version"], first["published"]) == (1, True)
    assert (second["version"], second["published"]) == (1, False)
    assert "ends on" in first["warnings"][-1]
    jsonschema.validate(project.live().document, SCHEMA)
    fitted = trueband.fit(
        panel.log, panel.prices, method=method, coverage=[0.8, 0.9], as_of=panel.dates[-1]
    )
    rows = panel.log.tail(10)
    assert_same_bands(project.live().bands(rows, 0.9), fitted.bands(rows, 0.9))


def test_the_artifact_records_how_it_was_made(published):
    document = published.live().document
    (stream,) = document["streams"]
    level = stream["evidence"]["levels"][0]

    assert document["trigger"]["cause"] == "first"
    assert document["config"]["recipe"]["method"] == "split"
    assert {finding["suite"] for finding in document["validation"]} == {
        "forecasts", "splits", "candidate"
    }  # fmt: skip
    assert stream["splits"]["by"] == "symbol and time"
    assert stream["refit"]["rows"] == 10 * 196  # issued on dates 0 to 195, known by date 200
    assert level["raw"]["coverage"] < level["calibrated"]["coverage"]
    low, high = level["calibrated"]["coverage_interval"]
    assert low < level["calibrated"]["coverage"] < high
    assert level["regimes"].keys() <= {"low", "middle", "high"} and level["regimes"]


def test_the_prefect_run_has_its_tasks_and_a_summary(tmp_path, panel):
    published = Project.make(tmp_path, panel.log, method="split")
    published("run")
    with get_client(sync_client=True) as client:
        newest = max(client.read_artifacts(), key=lambda artifact: artifact.created)
        run = client.read_flow_run(newest.flow_run_id)
    assert "Published version 1" in newest.data
    assert run.state.is_completed() and run.parameters["project"] == str(published.folder)


def test_the_written_splits_share_no_symbol_and_keep_the_embargo(published, panel, tmp_path):
    published("splits", "--out", tmp_path / "folds.parquet")
    folds = pd.read_parquet(tmp_path / "folds.parquet")

    assert set(folds[folds["role"] == "holdout"]["symbol"]) == set(panel.log["symbol"])
    for _, fold in folds.groupby("fold"):
        calibration, holdout = (fold[fold["role"] == role] for role in ("calibration", "holdout"))
        assert set(calibration["symbol"]).isdisjoint(holdout["symbol"])
        gap = panel.dates.get_loc(holdout["time"].min()) - panel.dates.get_loc(
            calibration["time"].max()
        )
        assert gap == 5 + 10 + 1


def test_shuffled_rows_publish_and_store_nothing_new(published, panel):
    published.write(panel.log.sample(frac=1, random_state=0))
    assert not published("run", as_of=panel.dates[200])["published"]
    assert len(published.query("from forecast_revisions")) == len(panel.log)


@pytest.mark.parametrize("seed", mostly_long(range(3), 1))
def test_nothing_after_as_of_changes_the_bands(tmp_path, panel, seed):
    random = np.random.default_rng(seed)
    date, method = random.integers(120, 240), ["adaptive", "regime", "normalized"][seed]
    log, prices = panel.log.copy(), panel.prices.copy()
    immature, later = log["time"] > panel.dates[date - 5], prices["date"] > panel.dates[date]
    log.loc[immature, "outcome"] = random.choice([np.inf, np.nan, 1e6, -3.0], immature.sum())
    prices.loc[later, "close"] = random.choice([1e-6, 1e9, -1.0, np.inf], later.sum())
    honest = Project.make(tmp_path / "honest", panel.log, panel.prices, method=method)
    altered = Project.make(tmp_path / "altered", log, prices, method=method)
    for project in (honest, altered):
        project("run", as_of=panel.dates[date])

    assert honest.live().document["content_hash"] == altered.live().document["content_hash"]
    honest.write(log, prices)
    assert not honest("run", as_of=panel.dates[date])["published"]


def test_prices_alone_get_cohort_forecasts_that_are_never_rewritten(tmp_path):
    panel = simulate(420, 8)
    project = Project.make(tmp_path, prices=panel.prices, method="cqr")
    project("run", as_of=panel.dates[400])
    issued = project.query("from forecast_revisions")
    project("monitor", as_of=panel.dates[410])

    assert set(issued["model"]) == {"cohort"} and issued["time"].max() == panel.dates[400]
    assert len(project.query("from forecast_revisions")) == len(issued) + 8 * 10


def test_outcomes_derived_from_prices_equal_the_logs_own(tmp_path, panel):
    derived = Project.make(tmp_path / "derived", panel.log.drop(columns="outcome"), panel.prices)
    given = Project.make(tmp_path / "given", panel.log, panel.prices)
    derived("run"), given("run")
    assert_same_bands(
        derived.live().bands(panel.log.tail(10)), given.live().bands(panel.log.tail(10))
    )


def test_an_older_as_of_is_held_and_leaves_the_stream_where_it_was(published, panel):
    older = published("run", as_of=panel.dates[150])
    assert (older["published"], older["live"], older["version"]) == (False, 1, 2)
    assert published("verify", 2)["ok"]
    assert not published("run", as_of=panel.dates[200])["published"]


def test_a_new_horizon_replaces_the_stream_that_the_old_one_named(published, panel):
    published.configure(horizon=6)
    published("run", as_of=panel.dates[200])
    assert [stream["horizon"] for stream in published.live().document["streams"]] == ["6"]


def test_class_probabilities_are_served_as_sets(tmp_path, panel):
    log = panel.log[["symbol", "time", "outcome"]].assign(p_up=0.5, p_flat=0.1, p_down=0.4)
    project = Project.make(tmp_path, log, method="split", flat=0.001)
    project("run", as_of=panel.dates[200])
    project("monitor", as_of=panel.dates[230])
    chances = {"up": 0.5, "flat": 0.1, "down": 0.4}
    assert project.live().classes("S00", chances).classes == ("down", "up")
    assert project("verify")["ok"]


def test_a_column_can_be_named_for_one_run(tmp_path, published, panel):
    project = Project.make(
        tmp_path / "named", panel.log.rename(columns={"prediction": "view"}), method="split"
    )
    project("run", "--column", "prediction=view", as_of=panel.dates[200])
    assert project.fit() == published.fit()

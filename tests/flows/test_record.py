"""The record is of what was served: it equals the log of a caller who loads and serves each day."""

import json
from datetime import UTC, timedelta
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import time_machine
from fastapi.testclient import TestClient

import trueband
from tests.long import mostly_long
from tests.panels import shock, simulate
from tests.projects import Project, assert_same_bands
from trueband.registry.versions import Registry
from trueband.serving.served_log import ServedLog
from trueband.serving.server import create_app
from trueband.steps.timeline import Timeline
from trueband.warehouse.connection import connect

KEY = ["time", "symbol"]
FIRST, DAYS = 130, 12


def at(date, hour):
    return time_machine.travel((date + timedelta(hours=hour)).replace(tzinfo=UTC))


class Operator:
    """Does something at random to a project, as a person might on any day."""

    def __init__(self, project, rng):
        self.project, self.ours, self.rng = project, trueband.Project(project.folder), rng

    def act(self, until):
        action = self.rng.choice(["rollback", "release", "widen", "hold", "promote", "none"])
        if action == "rollback" and len(self.ours.history().history) > 1:
            try:
                self.ours.rollback()
            except trueband.InputError as error:
                assert "Nothing to roll back to" in str(error)
        elif action == "release":
            self.ours.release()
        elif action == "widen":
            self.ours.widen(1 + self.rng.random(), "A test", until)
        elif action == "promote":
            self.ours.promote(self.project("versions")["versions"][-1]["version"])
        self.project.configure(artifacts={"approval": bool(action == "hold")})
        return action


@pytest.mark.parametrize("clock", mostly_long(["real", "logged"], "real"))
@pytest.mark.parametrize("seed", mostly_long(range(6), 0))
def test_scores_equal_the_callers_own_log(tmp_path, clock, seed):
    """With the real clock, runs are at 06:00 and the caller bands at the close, logging no version.

    Otherwise the runs are given dates, and the caller logs the version that it got.
    """
    rng, real = np.random.default_rng(seed), clock == "real"
    panel = simulate(FIRST + DAYS + 3, 4, horizon=2, band=0.9, seed=seed)
    truth, dates = panel.log.copy(), panel.dates[FIRST:]
    project = Project.make(tmp_path, truth, horizon=2, method=["adaptive", "aci"][seed % 2])
    ours, operator, served = trueband.Project(tmp_path), Operator(project, rng), []

    def step(date, refit):
        log = truth[truth["time"] < date] if real else truth[truth["time"] <= date]
        if served and not real:
            log = log.merge(pd.concat(served)[[*KEY, "band_version"]], how="left")
        project.write(log)
        with at(date, 6) if real else time_machine.travel(pd.Timestamp.now(UTC)):
            (ours.run if refit else ours.monitor)(as_of=None if real else date, report=False)

    step(dates[0], refit=True)
    for day, date in enumerate(dates[:DAYS]):
        with at(date, 10) if real else time_machine.travel(pd.Timestamp.now(UTC)):
            action = operator.act(timedelta(hours=int(rng.choice([3, 40, 90]))))
        if rng.random() < 0.3:  # the source corrects an outcome, which may have been scored
            truth.loc[4 * (FIRST + day - int(rng.integers(2, 6))), "outcome"] += 0.02
        with at(date, 23.99) if real else time_machine.travel(pd.Timestamp.now(UTC)):
            today = truth[truth["time"] == date].drop(columns="outcome")
            served.append(ours.load().bands(today))
        if rng.random() < 0.5:  # otherwise there is an outage
            step(dates[day + 1], refit=action == "hold")
    step(dates[-1], refit=False)

    theirs = pd.concat(served).merge(truth[[*KEY, "outcome"]])
    scores = ours.scores(until=dates[DAYS - 1]).sort_values(KEY, ignore_index=True)
    assert scores[KEY].equals(theirs[KEY].astype(scores[KEY].dtypes))
    assert scores["version"].tolist() == theirs["band_version"].tolist()
    assert scores["outcome"].tolist() == theirs["outcome"].tolist()
    assert_same_bands(scores, theirs)


def test_an_outage_is_scored_on_the_version_that_stayed_live(tmp_path):
    panel = simulate(280, 10, volatility=shock(280, 205, 3))
    project = Project.make(tmp_path, panel.log)
    project("run", as_of=panel.dates[200])
    summary = project("monitor", as_of=panel.dates[270])

    scores, (stream,) = trueband.Project(tmp_path).scores(), project("status", code=3)["streams"]
    assert_same_bands(scores, project.live(version=1).bands(scores[["symbol", "prediction"]]))
    covered = scores["outcome"].between(scores["band_lower"], scores["band_upper"])
    assert (stream["state"], stream["gap"]["dates"]) == ("breach", 69)
    assert stream["coverage"] == pytest.approx(covered.tail(600).mean()) and covered.mean() < 0.5
    assert stream["gap"]["policy_coverage"] > 0.65 and "There was a gap" in stream["reason"]
    assert sum(", breach:" in it for it in summary["alerts"]) == 1
    backtest = scores[KEY].merge(trueband.backtest(panel.log, start=panel.dates[200]))
    np.testing.assert_allclose(scores["policy_upper"], backtest["band_upper"], rtol=1e-9)


def test_a_correction_is_rescored_and_the_old_score_is_kept(published, panel):
    published("monitor", as_of=panel.dates[210])
    log = panel.log.drop(index=2011)
    log.loc[2010, "outcome"], log.loc[2012, "outcome"] = 0.05, -999
    published.write(log)
    published("monitor", as_of=panel.dates[210])

    scores = trueband.Project(published.folder).scores(
        since=panel.dates[201], until=panel.dates[201]
    )
    assert scores["symbol"].tolist()[:2] == ["S00", "S02"]
    assert scores[["outcome", "suspect"]].to_numpy().tolist()[:2] == [[0.05, False], [-999, True]]
    old = published.query("from served_scores where replaced_by is not null order by symbol")
    old = old[old["time"] == panel.dates[201]]
    assert old["outcome"].tolist() == panel.log["outcome"][2010:2013].tolist()


def test_a_logged_version_that_cannot_have_served_is_not_believed(published, panel):
    """As after `apply` over the whole log, or with the numbers of another store."""
    published("run", as_of=panel.dates[215])
    named = {200: 2, 201: 99, 202: "latest", 216: 1}
    versions = panel.log["time"].map({panel.dates[it]: str(v) for it, v in named.items()})
    published.write(panel.log.assign(band_version=versions))
    summary = published("monitor", as_of=panel.dates[222])

    assert any("`band_version` of 30 forecasts" in text for text in summary["warnings"])
    used = trueband.Project(published.folder).scores().groupby("time")["version"].max()
    assert used[panel.dates[[200, 201, 202, 215, 216, 217]]].tolist() == [1, 1, 1, 2, 1, 2]


def test_the_monitor_reads_what_the_server_logged(published, panel):
    """A server that had not yet followed the store went on serving version 1."""
    old = published.live()
    published("run", as_of=panel.dates[205])
    rows, log = panel.log[panel.log["time"] == panel.dates[206]], published.folder / "served"
    with at(panel.dates[206], 17):
        client = TestClient(create_app(SimpleNamespace(current=old), log=ServedLog(log)))
        for row, time in zip(
            rows.to_dict("records"),
            [f"{panel.dates[206]:%F}", f"{panel.dates[206]:%F}T23:00-05:00", None],
            strict=False,
        ):
            asked = {"symbol": row["symbol"], "prediction": row["prediction"], "time": time}
            assert client.post("/v1/bands", json={"rows": [asked]}).status_code == 200
    with next(log.glob("*.jsonl")).open("a") as file:
        file.write(json.dumps({"symbol": "S03", "band_version": 1})[:20])
    published("monitor", as_of=panel.dates[211])

    scores = trueband.Project(published.folder).scores(since=panel.dates[206])
    assert scores["version"].tolist() == [1] * 3 + [2] * 7
    assert_same_bands(scores[:3], old.bands(rows[:3]))


def test_a_model_that_a_rollback_removed_is_not_served_and_not_scored(tmp_path, panel):
    first, second = (panel.log.assign(model=it, size=panel.log["symbol"].str[2]) for it in "ab")
    project = Project.make(tmp_path, first, method="split", by="size")
    project("run", as_of=panel.dates[200])
    project.write(pd.concat([first, second]))
    project.configure(recipes={"b": {"method": "aci"}})
    project("monitor", as_of=panel.dates[201])
    assert [it.method for it in project.live().artifact.streams] == ["split", "aci"]
    project("rollback", "--yes")
    summary = project("monitor", as_of=panel.dates[210])

    assert summary["streams"][1]["state"] == project("status", code=3)["state"] == "not served"
    scores = trueband.Project(tmp_path).scores()
    assert scores.groupby("model")["time"].max().tolist() == panel.dates[[205, 201]].tolist()
    assert (scores["by:size"] == scores["symbol"].str[2].astype(int)).all()


def test_a_timeline_from_a_later_start_says_the_same_from_then_on(published, panel):
    for date in (203, 206):
        published("run", as_of=panel.dates[date])
    published("rollback")
    times, registry = panel.dates[205:210].to_numpy("M8[us]"), Registry(published.folder)
    with connect(published.folder / "trueband.duckdb") as connection:
        whole = Timeline.read(connection, registry)
        late = Timeline.read(connection, registry, start=times[0].item())
    assert late.rows == whole.rows[1:]
    assert late.version_at(times).tolist() == whole.version_at(times).tolist()
    named = np.arange(-1, 5)
    assert late.could_serve(named, times[0]).tolist() == [False, False, True, True, False, False]

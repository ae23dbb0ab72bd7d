"""`trueband.Project` and `explain`, on a project that met an outage and a widening."""

import dataclasses
import math
import shutil
import tarfile
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import trueband
from tests.long import mostly_long
from tests.panels import simulate
from tests.projects import Project as Commands
from trueband.operations.arguments import time_text

PANEL = simulate(150, 4, horizon=1, band=0.9)
DATES = PANEL.dates
HOSTILE = "<b>&amp;"
FIRST = "symbol time model horizon version coverage band_lower band_upper outcome".split()  # noqa: SIM905
STORED = Path(__file__).parents[1] / "formats" / "format_1_projects"


def log_until(last):
    """Two models. One forecast names the version that its caller held on to."""
    log = pd.concat([PANEL.log.assign(horizon=1, model=name) for name in ("a", HOSTILE)])
    held_on = (log["symbol"] == "S01") & (log["time"] == DATES[138])
    return log.assign(band_version=np.where(held_on, "1", None))[log["time"] <= DATES[last]]


@pytest.fixture(scope="module")
def served(tmp_path_factory, prefect_server):
    """Version 1 from date 125, version 2 widens it from 126, and no run until 140."""
    folder = tmp_path_factory.mktemp("served")
    log_until(140).to_parquet(folder / "log.parquet")
    project = trueband.Project.create(folder, folder / "log.parquet", coverage=[0.8, 0.9])
    first = project.run(DATES[125].to_datetime64(), report=False)
    project.widen(2, HOSTILE, timedelta(days=1))
    return project, first, project.monitor(DATES[140].date(), report=False)


@pytest.fixture
def project(served, tmp_path):
    return trueband.Project(shutil.copytree(served[0].folder, tmp_path / "copy"))


def test_a_run_is_a_frozen_record_with_a_table_of_streams(served):
    _, first, last = served
    assert (first.version, first.published, first.refused, last.live) == (1, True, {}, 3)
    assert sorted(first.streams["model"]) == [HOSTILE, "a"]
    assert repr(first).startswith("Published version 1")
    with pytest.raises(dataclasses.FrozenInstanceError):
        first.version = 2


def test_each_method_answers_as_its_command_does_and_prints_nothing(project, capsys, tmp_path):
    command, new = Commands(project.folder), tmp_path / "new.csv"
    log_until(140).tail(3).drop(columns="band_version").to_csv(new, index=False)
    out = tmp_path / "out.csv"
    answers = {
        ("status",): project.status(),
        ("versions",): project.versions(),
        ("versions", "--history"): project.history(),
        ("show", 1): project.show(1),
        ("diff", 1, 3): project.diff(1, 3),
        ("explain", "S00"): project.explain("S00"),
        ("compare", "a", HOSTILE): project.compare("a", HOSTILE),
        ("splits", "--out", out): project.splits(out=out),
        ("apply", new, "--out", out): project.apply(new, out),
        ("export", "--out", out): project.export(str(out)),
    }
    assert capsys.readouterr() == ("", "")
    for words, answer in answers.items():
        assert command(*words, code=answer.exit_code) == answer.to_json()
        assert command.text(*words).stdout == f"{answer!r}\n"
        assert "<b>" not in answer._repr_html_()
    assert "&lt;b&gt;&amp;amp;" in project.status()._repr_html_()


def test_actions_say_what_is_served(project):
    back = project.rollback(to=1, reason="too wide")
    assert (back.version, back.previous, back.pinned, back.widening) == (1, 3, True, None)
    assert not project.release().pinned
    assert project.promote(2).widening.factor == 2
    assert project.load().version == project.status().version == 2
    assert project.history(2).history["action"].tolist() == ["release", "promote"]


def test_scores_are_what_was_served(served):
    project = served[0]
    scores = project.scores()
    assert list(scores)[:9] == FIRST and scores["time"].is_monotonic_increasing
    assert (scores["time"].min(), scores["time"].max()) == (DATES[125], DATES[139])
    one = project.scores(
        symbol="S01",
        model="a",
        horizon=1.0,
        coverage=0.9,
        since=DATES[137],
        until=DATES[138].date(),
    )
    assert one["version"].tolist() == [2, 1]
    everything = project.scores(reconstructed=True)
    assert (everything["kind"] == "served").sum() == len(scores) < len(everything)


@pytest.mark.parametrize(
    ("at", "version", "basis"), [(125, 1, "clock"), (130, 2, "clock"), (138, 1, "log")]
)
def test_explain_gives_the_band_on_record(served, at, version, basis):
    project = served[0]
    told = project.explain("S01", DATES[at], model="a", coverage=0.9)
    row = project.scores(symbol="S01", model="a", coverage=0.9, since=DATES[at]).iloc[0]
    assert (told.version, told.basis) == (row["version"], basis) == (version, basis)
    assert [told.band_lower, told.band_upper, told.outcome] == row[FIRST[6:]].tolist()
    assert math.prod(told.parts["factor"]) == pytest.approx(told.band_upper - told.band_lower)
    assert "as recorded" not in set(told.parts["name"])
    assert ("widened" in told.flags, "stale" in told.flags) == (at == 130, at > 125)
    assert told.before["time"] == DATES[at - 1].isoformat()
    assert (told.largest_change == "widening") == (at == 138)


def test_explain_a_pending_forecast_and_one_that_only_the_source_has(project):
    log_until(145).to_parquet(project.folder / "log.parquet")
    for at, place in ((None, 140), (DATES[143].date(), 143)):
        told = project.explain("S02", at, model="a")
        band = project.load().band("S02", model="a", **told.inputs)
        assert (told.time, told.version, told.outcome) == (DATES[place].isoformat(), 3, None)
        assert (told.band_lower, told.band_upper) == pytest.approx(band[:2])


def test_explain_says_when_there_is_nothing_to_explain(served):
    project = served[0]
    assert "No version was live" in project.explain("S00", DATES[100]).not_served
    wrong = {
        "no forecast with the symbol 'S9'. It has S00, S01": {"symbol": "S9"},
        "no forecast with the horizon '7'": {"symbol": "S00", "horizon": 7},
        "on 2018-06-30. The nearest are of 2018-06-29 and 2018-07-02": {
            "symbol": "S00",
            "at": "2018-06-30",
        },
        "at is 'soon'": {"symbol": "S00", "at": "soon"},
        "`coverage` has 80": {"symbol": "S00", "coverage": 80},
    }
    for message, arguments in wrong.items():
        with pytest.raises(trueband.InputError, match=message):
            project.explain(**arguments)


@pytest.mark.parametrize(
    "name",
    mostly_long(["pinned", "classification", "batch", "aci", "pid"], "pinned", "classification"),
)
def test_a_project_of_format_1_is_scored_and_explained(name, tmp_path):
    with tarfile.open(STORED / f"{name}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    project = trueband.Project(tmp_path)
    scores = project.scores()
    for row in scores.iloc[[0, len(scores) // 2, -1]].itertuples():
        told = project.explain(row.symbol, row.time, horizon=row.horizon, coverage=row.coverage)
        assert told.version
        assert told.covered == (row.band_lower <= row.outcome <= row.band_upper)
        if told.band_set is None:
            assert (told.band_lower, told.band_upper) == (row.band_lower, row.band_upper)
            assert "as recorded" not in set(told.parts["name"])
        else:
            classes = told.document["classes"]
            assert told.band_set == [it["class"] for it in classes if it["score"] <= it["limit"]]
    assert ("Pinned:" in project.explain("S00").text) == (name == "pinned")
    assert "  raw\n" not in project.show().text


def test_a_new_project_has_no_scores_and_takes_settings(tmp_path):
    log = PANEL.log.rename(columns={"symbol": "Who"}).assign(sector="all")
    log.to_parquet(tmp_path / "log.parquet")
    project = trueband.Project.create(
        tmp_path / "p", tmp_path / "log.parquet", horizon=1, by="sector", columns={"symbol": "Who"}
    )
    assert 'by = ["sector"]' in (project.folder / "trueband.toml").read_text()
    assert project.scores().empty and list(project.scores()) == FIRST
    assert not project.status().healthy
    tried = project.backtest(method="split", quantiles=0.05, start=date(2018, 6, 1))
    assert "split" in set(tried.streams["method"]) and "quantile_0.05" in tried.bands
    for call, message in [
        (lambda: project.init(by="sectr"), "no column `sectr`"),
        (lambda: project.init(log), "to_parquet"),
        (lambda: project.init(flor=0), "Did you mean `floor`"),
        (lambda: project.init(monitor={"window": 9}), "Add that section"),
        (lambda: project.explain("S00"), "served nothing yet"),
        (lambda: trueband.Project(tmp_path), "Project.create"),
    ]:
        with pytest.raises(trueband.InputError, match=message):
            call()
    project.init(by=[])
    assert "by =" not in (project.folder / "trueband.toml").read_text()


@pytest.mark.parametrize(
    ("given", "text"),
    [
        (date(2024, 3, 1), "2024-03-01"),
        (np.datetime64("2024-03-01"), "2024-03-01"),
        (np.datetime64("2024-03-01T09:30", "ns"), "2024-03-01T09:30:00"),
        (datetime(2024, 3, 1), "2024-03-01T00:00:00"),
        (pd.Timestamp("2024-03-01 09:30", tz="America/New_York"), "2024-03-01T14:30:00"),
    ],
)
def test_any_kind_of_time_is_read(given, text):
    assert time_text(given, "at") == text

"""A project stored in format 2. Its archive is never made again: later releases must open it.

It has two models at two horizons, an alias, a feature, a declared total, a widening, a rollback and
a corrected outcome. Beside it lie the bands that each version served, and its scores.
"""

import json
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import trueband
from tests.projects import Project, assert_same_bands

FIGURES = ["band_lower", "band_upper", "quantile_0.01", "shortfall_0.025"]


@pytest.fixture
def folder(tmp_path):
    with tarfile.open(Path(__file__).with_name("format_2.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def facts(folder):
    return json.loads((folder / "facts.json").read_text())


def assert_keeps_its_scores(folder):
    stored = pd.read_csv(folder / "scores.csv", parse_dates=["time"], dtype={"horizon": str})
    keys = stored[["symbol", "time", "model", "horizon", "version", "coverage"]]
    assert_same_bands(keys.merge(trueband.Project(folder).scores(), how="left"), stored)


def test_its_versions_serve_what_they_did(folder):
    served = pd.read_csv(folder / "served.csv")
    for version, rows in served.groupby("band_version"):
        asked = rows.drop(columns=[*FIGURES, "band_version"])
        ours = trueband.load(folder, version).bands(asked, quantiles=0.01, shortfall=0.025)
        np.testing.assert_allclose(ours[FIGURES], rows[FIGURES], rtol=1e-9)
    book = asked.query("model == 'v1' and horizon == 1").assign(model="champion")
    # Scenarios are ranked in single precision, whose last bit may differ between processors.
    total = trueband.load(folder).total(book).band(0.8)[:2]
    assert total == pytest.approx(facts(folder)["total"], rel=1e-2)


def test_it_opens_whole_and_goes_on(folder, prefect_server):
    project, known = Project(folder), facts(folder)
    assert_keeps_its_scores(folder)
    assert {it: len(project.query(f"from {it}")) for it in known["rows"]} == known["rows"]
    listed = project("versions")
    assert [it["version"] for it in listed["versions"]] == known["versions"]
    assert [it["action"] for it in listed["history"]] == known["actions"]
    assert project("verify")["ok"]

    summary = trueband.Project(folder).monitor(as_of=known["next_as_of"], report=False)
    assert summary.version == known["versions"][-1] + 1 and project("verify")["ok"]
    assert_keeps_its_scores(folder)

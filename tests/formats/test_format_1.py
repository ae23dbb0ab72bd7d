"""A project stored in format 1. These files are never made again: later releases must open them.

It holds `simulate(130, 5)` under the default recipe: a run as of date 100, then a check as of 110.
"""

import gzip
import shutil
from pathlib import Path

import duckdb
import pandas as pd
import pytest

from tests.projects import Project, assert_same_bands

STORED = Path(__file__).with_name("format_1")


@pytest.fixture
def project(tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "project")
    packed = (folder / "trueband.duckdb.gz").read_bytes()
    (folder / "trueband.duckdb").write_bytes(gzip.decompress(packed))
    return Project(folder)


@pytest.mark.parametrize("version", [1, 2])
def test_its_versions_serve_the_bands_that_they_did(project, version):
    served = pd.read_csv(STORED / "served.csv").query("band_version == @version")
    assert_same_bands(project.live(version=version).bands(served[["symbol", "prediction"]]), served)


def test_its_warehouse_is_whole_and_holds_each_versions_data(project):
    assert len(project.query("from forecast_revisions")) == 650
    assert len(project.query("from scores where live")) == 30
    assert project("verify", 1)["ok"] and project("verify", 2)["ok"]
    assert [it["version"] for it in project("versions")["versions"]] == [1, 2]


def test_the_monitor_goes_on_from_it(project, prefect_server):
    assert project("monitor", as_of="2018-06-29")["version"] == 3
    assert len(project.query("from scores where live")) == 125


def test_a_later_format_is_refused_by_name(project):
    with duckdb.connect(project.folder / "trueband.duckdb") as connection:
        connection.execute("update format set version = 99")
    assert "format 99" in project("verify", code=2)["error"]

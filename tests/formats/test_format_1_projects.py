"""Projects that 0.1.0 stored, of every kind of method, open whole and go on."""

import json
import os
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

import duckdb
import pandas as pd
import pytest

from tests.long import mostly_long
from tests.projects import Project, assert_same_bands
from trueband.warehouse.connection import connect

STORED = Path(__file__).with_name("format_1_projects")
NAMES = sorted(path.name.removesuffix(".tar.xz") for path in STORED.glob("*.tar.xz"))
SCORES = """
    select origin, horizon, coverage, time, symbol, policy_outcome, policy_lower, policy_upper
    from scores
"""
STORED_SCORES = """
    select
        origin, horizon, coverage, time, symbol, outcome as policy_outcome,
        band_lower as policy_lower, band_upper as policy_upper
    from scores
"""
KILLED_MIDWAY = """
import os, signal, sys
from pathlib import Path
from trueband.warehouse import connection

last, read = "migrations/" + connection._scripts("migrations")[-1], connection.sql
connection.sql = lambda name: os.kill(os.getpid(), signal.SIGKILL) if name == last else read(name)
with connection.connect(Path(sys.argv[1])):
    pass
"""


def unpacked(name, folder):
    with tarfile.open(STORED / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return Project(folder), json.loads((folder / "facts.json").read_text())


def assert_serves(calibration, expected):
    for coverage, rows in expected.groupby("coverage"):
        ours = calibration.bands(rows.filter(regex="^(?!band_|coverage)"), coverage)
        if "band_set" in rows:
            assert ours["band_set"].map(" ".join).tolist() == rows["band_set"].fillna("").tolist()
        else:
            assert_same_bands(ours, rows)


def counts(project, tables):
    moved = {"rolling_coverage": "rolling_coverage_format_1"}
    return {table: len(project.query(f"from {moved.get(table, table)}")) for table in tables}


@pytest.mark.parametrize("name", mostly_long(NAMES, "agaci", "batch", "classification", "pinned"))
def test_it_opens_whole_and_goes_on(name, tmp_path, prefect_server):
    project, facts = unpacked(name, tmp_path)
    scores = project.query(STORED_SCORES)
    for version, rows in pd.read_csv(tmp_path / "served.csv").groupby("band_version"):
        assert_serves(project.live(version=version), rows)
        verified = project("verify", version)
        assert verified["ok"] and verified["not_recomputed"]
    listed = project("versions")
    assert [it["version"] for it in listed["versions"]] == facts["versions"]
    assert [it["action"] for it in listed["history"]] == facts["actions"]
    assert counts(project, facts["rows"]) == facts["rows"]
    assert Path(project("report")["report"]).stat().st_size > 10_000

    summary = project("monitor", as_of=facts["next_as_of"])
    assert summary["live"] == facts["next_live"]
    assert_serves(project.live(), pd.read_csv(tmp_path / "next.csv"))
    assert len(project.query("from scores where live")) == facts["next_live_scores"]
    assert len(scores.merge(project.query(SCORES))) == len(scores)
    assert project("verify", summary["version"]) == {
        "ok": True, "version": summary["version"], "faults": [], "not_recomputed": []
    }  # fmt: skip
    assert project("rollback")["version"] < facts["next_live"]


def test_verify_finds_old_data_that_was_changed_after_the_migration(tmp_path):
    project, _ = unpacked("aci", tmp_path)
    assert "not recomputed" in project.text("verify").output
    with duckdb.connect(tmp_path / "trueband.duckdb") as connection:
        connection.execute("update forecast_revisions set outcome = 0 where line = 9")
    assert "no longer holds" in project("verify", code=3)["faults"][0]


def test_a_migration_that_is_killed_midway_loses_nothing(tmp_path):
    project, facts = unpacked("pinned", tmp_path)
    command = [sys.executable, "-c", KILLED_MIDWAY, tmp_path / "trueband.duckdb"]
    assert subprocess.run(command, env=os.environ).returncode == -signal.SIGKILL

    assert project.query("from format")["version"].tolist() == [1]
    assert len(project.query("from offset_tables"))
    assert project("verify")["ok"] and counts(project, facts["rows"]) == facts["rows"]


def test_a_migrated_warehouse_has_the_schema_of_a_new_one(tmp_path):
    unpacked("aci", tmp_path)
    columns = "select table_name, column_name, data_type from duckdb_columns() where not internal"
    schemas = []
    for name in ("trueband.duckdb", "new.duckdb"):
        with connect(tmp_path / name, write=True) as connection:
            schemas.append(sorted(connection.execute(columns).fetchall()))
    assert schemas[0] == schemas[1]

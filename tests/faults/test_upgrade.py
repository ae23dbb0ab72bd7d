"""Kills the first run on a project of format 1, which migrates its warehouse and goes on.

There is one such kill for every four of the campaign's. Half of them fall in the migration itself.
"""

import shutil

import pandas as pd
import pytest

from tests.faults import victim
from tests.faults.scene import KILLS, begin, kill_within, seconds_to_end, start
from tests.formats.test_format_1_projects import NAMES, assert_serves, counts, unpacked

RECORD = (
    "select * exclude (checkpoint) from scores order by all",
    "select * exclude (batch) from forecast_revisions order by all",
)


def upgrade(project, facts, whole):
    if whole:
        return start(project, "monitor", as_of=facts["next_as_of"])
    return begin(victim.migration, project.folder / "trueband.duckdb")


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory, prefect_server):
    """Gives a stored project after its upgrade, and how long its migration and the rest took."""
    made = {}

    def of(name):
        if name not in made:
            project, facts = unpacked(name, tmp_path_factory.mktemp(name))
            made[name] = project, [seconds_to_end(upgrade(project, facts, it)) for it in (0, 1)]
        return made[name]

    return of


@pytest.mark.parametrize("seed", range(max(KILLS // 4, 1)))
def test_a_kill_at_a_random_moment_of_an_upgrade(undisturbed, tmp_path, seed):
    name, whole = NAMES[seed // 2 % len(NAMES)], seed % 2
    (expected, seconds), (project, facts) = undisturbed(name), unpacked(name, tmp_path)
    kill_within(upgrade(project, facts, whole), sum(seconds[: whole + 1]), seed)

    assert project.live().notice is None
    for version, rows in pd.read_csv(tmp_path / "served.csv").groupby("band_version"):
        assert_serves(project.live(version=version), rows)
    if not whole:
        assert project("verify")["ok"] and counts(project, facts["rows"]) == facts["rows"]

    summary = project("monitor", as_of=facts["next_as_of"])
    assert summary["live"] == facts["next_live"] and project("verify", summary["version"])["ok"]
    assert_serves(project.live(), pd.read_csv(tmp_path / "next.csv"))
    for query in RECORD:
        pd.testing.assert_frame_equal(project.query(query), expected.query(query))
    shutil.rmtree(tmp_path)

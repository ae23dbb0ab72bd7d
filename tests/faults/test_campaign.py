"""The seeded fault campaign. `make faults` runs it with 200 kills."""

import os
import subprocess
import sys
import time

import pytest

from tests.faults.scene import END, KILLS, PANEL, kill_within, start, write_csv
from tests.long import mostly_long
from trueband.warehouse import connection

HOLD = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); sys.stdin.read()"


@pytest.mark.parametrize("seed", range(KILLS))
def test_a_kill_at_a_random_moment(scene, project, seed):
    command = ("run", "monitor")[seed % 2]
    kill_within(start(project, command), scene.seconds[command], seed)
    scene.assert_recovers(project, command)


@pytest.mark.parametrize("room", mostly_long([0, 60_000], 60_000))
def test_a_full_disk(scene, project, room):
    child = start(project, "monitor", size_limit=room)
    child.join()
    assert child.exitcode == 2
    scene.assert_recovers(project, "monitor")


def test_a_source_that_vanishes(scene, project):
    (project.folder / "log.csv").unlink()
    assert "log.csv" in project("monitor", as_of=END, code=2)["error"]
    write_csv(project, PANEL.log)
    scene.assert_recovers(project, "monitor")


@pytest.mark.parametrize(
    ("name", "order", "share"),
    [
        pytest.param("prices.parquet", "time", 0.5, marks=pytest.mark.long),
        pytest.param("log.csv", "time", 0.5, marks=pytest.mark.long),
        ("log.csv", "time", 0.93),
        pytest.param("log.csv", "symbol", 0.6, marks=pytest.mark.long),
    ],
)
def test_a_half_written_source(scene, project, name, order, share):
    write_csv(project, PANEL.log.sort_values(order, kind="stable"))
    path = project.folder / name
    whole = path.read_bytes()
    # A log is cut inside its last number, where the row still reads.
    end = whole.index(b"\n", int(share * len(whole))) - 15 if name == "log.csv" else len(whole) // 2
    path.write_bytes(whole[:end])
    assert project.text("monitor", "--as-of", END).exit_code in (0, 2, 3)
    path.write_bytes(whole)
    scene.assert_recovers(project, "monitor")
    assert project("verify")["ok"]


def test_a_notebook_that_holds_the_warehouse(scene, project, monkeypatch):
    command = [sys.executable, "-c", HOLD, str(project.folder / "trueband.duckdb")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as notebook:
        notebook.stdout.readline()
        monkeypatch.setattr(connection, "WAIT_SECONDS", 1)
        result = project.text("monitor", "--as-of", END)
        assert result.exit_code == 2 and "Another program has" in result.stderr
        scene.assert_serving(project)
    scene.assert_recovers(project, "monitor")


@pytest.mark.parametrize("damaged", mostly_long(["pointer", "version"], "version"))
def test_a_corrupt_artifact_or_pointer(scene, project, damaged):
    project("monitor", as_of=END)
    store = project.folder / "artifacts"
    path = max((store / "versions").iterdir()) if damaged == "version" else store / "live.json"
    path.chmod(0o644)
    path.write_bytes(path.read_bytes()[:40])

    assert project.live().band("S00", 0.0).upper > 0
    assert not project("status", code=3)["healthy"]
    project("monitor", as_of=END)
    scene.assert_recovers(project, "monitor")


@pytest.mark.long
def test_a_prefect_server_that_goes_down_during_a_run(scene, project, tmp_path):
    serve = [sys.executable, "-m", "trueband.runtime.local_server", "0", "embedded"]
    with subprocess.Popen(serve, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        address = f"http://127.0.0.1:{int(server.stdout.readline())}/api"
        settings = {"PREFECT_API_URL": address, "PREFECT_CLIENT_MAX_RETRIES": "0"}
        command = [sys.executable, "-m", "trueband", "monitor", "--as-of", str(END)]
        (project.folder / ".trueband.lock").unlink(missing_ok=True)
        with subprocess.Popen(
            command,
            cwd=project.folder,
            env=os.environ | settings,
            stderr=subprocess.PIPE,
            text=True,
        ) as child:
            while not (project.folder / ".trueband.lock").exists() and child.poll() is None:
                time.sleep(0.02)
            server.kill()
            errors = child.stderr.read()

    assert child.returncode == 2 and "does not answer" in errors and "Traceback" not in errors
    scene.assert_recovers(project, "monitor")


def test_concurrent_runs_queue_and_publish_once(scene, project):
    children = [start(project, "monitor") for _ in range(3)]
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0, 0, 0]
    assert project.live().version == 2
    scene.assert_recovers(project, "monitor")

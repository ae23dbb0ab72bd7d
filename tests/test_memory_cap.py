"""Running out of memory is a refusal."""

import subprocess
import sys

import duckdb
import numpy as np
import pytest

import trueband
from tests.panels import simulate
from tests.projects import Project


def in_numpy(*_, **__):
    np.zeros(1 << 58)


def in_duckdb(*_, **__):
    with duckdb.connect(config={"memory_limit": "1MB", "temp_directory": ""}) as connection:
        connection.execute("select list(range) from range(10000000)").fetchall()


@pytest.mark.parametrize("exhaust", [in_numpy, in_duckdb])
def test_python_and_commands_say_what_to_do(tmp_path, monkeypatch, exhaust):
    log = simulate(40, 2).log
    monkeypatch.setattr("trueband.reading.known_in_memory", exhaust)
    for call in (trueband.backtest, trueband.fit):
        with pytest.raises(trueband.InputError, match="does not fit in the memory"):
            call(log)
    assert "does not fit in the memory" in Project.make(tmp_path, log)("backtest", code=2)["error"]


CAPPED = """
import os, resource, signal, sys, time
resource.setrlimit(resource.RLIMIT_AS, (200_000_000, 200_000_000))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
from trueband.cli.command import Reply, command

def fill():
    held = []
    try:
        while True:
            held.append(bytes(1_000_000))
    except MemoryError:
        pass

@command
def work(project):
    {}
    return Reply("Done.", {{"pool": os.environ["ARROW_DEFAULT_MEMORY_POOL"]}}, 3)

work(["--json"])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems do not enforce the cap.")
@pytest.mark.parametrize(
    ("body", "code", "said"),
    [
        ("pass", 3, '"pool": "system"'),
        ("os.abort()", 2, '"error": "The data does not fit'),
        ("os._exit(127)", 2, '"error": "The data does not fit'),
        ("fill(); raise SystemError", 2, '"error": "The data does not fit'),
        ("raise SystemError", 1, "SystemError"),
        ("os.kill(os.getppid(), signal.SIGTERM); time.sleep(60)", 143, ""),
    ],
)
def test_under_a_cap_a_command_that_dies_is_refused_and_others_end_as_ever(body, code, said):
    script = [sys.executable, "-c", CAPPED.format(body)]
    ended = subprocess.run(script, capture_output=True, text=True, timeout=30)
    assert ended.returncode == code and said in ended.stdout + ended.stderr
    assert ("Traceback" in ended.stderr) == (code == 1)


def test_a_run_is_refused_at_once_if_its_libraries_cannot_fit(tmp_path, monkeypatch):
    monkeypatch.setattr("trueband.operations.running.cap", lambda: 600_000_000)
    assert "its libraries" in Project.make(tmp_path, simulate(40, 2).log)("run", code=2)["error"]

"""Running out of memory is a refusal."""

import gc
import subprocess
import sys

import duckdb
import numpy as np
import pytest

import trueband
from tests.panels import simulate
from tests.projects import Project
from trueband.conformal.methods.adaptive.rows import ModelRows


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


NEARLY_FULL = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (1 << 36, 1 << 36))

def leave(megabytes):
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + megabytes * 10**6,) * 2)
"""
LOADING = """
from trueband.cli.command import command

@command
def work(project):
    import numpy, scipy
    leave(45)  # for the library, but not for its buffer
    import scipy.linalg

work([])
"""
SOLVING = """
import numpy as np, scipy.linalg
from trueband.conformal.methods.adaptive.regressions import solve_ridge
from trueband.memory import require_room

require_room(0)
leave(10)
print(solve_ridge(np.eye(2), 1.0, np.ones(2)))
"""
IMPORTING = """
import trueband

leave(1)
try:
    trueband.backtest
except Exception as error:
    print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems do not enforce the cap.")
@pytest.mark.parametrize(
    ("work", "said"),
    [(LOADING, "does not fit"), (SOLVING, "[0.5 0.5]"), (IMPORTING, "does not fit")],
    ids=["loading", "solving", "importing"],
)
def test_a_library_that_finds_no_room_neither_hangs_nor_shows_a_traceback(work, said):
    script = [sys.executable, "-c", NEARLY_FULL + work]
    ended = subprocess.run(script, capture_output=True, text=True, timeout=60)
    assert said in ended.stdout + ended.stderr and "Traceback" not in ended.stderr


def test_a_finished_backtest_leaves_no_rows_for_the_garbage_collector():
    panel = simulate(80, 3)
    gc.collect()
    gc.disable()
    try:
        before = sum(type(it) is ModelRows for it in gc.get_objects())
        trueband.backtest(panel.log, panel.prices, quantiles=0.1)
        assert sum(type(it) is ModelRows for it in gc.get_objects()) == before
    finally:
        gc.enable()


@pytest.mark.parametrize("method", ["adaptive", "split"])
def test_quantiles_worked_out_in_batches_are_the_same(monkeypatch, method):
    log, wanted = simulate(200, 3).log, {"quantiles": [0.1, 0.5], "shortfall": 0.1}
    whole = trueband.backtest(log, method=method, **wanted)
    monkeypatch.setattr("trueband.replay.backtest.BATCH", 37)
    assert whole["quantile_0.1"].count() > 300
    assert trueband.backtest(log, method=method, **wanted).equals(whole)


def test_a_run_is_refused_at_once_if_its_libraries_cannot_fit(tmp_path, monkeypatch):
    monkeypatch.setattr("trueband.operations.running.cap", lambda: 600_000_000)
    assert "its libraries" in Project.make(tmp_path, simulate(40, 2).log)("run", code=2)["error"]

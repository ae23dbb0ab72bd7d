"""Runs that fail before their flow starts, and what makes an episode. None needs Prefect."""

import os
import subprocess
import sys
from contextlib import suppress

import pytest

from trueband.errors import InputError, StoreError
from trueband.steps.failures import recorded
from trueband.steps.health import read_status, write_status

SOURCE = '[forecasts]\nsource = "log.csv"\n'
BROKEN = {
    "misspelt setting": 'notify = "{}"\nhorizn = 5\n' + SOURCE,
    "misspelt notify": 'notfy = "{}"\n' + SOURCE,
    "notify in a table": SOURCE + 'notify = "{}"  # not json://127.0.0.1:1\n',
    "unclosed table": "notify = [\n  '{}',\n]\n[forecasts\n",
    "unclosed quote": 'notify = "{}\n' + SOURCE,
    "no quotes": "notify = {}\n" + SOURCE,
}
RUN = """
import pathlib, sys
from trueband.steps.markers import running
with running(pathlib.Path(sys.argv[1])):
    print(flush=True)
    sys.stdin.read()
"""


def fail(project, error):
    with suppress(type(error), StoreError), recorded(project.folder):
        raise error


def succeed(project):
    path = project.folder / "status.json"
    with recorded(project.folder):
        write_status(path, read_status(path) | {"error": None})


@pytest.mark.parametrize(
    ("fault", "encoding"), [*((it, "utf-8") for it in BROKEN), ("misspelt setting", "utf-16")]
)
def test_broken_settings_are_recorded_and_told_once(project, hook, fault, encoding):
    (project.folder / "trueband.toml").write_text(BROKEN[fault].format(hook.address), encoding)
    error = project("monitor", code=2)["error"]
    project("run", code=2)

    status = project("status", code=3)
    assert error.count("Nothing was published") == 1 and "trueband.toml" in error
    assert status["problems"][0] == f"The last run failed: {error}" and not status["undelivered"]
    assert len(hook.messages) == 1 and hook.messages[0].endswith(error)


def test_a_new_kind_of_failure_or_a_good_run_starts_a_new_episode(project, hook):
    repeats = "log.csv: {} a symbol and time with different predictions (first: line {})."
    fail(project, InputError(repeats.format("1 row repeats", "7, SPY 2024-03-04")))
    fail(project, InputError(repeats.format("12 rows repeat", "212, XLE 2024-03-05")))
    assert len(hook.messages) == 1
    fail(project, InputError("log.csv does not exist."))
    fail(project, InputError(repeats.format("3 rows repeat", "9, TLT 2024-03-07")))
    assert len(hook.messages) == 2
    succeed(project)
    fail(project, InputError("log.csv does not exist."))
    assert len(hook.messages) == 3


def test_a_failure_that_could_not_be_told_is_told_by_a_later_one(project, hook):
    hook.answer = lambda _: 503
    fail(project, KeyError("a bug"))
    hook.answer = lambda _: 200
    for _ in range(2):
        fail(project, KeyError("a bug"))
    assert len(hook.messages) == 1 and "KeyError: 'a bug'" in hook.messages[0]


def test_a_killed_run_is_found_out_and_a_living_one_is_not(project, hook):
    command = [sys.executable, "-c", RUN, project.folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        succeed(project)
        assert "killed" not in project.text("status").output and not hook.messages
        run.kill()
    assert "killed" in project("status", code=3)["problems"][0]
    succeed(project)
    succeed(project)
    assert len(hook.messages) == 1 and "killed" in hook.messages[0]
    assert "killed" not in project.text("status").output


def test_a_failure_that_cannot_be_written_down_is_still_told_and_seen(project, hook):
    for draft in (".status.json.new", ".outbox.json.new"):
        os.symlink(project.folder / "missing" / draft, project.folder / draft)  # noqa: PTH211
    fail(project, OSError(28, "No space left on device"))
    assert "No space left" in hook.messages[0]
    assert "did not finish" in project("status", code=3)["problems"][0]


def test_a_slip_of_the_hand_is_no_failed_run(project, hook, tmp_path):
    project("run", as_of="yesterday", code=2)
    elsewhere = type(project)(tmp_path)
    elsewhere("run", code=2), elsewhere("status", code=2)
    assert not hook.messages and [it.name for it in tmp_path.iterdir()] == ["bands"]

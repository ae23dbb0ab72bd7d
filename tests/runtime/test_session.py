"""Prefect servers that cannot be used, and the life of our own."""

import os
import re
import signal
import subprocess
import sys

import httpx
import psutil
import pytest
from prefect.context import SettingsContext
from prefect.settings import (
    PREFECT_API_URL,
    PREFECT_HOME,
    Profile,
    get_current_settings,
    temporary_settings,
)

from tests.projects import Project
from tests.webhooks import webhook
from trueband.errors import StoreError
from trueband.runtime.session import listens, prefect_session

LOOP = """
import os, trueband.flows
from trueband.runtime.session import prefect_session
before = dict(os.environ)
for _ in range(2):
    with prefect_session() as address:
        print(address)
assert dict(os.environ) == before
"""


@pytest.fixture
def project(tmp_path):
    return Project.make(tmp_path / "bands", forecasts={"source": "log.csv"})


@pytest.fixture
def alone(tmp_path):
    """The environment of a process that starts a Prefect server of its own."""
    return os.environ | {"PREFECT_HOME": str(tmp_path), "PREFECT_API_URL": ""}


def test_a_server_that_needs_a_password_fails_the_run_and_says_what_to_set(project):
    with webhook(lambda _: 401) as locked, webhook() as hook:
        project.configure(notify=hook.address)
        with temporary_settings({PREFECT_API_URL: locked.url.replace("//", "//me:hunter2@")}):
            error = project("monitor", code=2)["error"]
    assert "PREFECT_API_AUTH_STRING" in error and "hunter2" not in error
    assert error in hook.messages[0] and error in project("status", code=3)["problems"][0]


def test_the_profile_that_holds_a_dead_address_is_named(project, monkeypatch):
    monkeypatch.delenv("PREFECT_API_URL", raising=False)
    with webhook() as gone:
        address = {PREFECT_API_URL: gone.url}
    settings = get_current_settings().copy_with_update(address)
    with SettingsContext(profile=Profile(name="office", settings=address), settings=settings):
        error = project("run", code=2)["error"]
    assert "profile `office`" in error and "or unset" not in error


def test_a_home_that_cannot_be_written_names_the_variable(tmp_path):
    (tmp_path / "file").touch()
    with (
        temporary_settings({PREFECT_HOME: tmp_path / "file/.prefect", PREFECT_API_URL: ""}),
        pytest.raises(StoreError, match="Set PREFECT_HOME"),
        prefect_session(port=0),
    ):
        pass


@pytest.mark.long
def test_a_damaged_prefect_database_is_named(project, tmp_path, alone):
    (tmp_path / "prefect.db").write_bytes(b"damaged" * 1000)
    command = [sys.executable, "-m", "trueband", "monitor", "--project", project.folder]
    ended = subprocess.run(command, env=alone, capture_output=True, text=True)
    assert ended.returncode == 2 and "Traceback" not in ended.stderr
    assert str(tmp_path / "prefect.db") in project("status", code=3)["problems"][0]


@pytest.mark.long
def test_a_process_starts_one_server_and_leaves_none(alone):
    first, second = subprocess.check_output([sys.executable, "-c", LOOP], env=alone).split()
    assert first == second and not listens(first.decode())


@pytest.mark.long
def test_schedule_ends_with_its_server(project, alone):
    command = [sys.executable, "-m", "trueband", "schedule", "--project", project.folder]
    with subprocess.Popen(command, env=alone, stderr=subprocess.PIPE, text=True) as schedule:
        assert any(line.startswith("Serving") for line in schedule.stderr)
        for child in psutil.Process(schedule.pid).children():
            if "trueband.runtime.local_server" in child.cmdline():
                child.send_signal(signal.SIGKILL)
        errors = schedule.communicate(timeout=120)[1]
    assert schedule.returncode == 2 and "Traceback" not in errors
    assert re.search("does not answer.*No more checks", project("status", code=3)["problems"][0])


def test_a_request_that_a_living_server_fails_is_no_traceback(monkeypatch):
    monkeypatch.setattr("trueband.runtime.session._require_usable", lambda own: None)
    with (
        webhook(lambda _: 500) as busy,
        temporary_settings({PREFECT_API_URL: busy.url}),
        pytest.raises(StoreError, match=r"failed a request \(500\)"),
        prefect_session(),
    ):
        httpx.get(busy.url).raise_for_status()

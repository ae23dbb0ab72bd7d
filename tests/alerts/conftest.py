import pytest

from tests.projects import Project
from tests.webhooks import webhook


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr("trueband.steps.delivery.WAITS", (0, 0))


@pytest.fixture
def hook():
    with webhook() as server:
        yield server


@pytest.fixture
def project(tmp_path, hook):
    """A project that has never run, and that notifies `hook`."""
    return Project.make(tmp_path / "bands", forecasts={"source": "log.csv"}, notify=hook.address)

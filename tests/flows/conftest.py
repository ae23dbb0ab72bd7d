import pytest

from tests.panels import simulate
from tests.projects import Project
from tests.webhooks import webhook


@pytest.fixture(autouse=True)
def _server(prefect_server):
    pass


@pytest.fixture(autouse=True)
def _no_drawing(monkeypatch):
    """Drawing the report is a third of a small run. tests/report runs the flows with it."""
    monkeypatch.setattr("trueband.tasks.telling.write_report", lambda project: project.reports)


@pytest.fixture(scope="session")
def panel():
    return simulate(260, 10, band=0.9)


@pytest.fixture(scope="session")
def _first_run(tmp_path_factory, panel, prefect_server):
    project = Project.make(tmp_path_factory.mktemp("first"), panel.log, method="split")
    project("run", as_of=panel.dates[200])
    return project


@pytest.fixture
def published(tmp_path, _first_run):
    """A project with version 1 live, as of date 200."""
    return _first_run.copy(tmp_path / "project")


@pytest.fixture
def inbox():
    """A notification address on loopback, and the messages that reach it."""
    with webhook() as hook:
        yield hook.address, hook.messages

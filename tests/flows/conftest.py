import pytest

from tests.panels import simulate
from tests.projects import Project


@pytest.fixture(autouse=True)
def _server(prefect_server):
    pass


@pytest.fixture(scope="session")
def panel():
    return simulate(260, 10, band=0.9)


@pytest.fixture
def published(tmp_path, panel):
    """A project with version 1 live, as of date 200."""
    project = Project.make(tmp_path / "project", panel.log, method="split")
    project("run", as_of=panel.dates[200])
    return project

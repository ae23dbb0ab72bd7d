import shutil
from types import SimpleNamespace

import pytest

from tests.panels import simulate
from tests.projects import Project
from tests.report.pages import Page, awkward_log


@pytest.fixture(scope="session")
def lived(prefect_server, tmp_path_factory):
    """A project after a first run and some months of monitoring, with the report of each."""
    panel = simulate(420, 8, band=0.8)
    project = Project.make(tmp_path_factory.mktemp("lived"), panel.log, panel.prices)
    first = project("run", as_of=panel.dates[300].date())
    first_page = Page(first["report"])
    later = project("monitor", as_of=panel.dates[-2].date())
    return SimpleNamespace(
        project=project,
        dates=panel.dates,
        first=first,
        first_page=first_page,
        later=later,
        page=Page(later["report"]),
    )


@pytest.fixture
def project(lived, tmp_path):
    """A copy of that project, to change."""
    return Project(shutil.copytree(lived.project.folder, tmp_path / "copy"))


@pytest.fixture(scope="session")
def awkward(prefect_server, tmp_path_factory):
    """Several streams and levels with awkward names, under a method that has no warm-up."""
    folder = tmp_path_factory.mktemp("awkward")
    project = Project.make(folder, awkward_log(), method="split", coverage=[0.8, 0.95])
    first_page = Page(project("run", as_of="2018-09-03")["report"])
    return SimpleNamespace(project=project, first_page=first_page, path=project("run")["report"])

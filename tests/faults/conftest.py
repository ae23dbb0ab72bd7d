import shutil

import pytest

from tests.faults.scene import Scene


@pytest.fixture(scope="session")
def scene(tmp_path_factory, prefect_server):
    return Scene.build(tmp_path_factory.mktemp("scene"))


@pytest.fixture
def project(scene, tmp_path):
    """A copy of the project before the disturbed command."""
    yield scene.copy(tmp_path / "project")
    shutil.rmtree(tmp_path / "project")

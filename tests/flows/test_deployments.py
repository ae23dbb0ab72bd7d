import pytest
from prefect import get_client
from prefect.client.schemas.actions import WorkPoolCreate

from tests.projects import Project
from trueband.errors import InputError
from trueband.flows.deployments import deployments
from trueband.runtime import parallel
from trueband.settings.project import ProjectFolder


def opened(folder, **schedule):
    Project.make(folder, forecasts={"source": "log.csv"}, schedule=schedule)
    return ProjectFolder.open(folder)


@pytest.mark.parametrize(
    ("given", "line"), [({}, "0 6 * * *"), ({"monitor": "@daily"}, "0 0 * * *")]
)
def test_the_daily_time(tmp_path, given, line):
    assert deployments(opened(tmp_path, **given))[0].schedules[0].schedule.cron == line


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"timezone": "America/NewYork"}, "America/New_York"),
        ({"timezone": "", "monitor": "6h"}, "no time zone"),
        ({"monitor": "@reboot"}, "@daily"),
        ({"quarterly": "0 25 * * *"}, "cron line"),
        ({"monitor": "6"}, "such as 6h"),
    ],
)
def test_a_bad_time_is_refused_and_recorded(tmp_path, given, said):
    project = Project(opened(tmp_path, **given).folder)
    assert said in project("schedule", code=2)["error"]
    assert said in project("status", code=3)["problems"][0]


def test_a_work_pool_takes_over_deployments_that_a_stopped_schedule_paused(tmp_path):
    project = opened(tmp_path)
    with get_client(sync_client=True) as client:
        client.create_work_pool(WorkPoolCreate(name=project.slug, type="process"))
        ids = [deployment.apply() for deployment in deployments(project)]
        for served in ids:
            client.pause_deployment(served)
        Project(tmp_path)("schedule", "--work-pool", project.slug)
        after = [client.read_deployment(served) for served in ids]
    assert all(not it.paused and it.work_pool_name == project.slug for it in after)
    assert all(schedule.active for it in after for schedule in it.schedules)


def test_a_remote_cluster_is_refused_while_prefect_is_on_loopback(monkeypatch):
    monkeypatch.setattr(parallel, "_is_this_machine", lambda host: False)
    with pytest.raises(InputError, match="Set PREFECT_API_URL"):
        parallel.fan_out(abs, [1, 2], "tcp://127.0.0.1:1")

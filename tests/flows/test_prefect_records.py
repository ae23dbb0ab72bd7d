"""What Prefect itself records of a run."""

import json
import time

import httpx
import numpy as np
import pandas as pd
import pytest

from tests.projects import Project
from trueband.runtime.session import drain


def records(api, project):
    """The project's last flow run, its task runs by name, and its logs."""
    drain()
    runs = httpx.post(f"{api}/flow_runs/filter", json={"sort": "START_TIME_DESC"}).json()
    run = next(it for it in runs if it["parameters"].get("project") == str(project.folder))
    own = {"flow_runs": {"id": {"any_": [run["id"]]}}}
    for _ in range(300):  # the server writes task records from a queue
        tasks = {it["name"]: it for it in httpx.post(f"{api}/task_runs/filter", json=own).json()}
        ended = all(it["state_type"] in ("COMPLETED", "FAILED") for it in tasks.values())
        if ended and tasks.keys() & {"report", "clean-up"}:
            break
        time.sleep(0.1)
    logs = httpx.post(f"{api}/logs/filter", json={"logs": {"flow_run_id": {"any_": [run["id"]]}}})
    return run, tasks, logs.json()


def test_a_run_with_a_sound_and_a_broken_model(tmp_path, panel, prefect_server):
    broken = panel.log.assign(outcome=panel.log["outcome"].mask(panel.log.index == 900, np.inf))
    log = pd.concat([panel.log.assign(model="demand-{v2}"), broken.assign(model="broken")])
    project = Project.make(tmp_path, log, method="split")
    assert project("run", code=3)["published"]
    run, tasks, logs = records(prefect_server, project)

    names = {task["id"]: name.removesuffix(" demand-{v2}") for name, task in tasks.items()}
    upstream = {
        names[task["id"]]: {
            names[it["id"]] for edges in task["task_inputs"].values() for it in edges
        }
        for task in tasks.values()
    }
    assert upstream["validate"] == upstream["validate broken"] == {"ingest"}
    assert upstream["split"] == {"validate"}
    assert upstream["fit"] == {"validate", "split"}
    assert upstream["evaluate"] == {"validate", "split", "fit"}
    assert upstream["gate"] == {"validate", "fit", "evaluate"}
    assert "gate" in upstream["store"] and "store" in upstream["publish"]
    assert "fit broken" not in tasks

    failed = {name: it for name, it in tasks.items() if it["state_type"] != "COMPLETED"}
    assert list(failed) == ["validate broken"]
    assert "infinite" in failed["validate broken"]["state"]["message"]
    assert run["state_type"] == "FAILED" and "Model broken was refused" in run["state"]["message"]
    said = {(names.get(it["task_run_id"]), it["message"]) for it in logs}
    assert any(task == "fit" and "was refitted on" in message for task, message in said)


def test_the_librarys_own_log_lines_reach_prefect(published, panel, prefect_server):
    published.write(panel.log.drop(500))
    published("monitor", as_of=panel.dates[201])
    _, _, logs = records(prefect_server, published)
    assert any("no longer has 1 stored row" in it["message"] for it in logs)


@pytest.mark.parametrize(
    "address",
    ['"postgresql://me:{}@127.0.0.1:port/db"', " jdbc:nosuch://127.0.0.1/db?password={}"],
)
def test_a_password_reaches_no_message_file_notification_or_record(
    published, address, inbox, monkeypatch, prefect_server
):
    monkeypatch.setenv("DATABASE_URL", address.format("hunter2x"))
    published.configure(forecasts={"source": "${DATABASE_URL}"}, notify=inbox[0])
    failed = published.text("monitor")
    published("report")

    assert failed.exit_code == 2 and inbox[1]
    files = [path.read_bytes().decode("latin-1") for path in published.folder.rglob("*.*")]
    told = [failed.output, *inbox[1], json.dumps(records(prefect_server, published))]
    assert not any("hunter2x" in text for text in told + files)

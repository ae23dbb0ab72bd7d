"""`trueband schedule` as a real process, with the Prefect server that it starts."""

import os
import re
import signal
import subprocess
import sys
import time

import httpx
import pandas as pd
import pytest

from tests.panels import shock, simulate
from tests.projects import Project

PATIENCE = 400  # seconds


def completed_runs(api):
    """Each completed run's deployment, and whether a schedule made it."""
    names = {it["id"]: it["name"] for it in httpx.post(f"{api}/deployments/filter").json()}
    done = {"flow_runs": {"state": {"type": {"any_": ["COMPLETED"]}}}}
    runs = httpx.post(f"{api}/flow_runs/filter", json=done).json()
    return {
        it["id"]: (names[it["deployment_id"]].rpartition("-")[2], it["auto_scheduled"])
        for it in runs
    }


@pytest.mark.long
def test_a_schedule_fires_and_a_drift_event_causes_a_rerun_that_publishes(tmp_path):
    start = pd.Timestamp.now().normalize() - pd.Timedelta(days=201)
    panel = simulate(200, 8, volatility=shock(200, 199, 40), start=start, frequency="D")
    project = Project.make(
        tmp_path / "project", panel.log, panel.prices, method="split", schedule={"monitor": "25s"}
    )
    project("run", as_of=panel.dates[198])
    environment = os.environ | {
        "PREFECT_HOME": str(tmp_path / "prefect"),
        "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "2",
    }
    del environment["PREFECT_API_URL"]
    command = [sys.executable, "-m", "trueband", "schedule", "--poll", "1"]
    with (tmp_path / "log").open("w") as log:
        child = subprocess.Popen(
            command, cwd=project.folder, env=environment, stdout=log, stderr=log
        )
    try:
        seen, api, deadline = {}, None, time.monotonic() + PATIENCE
        while not {("daily", True), ("drift", False)} <= set(seen.values()):
            output = (tmp_path / "log").read_text()
            assert time.monotonic() < deadline and child.poll() is None, output
            if found := re.search(r"Prefect is at (http://127\.0\.0\.1:\d+)", output):
                seen = completed_runs(api := f"{found[1]}/api")
            time.sleep(1)
        summaries = httpx.post(f"{api}/artifacts/filter").json()
    finally:
        child.send_signal(signal.SIGTERM)
        child.wait(90)

    publishers = [seen[it["flow_run_id"]] for it in summaries if "Published" in it["data"]]
    assert publishers == [("drift", False)]
    assert project.live().document["trigger"]["cause"] == "volatility"
    assert child.returncode == 0
    with pytest.raises(httpx.ConnectError):
        httpx.get(f"{api}/health")

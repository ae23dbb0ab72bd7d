"""The whole job once, through every main dependency. `make test-lowest` runs it."""

import sqlite3
from contextlib import closing

import pandas as pd
import pytest
from distributed import LocalCluster
from fastapi.testclient import TestClient
from skfolio.datasets import load_sp500_dataset

import trueband
from tests.projects import Project
from tests.webhooks import webhook
from trueband.flows.deployments import deployments
from trueband.serving.reader import Following
from trueband.serving.server import create_app
from trueband.settings.project import ProjectFolder

# Workers that are threads need not import everything again.
THREADS = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}


@pytest.mark.long
def test_from_a_database_through_dask_to_a_report_an_alert_and_http(tmp_path, prefect_server):
    wide = load_sp500_dataset().loc["2019"].iloc[:, :8]
    prices = wide.rename_axis(index="date", columns="symbol").stack().rename("close").reset_index()
    log = pd.concat(prices[["symbol", "date"]].assign(model=it, prediction=0.0) for it in "ab")
    with closing(sqlite3.connect(tmp_path / "log.db")) as database:
        log.to_sql("log", database, index=False)

    source = {"source": f"sqlite:///{tmp_path}/log.db", "table": "log"}
    with webhook() as hook, LocalCluster(n_workers=1, threads_per_worker=1, **THREADS) as cluster:
        project = Project.make(tmp_path, prices=prices, forecasts=source, notify=hook.address)
        project.configure(dask=cluster.scheduler_address)
        trueband.Project(tmp_path).run(as_of="2019-12-20", report=False)
        assert project("monitor", as_of="2020-02-01", code=3)["report"]
    assert any("stale" in message for message in hook.messages)

    assert all(it.apply() for it in deployments(ProjectFolder.open(tmp_path)))
    client = TestClient(create_app(Following(tmp_path / "artifacts", poll_seconds=600)))
    band = client.post("/v1/band", json={"symbol": "AAPL", "prediction": 0, "model": "a"}).json()
    assert band["lower"] < 0 < band["upper"]

"""The flows inside a user's own flow, and inside a notebook."""

import os
import sys

import nbformat
from nbclient import NotebookClient
from prefect import flow, get_client
from prefect.runtime import flow_run

from trueband.flows.recalibration import monitor

CELLS = """
import sys; sys.modules["ipywidgets"] = None
import pandas as pd, trueband
log = pd.read_parquet("forecasts.parquet")
assert len(trueband.backtest(log, method="split"))
assert trueband.fit(log, method="split").band("S00", 0.0).upper > 0
trueband.Project(".").monitor(as_of=pd.Timestamp("{}"), report=False)
"""


def test_monitor_is_a_subflow_of_the_users_flow(published, panel):
    @flow
    def nightly():
        return flow_run.id, monitor(published.folder, as_of=panel.dates[201].date())

    before = dict(os.environ)
    parent, summary = nightly()

    assert summary["as_of"] == panel.dates[201].isoformat() and dict(os.environ) == before
    with get_client(sync_client=True) as client:
        ours = next(
            it
            for it in client.read_flow_runs(sort="START_TIME_DESC")
            if it.parameters.get("project") == str(published.folder)
        )
        assert str(client.read_task_run(ours.parent_task_run_id).flow_run_id) == parent


def test_backtest_fit_and_monitor_in_a_jupyter_kernel(published, panel, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(published.folder / "ipython"))
    monkeypatch.setenv("PATH", f"{sys.prefix}/bin{os.pathsep}{os.environ['PATH']}")
    for name in [name for name in os.environ if name.startswith("PREFECT_LOGGING")]:
        monkeypatch.delenv(name)
    cells = map(nbformat.v4.new_code_cell, CELLS.format(panel.dates[201]).split("\n"))
    notebook = nbformat.v4.new_notebook(cells=list(cells))
    where = {"metadata": {"path": str(published.folder)}}
    NotebookClient(notebook, timeout=300, startup_timeout=300, resources=where).execute()

    *noise, shown = (output for cell in notebook.cells for output in cell.outputs)
    assert not noise, noise
    assert "Version 1 stays live" in shown.data["text/plain"]

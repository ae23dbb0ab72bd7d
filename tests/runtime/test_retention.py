"""Our own Prefect server forgets trueband's old runs, and nobody else's."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

from tests.long import long

RUNS = """
import time
from trueband.runtime.session import prefect_session
with prefect_session():
    from prefect import flow, get_run_logger, task
    for name in {names}:
        flow(lambda: task(lambda: get_run_logger().warning("Hello"))(), name=name)()
    time.sleep(3)
"""


@long
def test_only_our_old_runs_go(tmp_path):
    def run(*names):
        alone = os.environ | {"PREFECT_HOME": str(tmp_path), "PREFECT_API_URL": ""}
        subprocess.run([sys.executable, "-c", RUNS.format(names=names)], env=alone, check=True)

    def query(text):
        with closing(sqlite3.connect(tmp_path / "prefect.db")) as database, database:
            return [row[0] for row in database.execute(text)]

    run("trueband-monitor", "theirs")
    query("update flow_run set end_time = '2020-01-01 00:00:00.000000'")
    run("trueband-run")
    names = "select flow.name from flow_run join flow on flow.id = flow_id order by 1"
    assert query(names) == ["theirs", "trueband-run"]
    for table in ("log", "task_run", "flow_run_state"):
        assert set(query(f"select flow_run_id from {table}")) == set(
            query("select id from flow_run")
        )

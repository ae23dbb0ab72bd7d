import os
import signal

import pandas as pd

from tests.projects import Project
from trueband.runtime.parallel import fan_out


def test_models_fitted_on_a_cluster_give_the_same_artifacts(tmp_path, panel, monkeypatch):
    log = pd.concat(
        panel.log.assign(model=name, prediction=panel.log["prediction"] + bias)
        for name, bias in {"a": 0, "b": 0.01, "c": -0.02}.items()
    )

    def versions(name, **settings):
        project = Project.make(tmp_path / name, log, panel.prices, **settings)
        project.configure(recipes={"c": {"method": "aci"}})
        project("run", as_of=panel.dates[200]), project("monitor", as_of=panel.dates[210])
        # Only the time of publication, and so the file's own hash, may differ.
        return [project.live(version=it).document | {"published_at": 0, "hash": 0} for it in (1, 2)]

    here = versions("here")
    for work in ("trueband.steps.fit.begin_replay", "trueband.evaluation.evidence.evaluate"):
        monkeypatch.delattr(work)  # so only a worker can do it
    assert len(here[0]["streams"]) == 3 and versions("spread", dask="local") == here


def test_a_killed_worker_costs_only_a_retry(tmp_path):
    died, parent = tmp_path / "died", os.getpid()

    def square(number):
        if number == 2 and not died.exists() and os.getpid() != parent:
            died.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return number * number

    assert fan_out(square, range(4), "local") == [0, 1, 4, 9] and died.exists()

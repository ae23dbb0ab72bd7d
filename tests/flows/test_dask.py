import os
import signal

import pandas as pd
import pytest

from tests.projects import Project
from trueband.runtime.parallel import fan_out


@pytest.mark.long
def test_streams_fitted_on_a_cluster_give_the_same_artifact(tmp_path, panel):
    log = pd.concat([panel.log.assign(model=name) for name in "abc"])
    here = Project.make(tmp_path / "here", log, panel.prices)
    spread = Project.make(tmp_path / "spread", log, panel.prices, dask="local")
    here("run"), spread("run")
    assert here.live().document["content_hash"] == spread.live().document["content_hash"]


def test_a_killed_worker_costs_only_a_retry(tmp_path):
    died, parent = tmp_path / "died", os.getpid()

    def square(number):
        if number == 2 and not died.exists() and os.getpid() != parent:
            died.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return number * number

    assert fan_out(square, range(4), "local") == [0, 1, 4, 9] and died.exists()

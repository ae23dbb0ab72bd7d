"""How much of the past a run loads."""

import pandas as pd

from tests.projects import Project
from trueband.settings.policy import Policy
from trueband.settings.project import ProjectFolder
from trueband.steps.sources import read_sources
from trueband.steps.window import EARLIEST, history_start, model_days

TIMES = pd.date_range(end="2024-05-15", periods=20_000, freq="5min", unit="us")


def test_short_steps_are_counted_as_steps(tmp_path):
    log = pd.DataFrame({"symbol": "A", "time": TIMES, "prediction": 0.0, "outcome": 1.0})
    Project.make(tmp_path, log)
    settings = tmp_path / "trueband.toml"
    settings.write_text(f'step = "5min"\n{settings.read_text()}')
    read = read_sources(ProjectFolder.open(tmp_path), EARLIEST, {}, None, None)
    assert Policy().window < len(read.pulled["forecasts"].rows) < 3_000


def test_a_rare_horizon_keeps_its_window_beside_a_frequent_one():
    often, rare = TIMES.to_numpy(), TIMES[::12].to_numpy()
    start = history_start(model_days([often, rare]), TIMES[-1], Policy(step="5min"), ["1", "12"])
    assert (TIMES[::12] >= max(start, TIMES[0])).sum() > Policy().window

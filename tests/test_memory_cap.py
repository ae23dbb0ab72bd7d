"""Running out of memory is a refusal."""

import duckdb
import numpy as np
import pytest

import trueband
from tests.panels import simulate
from tests.projects import Project


def in_numpy(*_, **__):
    np.zeros(1 << 58)


def in_duckdb(*_, **__):
    with duckdb.connect(config={"memory_limit": "1MB", "temp_directory": ""}) as connection:
        connection.execute("select list(range) from range(10000000)").fetchall()


@pytest.mark.parametrize("exhaust", [in_numpy, in_duckdb])
def test_python_and_commands_say_what_to_do(tmp_path, monkeypatch, exhaust):
    log = simulate(40, 2).log
    monkeypatch.setattr("trueband.reading.known_in_memory", exhaust)
    for call in (trueband.backtest, trueband.fit):
        with pytest.raises(trueband.InputError, match="does not fit in the memory"):
            call(log)
    assert "does not fit in the memory" in Project.make(tmp_path, log)("backtest", code=2)["error"]

"""Whole commands as a user runs them, beside an empty Prefect flow."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np
import pandas as pd

from benchmarks.panel import forward_returns, read_closes
from trueband import telemetry

EMPTY_FLOW = "import great_expectations, prefect; prefect.flow(lambda: None, name='empty')()"
TRUEBAND = str(Path(sys.executable).with_name("trueband"))
ROUNDS = 3
LATER = range(1, ROUNDS + 1)  # the places of the logs that follow a first run's
# A child's peak starts at its parent's, so the command is launched from a small process.
PEAK = """
import resource, subprocess, sys
code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(code)
"""


class Cost(NamedTuple):
    seconds: float
    gigabytes: float  # the peak of the largest process


def cost(*command: object) -> Cost:
    started = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-S", "-c", PEAK, *map(str, command)])
    return Cost(time.perf_counter() - started, int(peak) * 1024 / 1e9)


def typical(costs: list[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def empty_flow(folder: Path) -> Cost:
    """On the embedded server, whose database is made first and then shared with our runs."""
    telemetry.switch_off()
    os.environ.pop("PREFECT_API_URL", None)
    os.environ |= {
        "PREFECT_HOME": str(folder / "prefect"),
        "PREFECT_LOGGING_LEVEL": "ERROR",
        "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "120",
    }
    return typical([cost(sys.executable, "-c", EMPTY_FLOW) for _ in range(ROUNDS + 1)][1:])


class Feed:
    """A log of forward returns that grows a date at a time, with every symbol `copies` times."""

    def __init__(self, prices: Path, folder: Path, copies: int = 1) -> None:
        self.log, self.folder = forward_returns(read_closes(prices)[0], 5), folder
        self.dates, self.copies = pd.DatetimeIndex(self.log["time"].unique()).sort_values(), copies
        self.rows = len(self.log) * copies
        folder.mkdir()

    def through(self, date: int) -> str:
        with duckdb.connect() as connection:
            connection.register("log", self.log[self.log["time"] <= self.dates[date]])
            widened = "select log.* replace (symbol || '.' || range as symbol) from log, range(?)"
            rows = connection.sql(widened, params=[self.copies])
            rows.write_parquet(str(self.folder / "log.parquet"))
        return f"{self.dates[date]:%Y-%m-%d}"

    def first_run(self, name: str, date: int) -> Cost:
        self.through(date)
        cost(TRUEBAND, "init", self.folder / name, "--forecasts", self.folder / "log.parquet")
        return cost(TRUEBAND, "run", "--project", self.folder / name)

    def monitor(self, name: str, date: int) -> Cost:
        return cost(
            TRUEBAND, "monitor", "--project", self.folder / name, "--as-of", self.through(date)
        )

    def daily(self, name: str) -> Cost:
        return typical([self.monitor(name, date) for date in range(-ROUNDS, 0)])


def _in_turn(
    logs: dict[Path, list[pd.DataFrame]], places: Iterable[int], *settings: str
) -> list[Cost]:
    """Time each folder on its logs at these places: a new project's run at 0, and else a monitor.

    The folders take turns, so that a slow spell of the machine falls on all alike.
    """

    def once(folder: Path, place: int) -> Cost:
        if not place:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            lines = *settings, "[forecasts]", 'source = "log.parquet"'
            (folder / "trueband.toml").write_text("\n".join(lines))
        log, command = logs[folder][place], "monitor" if place else "run"
        log.to_parquet(folder / "log.parquet")
        return cost(TRUEBAND, command, "--as-of", log["time"].max(), "--project", folder)

    rounds = [[once(folder, place) for folder in logs] for place in places]
    return [typical(list(own)) for own in zip(*rounds, strict=True)]


def many_horizons(log: Path, folder: Path) -> dict[str, list[Cost]]:
    """Time "First run" and "Daily monitor" on a log's horizons, and on its first alone.

    The log has `time` and `horizon`. Call `empty_flow` first, for the server.
    """
    rows = pd.read_parquet(log)
    issues = rows["time"].drop_duplicates().nlargest(ROUNDS + 1)[::-1]
    logs = {"all": rows, "first": rows[rows["horizon"] == rows["horizon"].iloc[0]]}
    days = {
        folder / f"horizons-{name}": [own[own["time"] <= it] for it in issues]
        for name, own in logs.items()
    }
    return {"First run": _in_turn(days, [0] * ROUNDS), "Daily monitor": _in_turn(days, LATER)}


def short_steps(folder: Path, lengths: tuple[int, ...] = (300_000, 30_000)) -> list[Cost]:
    """Time a `monitor` on one series of five-minute steps, for each length of its log."""
    logs = {}
    for length in lengths:
        times = pd.date_range(end="2024-05-15 12:00", periods=length, freq="5min")
        log = pd.DataFrame({"symbol": "A", "time": times, "prediction": 0.0}).assign(
            outcome=np.random.default_rng(0).normal(size=length), outcome_time=times + times.freq
        )
        logs[folder / f"steps-{length}"] = [log[: length - it] for it in range(ROUNDS, -1, -1)]
    _in_turn(logs, [0], 'step = "5min"', 'horizon = "5min"')
    return _in_turn(logs, LATER)


def quick_commands(project: Path) -> dict[str, float]:
    commands = {"--help": [], "status": ["--project", project], "versions": ["--project", project]}
    return {
        name: typical([cost(TRUEBAND, name, *words) for _ in range(5)]).seconds
        for name, words in commands.items()
    }

"""A project with new data waiting, and what an undisturbed `run` or `monitor` makes of it."""

import math
import multiprocessing
import os
import random
import time
from dataclasses import dataclass

import pandas as pd

from tests.faults import victim
from tests.panels import shock, simulate
from tests.projects import Project, assert_same_bands

PANEL = simulate(220, 8, volatility=shock(220, 200, 3))
START, END = PANEL.dates[190], PANEL.dates[215]
# Children fork from a process that has done the slow imports, so their time is all real work.
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["tests.faults.victim"])
KILLS = int(os.environ.get("KILLS", "2"))


def begin(work, *arguments):
    """A function of `victim` as another process, once that is under way."""
    begun = FORKS.Event()
    child = FORKS.Process(target=work, args=(begun, *arguments))
    child.start()
    assert begun.wait(300)
    return child


def start(project, command, size_limit=None, as_of=END):
    arguments = [command, "--project", str(project.folder), "--as-of", str(as_of)]
    return begin(victim.command, arguments, size_limit)


def seconds_to_end(child):
    began = time.monotonic()
    child.join()
    assert child.exitcode == 0
    return time.monotonic() - began


def kill_within(child, seconds, seed):
    time.sleep(random.Random(seed).random() * seconds)
    child.kill()
    child.join()


def write_csv(project, log):
    log.to_csv(project.folder / "log.csv", index=False)


@dataclass
class Scene:
    base: Project
    undisturbed: dict
    seconds: dict

    @classmethod
    def build(cls, folder):
        base = Project.make(folder / "base", prices=PANEL.prices[PANEL.prices["date"] <= START])
        base.configure(forecasts={"source": "log.csv"})
        write_csv(base, PANEL.log[PANEL.log["time"] <= START])
        base("run")
        base.write(prices=PANEL.prices)
        write_csv(base, PANEL.log)
        scene = cls(base, {}, {})
        for command in ("run", "monitor"):
            scene.undisturbed[command] = scene.copy(folder / command)
            scene.seconds[command] = seconds_to_end(start(scene.undisturbed[command], command))
        return scene

    def copy(self, folder):
        return self.base.copy(folder)

    def assert_serving(self, project):
        """A whole version is live, and version 1 is as it was."""
        live = project.live()
        band = live.band("S00", 0.0)
        assert live.notice is None and math.isfinite(band.lower) and band.lower < band.upper
        assert project.live(version=1).document == self.base.live().document

    def assert_recovers(self, project, command):
        """The next run reaches the undisturbed bands and scores."""
        self.assert_serving(project)
        project(command, as_of=END)
        expected, rows = self.undisturbed[command], PANEL.log.tail(8)
        assert_same_bands(project.live().bands(rows), expected.live().bands(rows))
        for query in (
            "select * exclude (checkpoint) from scores order by time, symbol",
            "select symbol, time, outcome from forecast_revisions "
            "where replaced_by is null order by all",
        ):
            pd.testing.assert_frame_equal(project.query(query), expected.query(query))

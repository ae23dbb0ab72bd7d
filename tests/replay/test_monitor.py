import numpy as np
import pytest

from tests.conformal.streams import model
from tests.panels import simulate
from trueband.replay.backtest import run_backtest
from trueband.replay.monitor import CoverageMonitor
from trueband.settings.policy import Monitor

MONITOR = Monitor()


def after(dates, below, above, tied=0.0):
    watch = CoverageMonitor([])
    for _ in range(dates):
        watch.misses.add(below, above, MONITOR.window, tied)
    return watch


def test_a_few_dates_are_no_drift():
    assert not after(0, 0, 0).drifted(0.8, MONITOR) and not after(19, 1, 0).drifted(0.8, MONITOR)


@pytest.mark.parametrize(
    ("missed", "drift"), [(0.2, False), (0.23, False), (0.24, True), (0.1, True)]
)
def test_over_three_points_off_is_drift(missed, drift):
    assert after(100, missed / 2, missed / 2).drifted(0.8, MONITOR) is drift


@pytest.mark.parametrize(("tied", "drift"), [(0.3, False), (0.05, True)])
def test_covering_too_much_only_through_ties_is_no_drift(tied, drift):
    assert after(60, 0, 0.07, tied).drifted(0.8, MONITOR) is drift


def test_counts_are_not_refitted_at_every_cooldown():
    log = simulate(250, 50).log
    log = log.assign(prediction=1.0, outcome=np.random.default_rng(0).poisson(1, len(log)))
    (result,) = run_backtest(*model(log, horizon=1, method="split")).values()
    assert ((result.lower[0] <= result.outcome) & (result.outcome <= result.upper[0]))[
        -999:
    ].mean() > 0.9
    assert "coverage" not in {event.cause for event in result.events}

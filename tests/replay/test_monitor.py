import numpy as np
import pytest

from tests.conformal.streams import model
from tests.panels import simulate
from trueband.replay.backtest import run_backtest
from trueband.replay.monitor import CoverageMonitor
from trueband.settings.policy import Monitor

MONITOR = Monitor()
PANEL = [0.6, 1.1, 1.1, 1.3]  # of 24 symbols with a correlation of 0.5, at a horizon of 5


def feed(watch, dates, below, above):
    said = [watch.observe(below, above, 0.8, MONITOR) for _ in range(dates)]
    return [alert for alert in said if alert]


def test_no_outcomes_is_no_evidence():
    watch = CoverageMonitor(PANEL)
    assert (watch.health(0.8, MONITOR).state, watch.misses.coverage()) == ("no evidence", None)
    assert not watch.drifted(0.8, MONITOR)


@pytest.mark.parametrize(
    ("missed", "state"), [(0.2, "ok"), (0.23, "ok"), (0.24, "watch"), (0.1, "watch")]
)
def test_over_three_points_off_is_drift_but_no_alert(missed, state):
    watch = CoverageMonitor(PANEL)
    assert not feed(watch, 100, missed / 2, missed / 2)
    assert watch.health(0.8, MONITOR).state == state


def test_an_episode_alerts_once_and_the_next_one_again():
    watch = CoverageMonitor(PANEL)
    for _ in range(2):
        (alert,) = feed(watch, 100, 0.25, 0.25)
        assert "both tails" in alert
        assert watch.health(0.8, MONITOR).state == "breach"
        assert not feed(watch, 60, 0.1, 0.1)
        assert watch.health(0.8, MONITOR).state == "ok"


@pytest.mark.parametrize(("shares", "tail"), [((0.3, 0), "lower"), ((0, 0.3), "upper")])
def test_the_alert_names_the_tail(shares, tail):
    (alert,) = feed(CoverageMonitor(PANEL), 60, *shares)
    assert f"the {tail} tail" in alert


def test_one_wild_week_of_a_panel_that_moves_together_is_chance():
    watch = CoverageMonitor(PANEL)
    assert not feed(watch, 60, 0.1, 0.1) + feed(watch, 5, 0.9, 0) + feed(watch, 60, 0.1, 0.1)


@pytest.mark.parametrize(("tied", "state"), [(0.3, "ok"), (0.05, "watch")])
def test_covering_too_much_only_through_ties_is_no_drift(tied, state):
    watch = CoverageMonitor(PANEL)
    for _ in range(60):
        watch.observe(0, 0.07, 0.8, MONITOR, tied)
    assert watch.health(0.8, MONITOR).state == state


def test_counts_are_not_refitted_at_every_cooldown():
    log = simulate(250, 50).log
    log = log.assign(prediction=1.0, outcome=np.random.default_rng(0).poisson(1, len(log)))
    (result,) = run_backtest(*model(log, horizon=1, method="split")).values()
    assert ((result.lower[0] <= result.outcome) & (result.outcome <= result.upper[0]))[
        -999:
    ].mean() > 0.9
    assert "coverage" not in {event.cause for event in result.events}

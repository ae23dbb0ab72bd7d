"""Known answers of the online methods, one step at a time."""

import math

import numpy as np
import pandas as pd
import pytest

import trueband
from tests.conformal.streams import (
    ANY_UNIT,
    advance,
    coverage,
    series,
    served,
    started,
    stream,
    width,
)
from tests.panels import shock, simulate
from trueband.conformal.methods.aci import Aci
from trueband.conformal.methods.agaci import (
    RATES,
    AgAci,
    bernstein_mean,
    bernstein_start,
    bernstein_step,
)
from trueband.conformal.methods.dtaci import DtAci
from trueband.conformal.methods.feedback import Feedback
from trueband.conformal.methods.pid import Pid
from trueband.conformal.methods.tracker import Basis
from trueband.conformal.mondrian import SortedScores

# The scores 1..99 at 90%, so a miss rate of a has the offset ceil(100 (1 - a)).
BASIS = Basis(
    0.1, False, np.array([[90.0]]), SortedScores(np.arange(1.0, 100)[:, None], np.array([99])), 1
)


def feed(tracker, state, *scores):
    """One date with these scores. Returns what is served next."""
    experts, group = tracker.propose(state, BASIS).experts, np.zeros(len(scores), int)
    tails = np.outer(scores, [-1.0, 1.0])
    tracker.step(state, BASIS, Feedback(tails, experts[group], group[:1], np.array([len(group)])))
    return tracker.propose(state, BASIS)


def test_three_misses_take_aci_to_a_capped_band():
    aci = Aci(rate=0.05)
    state = aci.start(BASIS)
    for level, offset, capped in ((0.055, 95, False), (0.01, 99, False), (-0.035, 99, True)):
        band = feed(aci, state, 500)
        assert state["miss_rates"].item() == pytest.approx(level)
        assert (band.offsets.item(), band.saturated.item()) == (offset, capped)


def test_aci_steps_once_a_date_on_the_mean_miss():
    aci = Aci(rate=0.05)
    state = aci.start(BASIS)
    feed(aci, state, 91, 90, 1, 1)
    assert state["miss_rates"].item() == pytest.approx(0.1 + 0.05 * (0.1 - 0.25))


@pytest.mark.parametrize("tracker", [Aci(rate=0.05), AgAci(), DtAci(), Pid()], ids=type)
def test_a_long_crash_is_capped_flagged_and_does_not_wind_up(tracker):
    state = tracker.start(BASIS)
    for _ in range(300):
        band = feed(tracker, state, 500)
    assert band.offsets.max() == pytest.approx(99, abs=0.5)
    assert band.saturated.item()
    for _ in range(150):
        band = feed(tracker, state, 1)
    assert not band.saturated.item()


def test_agaci_has_the_papers_thirty_rates():
    assert len(set(RATES)) == 30
    assert (RATES.min(), RATES.max()) == (0, pytest.approx(0.09))


def test_a_bernstein_step_by_hand():
    state = bernstein_step(bernstein_start((2,)), np.array([0.75, -3.0]))
    eta = np.array([1.0, 0.25])  # one over each range, as both are under sqrt(ln 2 / V)
    regret = np.array([(0.75 - 0.75**2 + 1) / 2, (-3 - 9 / 4) / 2])
    assert state["range"].tolist() == [1, 4]
    assert state["variance"].tolist() == [0.75**2, 9]
    np.testing.assert_allclose(state["regret"], regret)
    weights = eta * np.exp(eta * regret)
    expected = weights @ [10, 20] / weights.sum()
    assert bernstein_mean(state, np.array([10.0, 20.0])) == pytest.approx(expected)


def test_dtaci_moves_each_expert_at_its_rate_and_favours_the_one_that_was_right():
    dtaci, rates = DtAci(), 0.001 * 2.0 ** np.arange(8)
    state = dtaci.start(BASIS)
    feed(dtaci, state, 500)
    levels = 0.1 - 0.9 * rates
    np.testing.assert_allclose(state["miss_rates"].ravel(), levels)
    np.testing.assert_allclose(state["weights"], 1 / 8)

    feed(dtaci, state, 500)
    slack = 0.01 - levels  # only a miss rate under 1 in 100 lies beyond every score
    eta = math.sqrt(3 * (math.log(8 * 500) + 2) / 500) / (0.1 * 0.9)
    weights = np.exp(-eta * np.maximum(0.1 * slack, -0.9 * slack))
    np.testing.assert_allclose(state["weights"].ravel(), 0.999 * weights / weights.sum() + 1 / 8000)


def test_pid_adds_a_tracked_step_and_a_saturating_integral():
    pid, spread = Pid(rate=0.01), 90 - 10
    band = feed(pid, pid.start(BASIS), 95)
    integral = spread * math.tan(0.9 * math.log(2) / (2 * 26))
    assert band.offsets.item() == pytest.approx(90 + 0.01 * spread * 0.9 + integral)


def test_pid_can_follow_a_forecast_of_the_scores():
    plain, ahead = (
        feed(pid, pid.start(BASIS), 20)
        for pid in (Pid(rate=0.01), Pid(rate=0.01, forecast_scores=True))
    )
    assert ahead.offsets.item() - plain.offsets.item() == pytest.approx(0.1 * (20 - 50))


@pytest.mark.parametrize("method", ["adaptive", "aci", "agaci", "dtaci", "pid"])
def test_an_outcome_changes_nothing_until_it_matures(method):
    log = series(np.random.default_rng(0).standard_normal(160))
    log.loc[110, "outcome"] = 0.0
    calm = trueband.backtest(log, method=method)["band_upper"]
    log.loc[110, "outcome"] = 50.0
    moved = trueband.backtest(log, method=method)["band_upper"] != calm
    assert moved[100:].idxmax() == 115


def test_a_saturated_band_is_flagged_in_the_artifact():
    outcomes = [*np.random.default_rng(0).random(100), 50, 60, 70, 80, 90]
    options = {"method": "aci", "rate": 0.1, "horizon": 1, "refit": "quarterly", **ANY_UNIT}
    history, policy = stream(series(outcomes), **options)
    replay = started(history, policy, 95)
    advance(replay, 105)
    band = served(replay).band(prediction=0.0)
    assert band.saturated
    assert band.upper == max(outcomes[:95])


@pytest.mark.parametrize("method", ["adaptive", "aci", "agaci", "dtaci", "pid"])
def test_trackers_recover_from_a_lasting_shift_without_a_refit(method):
    log, _, dates = simulate(500, 20, correlation=0.1, volatility=shock(500, 250, 1.5))
    options = {"refit": "quarterly", "monitor": {"every_months": 120}, "start": dates[240]}
    bands = trueband.backtest(log, method=method, **options)
    assert coverage(bands[bands["time"] > dates[380]]) == pytest.approx(0.8, abs=0.035)


def test_adaptive_widens_on_prices_before_any_outcome_of_a_crash_has_matured():
    log, prices, dates = simulate(400, 20, volatility=shock(400, 350, 4))
    bands = trueband.backtest(log, prices).set_index("time")
    assert width(bands.loc[dates[354]]) > 1.4 * width(bands.loc[dates[349]])


def test_adaptive_follows_a_model_that_gets_worse_while_the_market_does_not():
    log, prices, dates = simulate(900, 20, correlation=0.1)
    noise = np.random.default_rng(1).normal(0, 0.04, len(log))
    log["prediction"] += noise * (log["time"] > dates[700])
    bands = trueband.backtest(log, prices, start=dates[690], **ANY_UNIT)
    assert coverage(bands[bands["time"] > dates[760]]) > 0.76


def test_adaptive_leans_toward_errors_that_persist():
    random = np.random.default_rng(0)
    drift = pd.Series(random.standard_normal(900)).ewm(halflife=30).mean() * 20
    log = series(drift + random.standard_normal(900))
    leaning, upright = (
        trueband.backtest(log, horizon=1, tails=tails)[400:] for tails in (None, "symmetric")
    )
    assert coverage(leaning) == pytest.approx(0.8, abs=0.03)
    assert width(leaning) < 0.8 * width(upright)

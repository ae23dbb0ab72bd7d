"""When the policy refits and alerts, and that every way through the dates agrees."""

import numpy as np
import pandas as pd
import pytest

import trueband
from tests.conformal.streams import advance, coverage, model, served, started, stream
from tests.panels import shock, simulate
from trueband.replay import Trigger
from trueband.replay.backtest import run_backtest

HELD_FIXED = {"method": "split", "refit": "quarterly", "monitor": {"every_months": 120}}


def events(log, prices, start, kind, **options):
    (result,) = run_backtest(*model(log, prices, **options), start.to_numpy()).values()
    return [event for event in result.events if event.kind == kind]


def test_quarterly_refits_fall_on_each_calendar_quarters_first_date():
    log, prices, dates = simulate(340)
    refits = events(log, prices, dates[100], "refit", method="split", refit="quarterly")
    assert [(str(event.as_of)[:10], event.cause) for event in refits] == [
        ("2018-05-21", "first"),
        ("2018-07-02", "quarter"),
        ("2018-10-01", "quarter"),
        ("2019-01-01", "quarter"),
        ("2019-04-01", "quarter"),
    ]


def test_a_spike_refits_before_its_outcomes_mature_and_then_keeps_the_cooldown():
    log, prices, dates = simulate(620, 24, volatility=shock(620, 550, 5), horizon=10)
    options = {"method": "split", "horizon": 10}
    refits = events(log, prices, dates[545], "refit", **options)
    drift = [event for event in refits if event.cause in ("coverage", "volatility")]
    at = dates.searchsorted([event.as_of for event in drift])
    assert drift[0].cause == "volatility"
    assert 550 <= at[0] < 556
    assert np.diff(at).min() == 15


@pytest.mark.parametrize("method", ["split", "cqr", "weighted", "regime"])
def test_a_drift_refit_cures_the_drift(method):
    log, prices, dates = simulate(680, 24, correlation=0.1, volatility=shock(680, 550, 2), band=1)
    drift, quarterly = (
        trueband.backtest(log, prices, method=method, refit=refit, start=dates[540])
        for refit in ("drift", "quarterly")
    )
    after = log["time"] > dates[590]
    assert coverage(drift[after]) == pytest.approx(0.8, abs=0.035)
    assert coverage(quarterly[after]) < coverage(drift[after])


def test_every_symbol_twice_gives_the_same_aci_steps_and_refits():
    # Whole-numbered outcomes tie, so twice the rows still rank to the same bands.
    log = simulate(400, 10, volatility=shock(400, 330, 3)).log
    log = log.assign(prediction=0.0, outcome=(log["outcome"] * 50).round())
    twice = pd.concat([log, log.assign(symbol=log["symbol"] + " again")])
    single, double = (advance(started(*stream(it, method="aci"), 300), 399) for it in (log, twice))
    np.testing.assert_array_equal(
        double.scores["band_upper"][::20], single.scores["band_upper"][::10]
    )
    assert double.fit.levels == single.fit.levels
    assert double.events == single.events


@pytest.mark.parametrize("method", ["adaptive", "split", "agaci"])
def test_daily_steps_and_one_catch_up_agree(method):
    log, prices, _ = simulate(300, volatility=shock(300, 240, 3))
    daily, at_once = (started(*stream(log, prices, method=method), 200) for _ in range(2))
    for time in daily.history.streams["5"].dates[201:300]:
        daily.advance(time)
    daily, at_once = advance(daily, 299), advance(at_once, 299)
    pd.testing.assert_frame_equal(daily.scores, at_once.scores, check_exact=True)
    assert (daily.events, daily.fit) == (at_once.events, at_once.fit)


def test_a_forced_refit_is_recorded_with_its_cause():
    history, policy = stream(simulate(200).log, method="split")
    replay = started(history, policy, 150, forced=[(history.dates[151], Trigger(cause="manual"))])
    refit = advance(replay, 151).refit
    assert (refit.cause, refit.dates) == ("manual", 147)


def test_a_window_without_usable_rows_is_a_refusal_not_the_end():
    log, prices, dates = simulate(300, 4, band=1)
    log.loc[log["time"] > dates[100], "prediction"] = np.nan
    refusal = events(log, prices, dates[90], "refusal", method="split", window=60)[0]
    assert "usable rows" in refusal.detail


def test_a_drift_refit_in_calm_times_keeps_the_wild_regimes_offset():
    wild = np.arange(400) < 100
    log = simulate(400, horizon=1, volatility=np.where(wild, 5, 1) * shock(400, 330, 0.5)).log
    log["regime"] = np.where(wild, "wild", "calm").repeat(8)
    replay = started(*stream(log, method="regime", horizon=1), 320)
    assert advance(replay, 399).refit.dates == 30
    band = served(replay).band("S00", 0.0, regime="wild")
    assert (band.upper, band.fallback) == (pytest.approx(1.2816 * 0.05, rel=0.2), False)

"""The replay as a pipeline drives it: starts, forced refits, manual bands and saved state."""

import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import pytest

from examples.moving_scale import MovingScale
from tests.conformal.streams import advance, model, started, stream
from tests.panels import shock, simulate
from trueband.replay import Replay, StaleStateError, Trigger, dates_needed
from trueband.replay.backtest import FIRST
from trueband.settings.policy import Policy

LOG, PRICES, DATES = simulate(160, 6, band=1)
ASKED = Trigger(cause="manual")
QUIET = {"refit": "quarterly", "monitor": {"every_months": 120}}


def run(log, until, start=80, saved=None, forced=(), **options):
    """A run that sees the log as it was known at `until`."""
    history, policy = model(log, as_of=until, **options)
    starts = dict.fromkeys(history.horizons, (DATES[start], FIRST))
    replay = Replay(history, policy, starts=starts, forced=forced, saved=saved)
    replay.advance(until)
    return replay


def assert_runs_agree(log, times, **options):
    """Runs at these times, each from the last one's saved state, against one run at the end."""
    saved, parts = None, []
    for time in times:
        replay = run(log, time, saved=saved, **options)
        saved = replay.save()
        parts.append(replay.streams())
    for horizon, whole in run(log, times[-1], **options).streams().items():
        own = [part[horizon] for part in parts if horizon in part]
        assert sum((it.events for it in own), ()) == whole.events
        assert (own[-1].fit, own[-1].drift) == (whole.fit, whole.drift)
        scores = pd.concat([it.scores.astype({"symbol": str, "regime": object}) for it in own])
        expected = whole.scores.astype({"symbol": str, "regime": object})
        pd.testing.assert_frame_equal(scores.reset_index(drop=True), expected)


def test_a_horizon_waits_for_the_gate_and_then_starts_warm():
    log = pd.concat([LOG.assign(horizon=1), LOG.assign(horizon=20)])
    early = run(log, DATES[70], start=60, method="aci")
    assert (list(early.streams()), list(early.waiting)) == (["1"], ["20"])
    assert_runs_agree(log, DATES[[70, 100, 120, 150]], start=60, method="aci")


def test_forecasts_that_come_in_later_on_the_saved_date_get_its_bands():
    log = LOG.assign(time=LOG["time"] + pd.Timedelta("16h"))
    log["symbol"] = log["symbol"].mask((log["symbol"] == "S00") & (log["time"] > DATES[100]), "A")
    times = [DATES[100] + pd.Timedelta("6h"), DATES[120]]
    assert_runs_agree(log, times, method="dtaci", per="symbol")


def test_a_regime_that_is_new_since_the_saved_state_starts_afresh():
    log = LOG.assign(regime=np.where(LOG["time"] > DATES[100], "angry", "calm"))
    assert_runs_agree(log, DATES[[90, 110, 159]], method="pid", per="regime", top_share=0.2)


def test_a_pending_set_is_judged_by_its_true_classes_threshold():
    random = np.random.default_rng(0)
    chance = random.beta(1, 3, len(LOG))
    label = np.where(random.random(len(LOG)) < chance, "a", "b")
    log = LOG[["symbol", "time"]].assign(p_a=chance, p_b=1 - chance, label=label)
    assert_runs_agree(log, DATES[[90, 92, 120]], per="class")


def test_a_refit_is_forced_on_the_saved_date_once():
    forced = [(DATES[90], ASKED), (DATES[100] + pd.Timedelta("9h"), ASKED)]
    until, saved, refits = forced[-1][0], run(LOG, DATES[100], **QUIET).save(), []
    for _ in range(2):
        replay = run(LOG, until, saved=saved, forced=forced, **QUIET)
        saved = replay.save()
        refits.append([event.time for event in replay.streams()["5"].events])
    assert refits == [[DATES[100]], []]
    assert_runs_agree(LOG, [DATES[100], until, DATES[110]], forced=forced)


def test_drift_on_the_last_date_is_handed_over_before_any_fit():
    log, prices, _ = simulate(160, 6, volatility=shock(160, 120, 10))
    history, policy = stream(log, prices, method="split", monitor={"tolerance": 0.9})
    whole = advance(started(history, policy, 100), 130)
    drift = next(event for event in whole.events if event.cause == "volatility")
    replay = started(history, policy, 100)
    assert replay.advance(drift.as_of - np.timedelta64(1, "D"), stop_at_drift=True) is None
    assert replay.advance(drift.as_of, stop_at_drift=True).cause == "volatility"
    assert drift not in replay.streams()["5"].events
    assert replay.advance(history.dates[130], stop_at_drift=True) is None
    assert replay.streams()["5"].events == whole.events


@pytest.mark.parametrize(
    ("log", "options", "part"),
    [
        (LOG, {"coverage": 0.9}, "recipe"),
        (LOG.assign(regime="calm"), {}, "design"),
        (LOG, {"floor": -1}, "features and bounds"),
        (LOG.assign(horizon=1), {}, "horizons"),
    ],
)
def test_a_state_that_does_not_match_is_stale(log, options, part):
    with pytest.raises(StaleStateError, match=part):
        run(log, DATES[100], saved=run(LOG, DATES[90]).save(), **options)


def test_a_state_of_another_version_or_a_damaged_one_is_stale(monkeypatch):
    saved = run(LOG, DATES[90], method=MovingScale()).save()
    monkeypatch.setattr(MovingScale, "version", 2)
    for state in (saved, saved[:-9], b"\x80"):
        with pytest.raises(StaleStateError):
            run(LOG, DATES[100], saved=state, method=MovingScale())


def test_the_state_holds_pending_rows_not_the_history():
    early, late = (len(run(LOG, DATES[date], method="split").save()) for date in (145, 159))
    assert late == pytest.approx(early, abs=100)


def test_a_history_and_its_progress_can_be_sent_to_a_worker():
    replay = run(LOG, DATES[100])
    history, progress = pickle.loads(pickle.dumps((replay.history, replay.streams())))
    assert (history.horizons, progress["5"].fit) == (("5",), replay.streams()["5"].fit)


def test_a_replay_that_waited_for_the_gate_frees_its_arrays_at_once():
    history, policy = stream(LOG)
    gc.disable()
    try:
        replay = started(history, policy, 0)
        advance(replay, 100)
        arrays = weakref.ref(replay.calibrator.streams["5"])
        del replay
        assert arrays() is None
    finally:
        gc.enable()


def test_nowcasts_need_as_much_history_as_the_shortest_horizon():
    needed = [dates_needed(Policy(), horizon) for horizon in ("-1", "0", "1", "1d", "2w")]
    assert np.diff(needed).tolist() == [0, 0, 0, 26]

"""What must hold for every method, with and without groups and scales."""

import copy
import functools

import numpy as np
import pandas as pd
import pytest

import trueband
from tests.conformal.streams import BOUNDS, assert_valid, coverage, served, started, stream
from tests.panels import shock, simulate
from trueband.conformal.fitting import Fitter
from trueband.conformal.online import begin_walk
from trueband.conformal.volatility import MEMORY
from trueband.conformal.walk import WARM_UP
from trueband.policy.replay import Replay
from trueband.settings.recipe import METHODS

TRACKERS = ("aci", "agaci", "dtaci", "pid")
VARIANTS = {"regime": {"per": "regime"}, "symbol": {"per": "symbol"}, "scaled": {"scaled": True}}
RECIPES = {
    **{method: {"method": method} for method in METHODS},
    **{
        f"{method} {name}": {"method": method, **options}
        for method in TRACKERS
        for name, options in VARIANTS.items()
    },
    "split symbol": {"method": "split", "per": "symbol"},
    "split tails": {"method": "split", "tails": "separate"},
    "cqr scaled tails": {"method": "cqr", "scaled": True, "tails": "separate"},
    "aci band": {"method": "aci", "anchor": "band", "tails": "separate"},
    "pid forecast": {"method": "pid", "forecast_scores": True},
    "adaptive symmetric": {"method": "adaptive", "tails": "symmetric"},
    "adaptive unpriced": {"method": "adaptive", "prices": False},
    "normalized unpriced": {"method": "normalized", "prices": False},
}
CUT = 150

pytestmark = pytest.mark.parametrize("name", RECIPES)


@functools.cache
def ragged():
    """A crash, a late listing, a delisting and holes."""
    sizes = np.geomspace(0.5, 2, 6)
    log, prices, dates = simulate(200, 6, volatility=shock(200, 130, 3, 25), sizes=sizes, band=1)
    gone = (log["symbol"] == "S00") & (log["time"] < dates[110])
    gone |= (log["symbol"] == "S01") & (log["time"] > dates[120])
    gone |= np.random.default_rng(1).random(len(log)) < 0.02
    return log[~gone], prices[~gone], dates


def arguments(name, prices):
    options = {"coverage": (0.8, 0.9), **RECIPES[name]}
    return prices if options.pop("prices", True) else None, options


def backtest(name, log, prices, **more):
    prices, options = arguments(name, prices)
    return trueband.backtest(log, prices, **options | more)


@functools.cache
def reference(name):
    return backtest(name, *ragged()[:2])


def test_bands_are_finite_uncrossed_and_nested(name):
    bands = reference(name)
    assert_valid(bands)
    assert not (bands["band_lower_90"] > bands["band_lower"] + 1e-15).any()
    assert not (bands["band_upper_90"] < bands["band_upper"] - 1e-15).any()


def test_later_outcomes_and_prices_change_nothing(name):
    log, prices, dates = ragged()
    random = np.random.default_rng(2)
    known = log.groupby("symbol")["time"].shift(-5).fillna(log["time"])
    outcome = log["outcome"].mask(known > dates[CUT], random.normal(0, 1, len(log)))
    jolt = np.where(prices["date"] > dates[CUT], random.uniform(0.5, 2, len(prices)), 1)
    bands = backtest(name, log.assign(outcome=outcome), prices.assign(close=prices["close"] * jolt))
    past = log["time"] <= dates[CUT]
    pd.testing.assert_frame_equal(bands[past][BOUNDS], reference(name)[past][BOUNDS], rtol=1e-12)
    assert not np.allclose(bands[~past][BOUNDS], reference(name)[~past][BOUNDS])


def test_unit_and_order_do_not_matter(name):
    log, prices, _ = ragged()
    values = {column: 100 * log[column] for column in ("prediction", "lower", "upper", "outcome")}
    shuffled = log.assign(**values).sample(frac=1, random_state=0)
    prices = prices.assign(close=7 * prices["close"]).sample(frac=1, random_state=1)
    bands = backtest(name, shuffled, prices).sort_index()
    np.testing.assert_allclose(bands[BOUNDS], 100 * reference(name)[BOUNDS], rtol=1e-7)


def test_coverage_is_nominal_on_exchangeable_data(name):
    log, prices, _ = simulate(300, 40, horizon=1, correlation=0, band=1, seed=3)
    assert coverage(backtest(name, log, prices, horizon=1)) == pytest.approx(0.8, abs=0.012)


def test_the_artifact_serves_the_backtests_bands(name):
    log, prices, dates = ragged()
    prices, options = arguments(name, prices)
    history, policy = stream(log, prices, **options)
    bands = reference(name)
    replay = started(history, policy, history.step_at(bands.dropna()["time"].min().to_numpy()))
    for date in dates[[100, 112, 140, 199]]:
        replay.advance(history.step_at(date.to_numpy()))
        calibration = served(replay)
        for row in bands[bands["time"] == date].itertuples():
            given = row.symbol, row.prediction, row.lower, row.upper
            assert calibration.band(*given)[:2] == pytest.approx((row.band_lower, row.band_upper))
            wide = calibration.band(*given, coverage=0.9)
            assert wide[:2] == pytest.approx((row.band_lower_90, row.band_upper_90))


def test_a_walk_resumed_on_a_cut_history_goes_on_as_the_full_one(name):
    log, prices, dates = simulate(900, 3, volatility=shock(900, 850, 3, 20), band=1, seed=4)
    prices, options = arguments(name, prices)
    history, policy = stream(log, prices, window=80, **options)
    full = started(history, policy, 830)
    full.advance(840)
    fit, states, progress = copy.deepcopy((full.walk.fit, full.walk.states, full.progress))
    full.advance(899)

    dropped = 840 - policy.window - WARM_UP - MEMORY
    kept = log["time"] >= dates[dropped]
    short, _ = stream(log[kept], prices if prices is None else prices[kept], window=80, **options)
    walk = begin_walk(Fitter(short, policy.recipe), fit)
    walk.resume(states)
    for step in range(830, 841):
        walk.apply(full.tables[step], step - dropped)
    Replay(walk, policy, progress, 840 - dropped).advance(899 - dropped)
    assert progress.refit["as_of"] == full.progress.refit["as_of"] > str(dates[840])
    np.testing.assert_allclose(walk.upper[:, -177:], full.walk.upper[:, -177:], rtol=1e-9)
    np.testing.assert_allclose(walk.lower[:, -177:], full.walk.lower[:, -177:], rtol=1e-9)

"""What must hold for every method, with and without groups and scales."""

import functools

import numpy as np
import pandas as pd
import pytest

import trueband
from examples.moving_scale import MovingScale
from tests.conformal.streams import (
    ANY_UNIT,
    BOUNDS,
    assert_valid,
    coverage,
    model,
    served,
    started,
    stream,
)
from tests.long import mostly_long
from tests.panels import shock, simulate
from trueband.replay import Replay, dates_needed
from trueband.replay.backtest import FIRST
from trueband.replay.engine import WARM_UP
from trueband.settings.policy import Policy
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
    "example": {"method": MovingScale(rate=0.03)},
    "pid forecast": {"method": "pid", "forecast_scores": True},
    "adaptive symmetric": {"method": "adaptive", "tails": "symmetric"},
    "adaptive unpriced": {"method": "adaptive", "prices": False},
    "normalized unpriced": {"method": "normalized", "prices": False},
}
CUT = 150
LEVELS = (0.01, 0.1, 0.3, 0.5, 0.9, 0.975)
QUANTILES = [f"quantile_{level}" for level in LEVELS]
SERVED = BOUNDS + QUANTILES

QUICK = "adaptive", "split", "regime", "cqr scaled tails", "agaci", "pid symbol", "example"
pytestmark = pytest.mark.parametrize("name", mostly_long(RECIPES, *QUICK))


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
    return trueband.backtest(log, prices, quantiles=LEVELS, **options | more)


@functools.cache
def reference(name):
    return backtest(name, *ragged()[:2])


def test_bands_are_finite_uncrossed_and_nested(name):
    bands = reference(name)
    assert_valid(bands)
    assert not (bands["band_lower_90"] > bands["band_lower"] + 1e-15).any()
    quantiles = bands[QUANTILES][bands["band_lower"].notna()]
    assert np.isfinite(quantiles).all(axis=None)
    assert (np.diff(quantiles) >= 0).all()
    assert not (bands["band_upper_90"] < bands["band_upper"] - 1e-15).any()


def test_later_outcomes_and_prices_change_nothing(name):
    log, prices, dates = ragged()
    random = np.random.default_rng(2)
    known = log.groupby("symbol")["time"].shift(-5).fillna(log["time"])
    outcome = log["outcome"].mask(known > dates[CUT], random.normal(0, 1, len(log)))
    jolt = np.where(prices["date"] > dates[CUT], random.uniform(0.5, 2, len(prices)), 1)
    changed = log.assign(outcome=outcome), prices.assign(close=prices["close"] * jolt)
    bands = backtest(name, *changed, **ANY_UNIT)
    past = log["time"] <= dates[CUT]
    pd.testing.assert_frame_equal(bands[past][SERVED], reference(name)[past][SERVED], rtol=1e-12)
    assert not np.allclose(bands[~past][BOUNDS], reference(name)[~past][BOUNDS])


def test_unit_and_order_do_not_matter(name):
    log, prices, _ = ragged()
    values = {column: 100 * log[column] for column in ("prediction", "lower", "upper", "outcome")}
    shuffled = log.assign(**values).sample(frac=1, random_state=0)
    prices = prices.assign(close=7 * prices["close"]).sample(frac=1, random_state=1)
    bands = backtest(name, shuffled, prices).sort_index()
    np.testing.assert_allclose(bands[SERVED], 100 * reference(name)[SERVED], rtol=1e-7, atol=1e-9)


def test_coverage_is_nominal_on_exchangeable_data(name):
    log, prices, _ = simulate(300, 40, horizon=1, correlation=0, band=1, seed=3)
    rows = backtest(name, log, prices, horizon=1).dropna()
    assert coverage(rows) == pytest.approx(0.8, abs=0.012)
    for level, column in zip(LEVELS, QUANTILES, strict=True):
        margin = 0.004 + 0.05 * np.sqrt(level * (1 - level))  # about three standard errors
        assert (rows["outcome"] < rows[column]).mean() == pytest.approx(level, abs=margin)


def test_the_artifact_serves_the_backtests_bands(name):
    log, prices, dates = ragged()
    prices, options = arguments(name, prices)
    history, policy = stream(log, prices, **options)
    bands = reference(name)
    replay = started(history, policy, history.date_at(bands.dropna()["time"].min().to_numpy()))
    for date in dates[[100, 112, 140, 199]]:
        replay.advance(date)
        calibration = served(replay)
        for row in bands[bands["time"] == date].to_dict("records"):
            given = {it: row[it] for it in ("symbol", "prediction", "lower", "upper", "time")}
            forecast = calibration.distribution(**given)
            found = [
                *calibration.band(**given, coverage=0.9)[:2],
                *calibration.band(**given)[:2],
                *map(forecast.quantile, LEVELS),
            ]
            expected = [row[it] for it in ("band_lower_90", "band_upper_90", *SERVED)]
            assert found == pytest.approx(expected, rel=1e-9)


@functools.cache
def long_panel():
    """Two horizons with a crash. A symbol leaves long before it, and one is listed during it."""
    logs = []
    for horizon in (1, 5):
        volatility = shock(900, 865, 3, 20)
        log, prices, dates = simulate(
            900, 5, horizon=horizon, volatility=volatility, band=1, seed=4
        )
        logs.append(log.assign(horizon=horizon))
    gone = (log["symbol"] == "S00") & (log["time"] < dates[870])
    gone |= (log["symbol"] == "S01") & (log["time"] > dates[10])
    return pd.concat([log[~gone] for log in logs], ignore_index=True), prices[~gone], dates


@functools.cache
def known(priced, first, last):
    """The long panel's history from one date on, as it was known on another."""
    log, prices, dates = long_panel()
    log, prices = log[log["time"] >= dates[first]], prices[prices["date"] >= dates[first]]
    return model(log, prices if priced else None, as_of=dates[last])[0]


def test_going_on_from_saved_state_on_a_later_history_equals_one_replay(name):
    _, prices, dates = long_panel()
    prices, options = arguments(name, prices)
    policy, priced = Policy.from_options(window=80, **options), prices is not None
    starts = {"5": (dates[850], FIRST)}
    if name in ("adaptive", "regime", "aci symbol", "example"):
        starts["1"] = dates[845], FIRST
    whole = Replay(known(priced, 0, 899), policy, starts=starts)
    whole.advance(dates[899])
    earlier = Replay(known(priced, 0, 860), policy, starts=starts)
    earlier.advance(dates[860])
    history = known(priced, 860 - dates_needed(policy, "5") + WARM_UP, 899)
    later = Replay(history, policy, starts=starts, saved=earlier.save())
    later.advance(dates[899])

    assert ("S00" in earlier.history.symbols, "S01" in history.symbols) == (False, False)
    parts = earlier.streams(), later.streams()
    for horizon, expected in whole.streams().items():
        before, after = (part[horizon] for part in parts)
        assert before.events + after.events == expected.events
        assert numbers(after.fit) == pytest.approx(numbers(expected.fit), rel=1e-9)
        assert after.refit.as_of > str(dates[861])
        assert (after.fingerprint, after.drift) == (expected.fingerprint, expected.drift)
        pd.testing.assert_frame_equal(
            in_order(before.scores, after.scores), in_order(expected.scores), rtol=1e-9, atol=0
        )


def numbers(fit):
    """What a fit publishes of its quantiles."""
    return fit.conditional.shape if fit.conditional else fit.quantiles.pooled


def in_order(*scores):
    rows = pd.concat(scores).astype({"symbol": str, "regime": object})
    return rows.sort_values(["coverage", "time", "symbol"], ignore_index=True)

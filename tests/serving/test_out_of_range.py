"""Which forecasts are flagged, by limits found from seeded logs."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.serving.artifacts import candidate, stream
from trueband.api import Inputs
from trueband.conformal.expected_range import expected_range
from trueband.serving.calibration import Calibration
from trueband.settings.policy import Policy

DATES = 300


def flagger(outcomes, predictions):
    """Fit the range of dates-by-symbols arrays. The symbols are named "0", "1" and so on."""
    names = [str(code) for code in range(outcomes.shape[1])]
    keys = pd.MultiIndex.from_product([pd.date_range("2023-01-01", periods=DATES), names])
    log = keys.to_frame(index=False, name=["time", "symbol"]).assign(
        outcome=outcomes.ravel(), prediction=np.broadcast_to(predictions, outcomes.shape).ravel()
    )
    inputs = Inputs.read(log, None, Policy.from_options(horizon=1))
    ((history, _),) = inputs.streams.values()
    found = expected_range(history, np.arange(len(log)))
    artifact = candidate(stream(symbols={name: {"scale": 1.0, "spread": 0.0} for name in names}))
    (only,) = artifact.streams
    only = replace(only, fit=replace(only.fit, expected_range=found))
    band = Calibration(replace(artifact, streams=(only,))).band
    return lambda *row, **more: band(*row, **more).out_of_range


@pytest.mark.parametrize("predicted", [0.0, 1e-9, 0.002])
def test_returns_take_a_crash_but_no_price_percent_figure_or_wild_bound(predicted):
    returns = np.random.default_rng(0).normal(size=(DATES, 4)) * [0.002, 0.01, 0.015, 0.02]
    flagged = flagger(returns, predicted)
    for symbol in ("0", "3", "new"):
        assert all(flagged(symbol, value) for value in (187.0, 23.9, 1.2, -0.6))
        assert flagged(symbol, 0.0, lower=-999.0, upper=0.02)
        assert not flagged(symbol, -0.1, lower=-0.2, upper=0.2)


def test_a_volatile_stock_still_takes_no_return_of_over_100_percent():
    flagged = flagger(np.random.default_rng(0).normal(0, 0.15, (DATES, 1)), 0.0)
    assert [flagged("0", value) for value in (0.9, 1.5)] == [False, True]


def test_one_wild_row_in_the_log_does_not_excuse_the_next():
    predictions = np.zeros((DATES, 1))
    predictions[-5] = 187
    assert flagger(np.random.default_rng(0).normal(0, 0.02, (DATES, 1)), predictions)("0", 187.0)


def test_growth_and_a_promotion_pass_and_an_overflowed_integer_does_not():
    level = np.linspace(100, 5000, DATES)[:, None]
    flagged = flagger(level * np.random.default_rng(0).uniform(0.9, 1.1, (DATES, 1)), level)
    assert not any(flagged("0", value) for value in (0.0, 50 * 5000.0))
    assert flagged("0", 5000.0, lower=4000.0, upper=2147483647.0)


def test_a_wave_passes_after_a_quiet_spell():
    cases = np.random.default_rng(0).poisson([0.0, 0.2, 0.5], (DATES, 3)).astype(float)
    flagged = flagger(cases, 0.0)
    assert not any(flagged(symbol, 800.0) for symbol in ("0", "1", "2", "new"))


def test_in_a_panel_of_mixed_sizes_each_symbol_has_its_own_limit_and_a_new_one_has_none():
    sizes = np.array([3.0, 10, 30, 100, 50_000])
    flagged = flagger(np.random.default_rng(0).poisson(sizes, (DATES, 5)).astype(float), sizes)
    assert [flagged(symbol, 1e6) for symbol in ("0", "4", "new")] == [True, False, False]

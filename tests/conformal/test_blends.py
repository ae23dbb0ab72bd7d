"""The share of raw quantiles, and the trackers' common step, beside their formulas."""

import numpy as np
import pytest
from scipy.special import softmax

from trueband.artifact.grid import LEVELS
from trueband.conformal.methods.adaptive import blends, trackers
from trueband.conformal.methods.adaptive.blends import BLENDS, raw_shares, step_regrets
from trueband.conformal.methods.adaptive.trackers import GRID, Feedback, Trackers, Watch


@pytest.mark.parametrize("spread", [0.1, 3, 30])
def test_the_share_is_the_mean_blend_under_exponential_weights(spread):
    random, symbol = np.random.default_rng(0), np.array([2, 0, 2, 3])
    regret, own = (spread * random.normal(size=it) for it in ((5, GRID), (4, 5)))
    logs = (
        blends.PRIOR * BLENDS[:, None] - blends.PANEL * regret - blends.OWN * own[symbol, :, None]
    )
    np.testing.assert_allclose(
        raw_shares(regret, own, symbol)[symbol], BLENDS @ softmax(logs, axis=1), atol=1e-12
    )


def test_a_share_is_finite_where_the_panel_and_the_symbol_are_each_sure_of_the_opposite():
    regret, own = np.outer(1e4 * BLENDS, np.ones(GRID)), -1e5 * BLENDS[None]
    np.testing.assert_allclose(raw_shares(regret, own, np.array([0])), 1)


def test_regrets_favour_the_better_quantiles_and_held_out_symbols_teach_only_themselves():
    right, wrong = np.array(LEVELS) - 0.5, np.array(LEVELS) + 2
    regret, own, ones = np.zeros((5, GRID)), np.zeros((3, 5)), np.ones(3)
    fitted = np.column_stack([wrong, right, right])
    raw = np.column_stack([right, wrong, np.nan * right])
    shared = np.array([True, False, True])
    step_regrets(regret, own, np.arange(3), shared, 0 * ones, fitted, raw, ones, -np.inf * ones)
    assert (np.diff(regret, axis=0) < 0).all()
    assert (own[0].argmin(), own[1].argmin()) == (4, 0)
    assert not own[2].any()


@pytest.mark.parametrize("priced", [False, True])
def test_a_symbol_leaves_most_of_a_miss_that_all_share_to_the_panel(priced):
    def own_step(symbols, horizons):
        symbol, horizon = np.divmod(np.arange(symbols * horizons), horizons)
        every, terms = np.ones(len(symbol), bool), Trackers.new(symbols, horizons)
        gradient = np.tile(LEVELS, (len(symbol), 1))  # each outcome lay above all its quantiles
        feedback = Feedback(symbol, horizon, every, 1.0 * every, gradient, every)
        trackers.step(terms, feedback, Watch.of(0.8, None), priced)
        return terms.own[0]

    np.testing.assert_allclose(own_step(1, 14), own_step(1, 1))
    np.testing.assert_allclose(own_step(100, 1), (1 - 0.75 * 0.99) * own_step(1, 1))

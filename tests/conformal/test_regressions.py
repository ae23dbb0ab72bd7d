"""The default method's estimators and its array operations, beside independent answers."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from trueband.artifact.grid import LEVELS, interpolate
from trueband.conformal.array_ops import ARRAYS
from trueband.conformal.methods.adaptive.open_forecasts import chance_of_miss
from trueband.conformal.methods.adaptive.regressions import ODDS_RIDGE, fit_odds, fit_shift


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("count", [30, 400, 12_000])
@pytest.mark.parametrize("constant", [-6, 0, 6])
@pytest.mark.parametrize("flagged", [0.0, 0.003, 0.2])
def test_odds_are_as_likely_as_scikit_learns(seed, count, constant, flagged):
    random = np.random.default_rng(seed)
    flag = random.random(count) < flagged  # such rows are all of the rarer kind
    terms = np.vstack([np.ones(count), random.standard_t(4, (8, count)).clip(-4, 4), flag])
    zero = random.random(count) < expit(constant + terms[1] - 2 * terms[2])
    zero[flag], zero[:2] = constant <= 0, (True, False)
    weight = np.exp2(-2 * random.random(count))

    def loss(coefficients):
        odds = coefficients @ terms
        penalty = ODDS_RIDGE * coefficients[1:] @ coefficients[1:] / 2
        return weight @ (np.logaddexp(0, odds) - zero * odds) + penalty

    peer = LogisticRegression(C=1 / ODDS_RIDGE, solver="newton-cholesky")
    peer.fit(terms[1:].T, zero, sample_weight=weight)
    least = loss(np.append(peer.intercept_, peer.coef_))
    assert (loss(fit_odds(terms, zero, weight)) - least) / weight.sum() < 0.001


def shifted(score, term):
    """The slope that a shift on five folds gives this term."""
    count = len(score)
    terms, folds = np.array([np.ones(count), term]), np.linspace(0, count, 6).astype(int)
    return fit_shift(terms, score, np.ones(count), folds, np.zeros(count)).coefficients[1]


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("bias", [0.0, 0.3])
def test_a_term_that_foretells_nothing_gives_no_shift(seed, bias):
    score, term = np.random.default_rng(seed).normal(size=(2, 2000))
    assert shifted(bias + score, term) == 0


@pytest.mark.parametrize("seed", range(10))
def test_a_term_that_foretells_the_score_gives_a_shift(seed):
    score, term = np.random.default_rng(seed).normal(size=(2, 2000))
    assert 0.2 < shifted(score + 0.5 * term, term) < 0.55  # one step from zero goes part of the way


def test_arrays_read_a_grid_as_one_row_does():
    random = np.random.default_rng(0)
    grid = np.sort(random.normal(size=(len(LEVELS), 40)), axis=0)
    levels = random.uniform(LEVELS[0], LEVELS[-1], grid.shape)
    levels[:, 0] = LEVELS
    expected = [list(map(interpolate, grid.T, own)) for own in levels]
    np.testing.assert_allclose(ARRAYS.read(grid, levels), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("so_far", "left", "chance"),
    [(0.0, 1.0, 0.2), (0.0, 0.25, 2 / 82), (1.0, 1e-12, 0.5), (1e6, 0.5, 1.0)],
)
def test_an_open_bands_chance_of_a_miss(so_far, left, chance):
    scale = 1 / np.log(9)  # at which -1 to 1 is an 80% band
    assert chance_of_miss(so_far, -1.0, 1.0, left, scale) == pytest.approx(chance)

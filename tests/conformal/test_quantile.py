import math
from fractions import Fraction

import numpy as np
import pytest
from crepes import ConformalRegressor

from trueband import InputError, conformal_quantile, group_quantiles
from trueband.conformal.arrays import quantile
from trueband.conformal.quantile import unbiased


@pytest.mark.parametrize(
    ("n", "coverage", "offset"),
    [
        (19, 0.9, 18),
        (100, 0.9, 91),
        (99, 0.55, 55),
        (9, 0.9, 9),
        (8, 0.9, math.inf),
        (0, 0.9, math.inf),
        (2000, 0.975, 1951),
    ],
)
def test_the_rank_is_exact_and_equal_weights_change_nothing(n, coverage, offset):
    scores = np.random.default_rng(0).permutation(n) + 1
    assert conformal_quantile(scores, coverage) == offset
    assert conformal_quantile(scores, coverage, weights=np.ones(n)) == offset


def test_the_new_point_weighs_one_and_sits_at_infinity():
    assert conformal_quantile([1, 2, 3], 0.5, weights=[1, 1, 2]) == 3
    assert conformal_quantile([1, 2, 3], 0.9, weights=[1, 1, 2]) == math.inf


def test_missing_scores_are_left_out_and_the_input_is_untouched():
    scores = np.array([np.nan] * 5 + list(range(20, 0, -1)))
    assert conformal_quantile(scores, 0.9) == conformal_quantile(scores, 0.9, np.ones(25)) == 19
    assert scores[5] == 20


@pytest.mark.parametrize("n", [50_000, 200_003])
@pytest.mark.parametrize("coverage", [0.001, 0.5, 0.9, 0.99997])
@pytest.mark.parametrize("kind", ["random", "sorted", "tied", "periodic", "missing"])
def test_large_inputs_have_the_rank_of_a_full_sort(n, coverage, kind):
    scores = np.random.default_rng(0).standard_normal(n)
    scores = {
        "random": scores,
        "sorted": np.sort(scores),
        "tied": scores.round(),
        "periodic": scores + 100 * (np.arange(n) % 2),
        "missing": np.where(np.arange(n) % 7 == 0, np.nan, scores),
    }[kind]
    ascending = np.append(np.sort(scores[~np.isnan(scores)]), np.inf)
    rank = math.ceil(len(ascending) * Fraction(str(coverage)))
    assert conformal_quantile(scores, coverage) == ascending[rank - 1]


@pytest.mark.parametrize("coverage", [0.8, 0.9, 0.95])
def test_plain_scaled_and_grouped_offsets_equal_crepes(coverage):
    # crepes is one rank high when (n + 1)(1 - coverage) is whole, which these sizes avoid.
    random = np.random.default_rng(0)
    errors, sigmas = random.standard_normal(1002), random.uniform(1, 2, 1002)
    groups = random.permutation(np.arange(1002) % 2)

    def peer(fit, predict):
        fitted = ConformalRegressor().fit(errors, **fit)
        return fitted.predict_int(np.zeros(2), confidence=coverage, **predict)[:, 1].tolist()

    assert conformal_quantile(abs(errors), coverage) == peer({}, {})[0]
    scaled = peer({"sigmas": sigmas}, {"sigmas": np.ones(2)})
    assert conformal_quantile(abs(errors) / sigmas, coverage) == scaled[0]
    grouped = peer({"bins": groups}, {"bins": np.arange(2)})
    assert group_quantiles(abs(errors), groups, coverage).tolist() == grouped


def test_thin_and_empty_groups_are_infinite():
    scores, groups = [*range(1, 101), 1, 2, 3], [0] * 100 + [2] * 3
    assert group_quantiles(scores, groups, 0.9).tolist() == [91, math.inf, math.inf]


def test_a_sample_that_is_worth_few_rows_still_covers_its_level():
    uniform = np.random.default_rng(0).random((20_000, 20))
    level = float(unbiased(Fraction(4, 5), 20))
    assert np.quantile(uniform, level, axis=1, method="hazen").mean() == pytest.approx(0.8, 0.003)


@pytest.mark.parametrize(
    "arguments", [([1], 90), ([1], 0), ([[1]], 0.9), (["a"], 0.9), ([1], 0.9, [-1]), ([1], 0.9, [])]
)
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(InputError):
        conformal_quantile(*arguments)


@pytest.mark.parametrize("count", [1, 2, 51, 400])
def test_the_quick_quantile_is_numpys(count):
    values = np.random.default_rng(count).normal(size=count)
    for level in (0, 0.02, 0.5, 1):
        assert quantile(values, level) == pytest.approx(np.quantile(values, level))

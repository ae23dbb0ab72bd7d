import numpy as np
import pytest
from scipy.stats import chi2, chi2_contingency

from trueband.evaluation.coverage_tests import (
    basel_zone,
    christoffersen,
    kupiec,
    non_overlapping,
    symbol_tests,
)
from trueband.evaluation.metrics import Scored


def misses(count, of=250):
    return np.arange(of) < count


@pytest.mark.parametrize(("count", "ratio"), [(0, 5.0252), (5, 1.9568), (10, 12.9555)])
def test_kupiec_at_99_percent_over_250_days(count, ratio):
    assert kupiec(misses(count), 0.01) == pytest.approx(chi2.sf(ratio, 1), rel=1e-3)


def test_christoffersen_is_the_g_test_on_transitions():
    missed = np.array([0, 0, 1, 1, 1, 0, 0, 0, 0, 1, 1, 0, 0, 0, 0, 0, 1, 0, 0, 0], bool)
    expected = chi2_contingency([[10, 3], [3, 3]], correction=False, lambda_=0).pvalue
    assert christoffersen(missed) == pytest.approx(expected)
    assert christoffersen(misses(0)) == 1
    assert christoffersen(misses(50)) < 1e-9


@pytest.mark.parametrize(
    ("count", "zone"), [(4, "green"), (5, "yellow"), (9, "yellow"), (10, "red")]
)
def test_basels_own_table(count, zone):
    assert basel_zone(misses(count), 0.01) == zone


def test_each_chosen_forecast_is_issued_once_the_last_has_matured():
    issued = np.array([0, 1, 2, 5, 6, 12, 13, 17])
    assert issued[non_overlapping(issued, issued + 5)].tolist() == [0, 5, 12, 17]


def test_overlapping_outcomes_are_not_rejected_more_than_by_chance():
    walks = np.random.default_rng(0).standard_normal((1505, 200)).cumsum(axis=0)
    outcome = (walks[5:] - walks[:-5]).ravel() / np.sqrt(5)
    date, symbol = np.divmod(np.arange(len(outcome)), 200)
    half = np.full(len(outcome), 1.2816)
    found = symbol_tests(Scored(outcome, -half, half, symbol, date, 0.8, 5), date + 5)
    assert found["symbols"] == 200
    assert max(found["kupiec_rejected"], found["christoffersen_rejected"]) <= 18
    assert found["basel"]["green"] >= 180


def test_basel_zones_judge_each_tail_at_its_own_rate():
    outcome, date, half = np.zeros(250), np.arange(250), np.ones(250)
    outcome[:6] = -2  # fine for 2% in both tails, and too many for 1% in one
    found = symbol_tests(Scored(outcome, -half, half, 0 * date, date, 0.98, 1), date + 1)
    assert (found["basel"]["yellow"], found["basel_upper"]["green"]) == (1, 1)


def test_ties_are_not_held_against_a_band():
    assert kupiec(misses(5), 0.2) < 0.05 < kupiec(misses(5), 0.2, ties=100)

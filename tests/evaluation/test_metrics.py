from dataclasses import replace

import numpy as np
import pytest

from trueband.conformal.bootstrap import block_length
from trueband.evaluation.metrics import Scored, measure, quarter_coverage, score_difference


def scored(outcome, half=1.0, delay=1):
    """From a table of dates by symbols."""
    outcome = np.asarray(outcome, float)
    date, symbol = np.divmod(np.arange(outcome.size), outcome.shape[1])
    halves = np.full(outcome.size, half)
    return Scored(outcome.ravel(), -halves, halves, symbol, date, 0.8, delay)


def test_figures_by_hand_with_closed_bands():
    assert measure(scored([[1, -1], [3, -1.5]])) == {
        "rows": 4,
        "dates": 2,
        "coverage": 0.5,
        "coverage_interval": None,
        "below": 0.25,
        "above": 0.25,
        "tied": 0.5,
        "width": 2,
        "interval_score": pytest.approx(2 + 10 * 2.5 / 4),
    }


def test_the_interval_counts_dates_not_rows():
    one = np.random.default_rng(0).standard_normal((400, 1))
    alone, copied = (measure(scored(it, 1.2816)) for it in (one, np.tile(one, 30)))
    assert copied["coverage_interval"] == pytest.approx(alone["coverage_interval"])
    assert np.ptp(alone["coverage_interval"]) == pytest.approx(2 * 1.96 * 0.02, rel=0.2)


def test_blocks_are_never_shorter_than_the_horizon():
    assert block_length(np.random.default_rng(0).random(300), 20) == 20


def test_rolling_coverage_weighs_each_date_alike():
    rows = scored([[0, 0], [0, 9], [9, 9]]).where(np.array([1, 0, 1, 1, 1, 1], bool))
    assert quarter_coverage(rows, 2).tolist() == [0.75, 0.25]
    assert not len(quarter_coverage(rows, 4))


def test_a_band_that_is_too_wide_scores_significantly_worse():
    right = scored(np.random.default_rng(0).standard_normal((300, 5)), 1.2816)
    wide = replace(right, lower=2 * right.lower, upper=2 * right.upper)
    found = score_difference(wide, right)
    assert 0.3 < found["interval"][0] < found["difference"] < found["interval"][1]
    assert score_difference(right, right)["difference"] == 0

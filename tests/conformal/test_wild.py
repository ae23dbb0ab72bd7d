"""One wild value that no check caught must not move the bands."""

import numpy as np
import pytest

from tests.conformal.streams import stream
from tests.panels import simulate
from trueband.conformal.history import ModelHistory
from trueband.conformal.wild import LOOKBACK, ceiling, wild_moves
from trueband.replay.backtest import run_backtest

LOG, PRICES, DATES = simulate(260, 24, band=1)


def widths(history, policy):
    (result,) = run_backtest(ModelHistory({"5": history}), policy, history.dates[130]).values()
    return (result.upper - result.lower)[0, history.issued >= 130]


@pytest.mark.parametrize(
    ("method", "prices", "value"),
    [
        ("adaptive", PRICES, 999_999),
        ("adaptive", None, -999),
        ("normalized", None, 999_999),
        ("agaci", None, 2**31),
    ],
)
def test_a_wild_outcome_moves_no_band_by_more_than_any_miss_would(method, prices, value):
    history, policy = stream(LOG, prices, method=method, refit="quarterly")
    # Written into the arrays, so that no screening can keep it out.
    wild, _ = stream(LOG, prices, method=method)
    wild.outcome[24 * 120] = value
    ratio = widths(wild, policy) / widths(history, policy)
    own = history.symbol[history.issued >= 130] == history.symbol[24 * 120]
    np.testing.assert_allclose(ratio[~own], 1, atol=0.02)
    np.testing.assert_allclose(ratio[own], 1, atol=0.1)


def test_a_heavy_tail_and_a_mass_of_zeros_are_not_wild():
    body = np.linspace(1, 2, 1000)
    assert ceiling(np.append(body, [50, 9e9])) == 2
    assert ceiling(np.append(body, [50] * 6)) == 50
    assert ceiling(np.append(0 * body, 50)) == 50


def test_a_lasting_shift_loses_only_its_first_date():
    sizes = np.ones((200, 1))
    sizes[20], sizes[21 + LOOKBACK :] = 9000, 5000
    assert np.flatnonzero(wild_moves(sizes)).tolist() == [20, 21 + LOOKBACK]


def test_a_dormant_series_that_wakes_up_is_not_wild():
    assert not wild_moves(np.array([[0.2, 0], [0.1, 0], [150, 5000]])).any()


def test_keeping_a_row_out_leaves_the_sample_of_the_others():
    history, _ = stream(LOG)
    rows = np.arange(len(LOG))
    whole, without = (history.sample(it, 2000) for it in (rows, rows[1:]))
    assert len(whole) == pytest.approx(2000, rel=0.05)
    assert len(np.setxor1d(whole, without)) <= 3

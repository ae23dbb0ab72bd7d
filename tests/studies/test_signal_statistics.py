import numpy as np
import pandas as pd
import pytest
from arch.bootstrap import StepM

from tests.forecasters.panels import prices, series
from trueband.conformal.bootstrap import date_counts
from trueband.forecasters.panel import Panel
from trueband.studies.signal_evidence import best_set, recommend, step_down, weigh
from trueband.studies.signal_protocols import top_share
from trueband.studies.signal_trading import Book
from trueband.studies.signal_trial import Trial, choose

LONG = Book(Panel.of(prices(symbols=1, dates=2600)), horizon=5, first=0, cost=0)


def corrected(columns, block=10):
    draws = date_counts(len(columns), block) @ columns / len(columns)
    return step_down(columns.mean(axis=0), draws)


def test_a_trade_earns_from_the_next_close_for_its_horizon_and_pays_both_ways():
    panel = Panel.of(series([100, 200, 220, 198, 400]).rename(columns={"value": "price"}))
    book, trades = Book(panel, horizon=2, first=0, cost=0.01), np.array([0, -1.0, 0, 0, 0])
    np.testing.assert_allclose(book.profits(trades), [0, -0.005, -0.05, 0.045, 0])
    assert book.turnover(trades) == pytest.approx(365.25)


def test_no_position_spills_into_the_next_symbol():
    book = Book(Panel.of(prices(symbols=2, dates=10)), horizon=5, first=0, cost=0)
    assert not book.profits(np.eye(20)[9]).any()


def test_overlap_does_not_inflate_the_sharpe_ratio():
    data = prices(symbols=1, dates=2600)
    data["price"] *= np.exp(0.001 * data.index)
    book, trades = Book(Panel.of(data), horizon=5, first=0, cost=0), np.ones(2600)
    daily = data["price"].pct_change()
    held = daily.mean() / daily.std() * 261**0.5
    assert book.sharpe(book.profits(trades)) == pytest.approx(held, rel=0.01)
    assert book.overlapping_sharpe(trades) == pytest.approx(held * 5**0.5, rel=0.05)


def test_the_terms_vary_as_the_sharpe_ratio_does():
    samples = np.random.default_rng(0).exponential(size=(1000, 500)) - 0.5
    errors = [LONG.sharpe_terms(sample).std() / 500**0.5 for sample in samples]
    assert np.mean(errors) == pytest.approx(np.std([LONG.sharpe(it) for it in samples]), rel=0.07)


def test_the_step_down_finds_what_arch_finds():
    columns = np.random.default_rng(0).normal(size=(1000, 30))
    columns += np.array([0.3, 0.2, 0.13, 0.07, -0.3, *[0] * 25]) - columns.mean(axis=0)
    peer = StepM(np.zeros(1000), -columns, block_size=10, reps=500, bootstrap="circular", seed=0)
    peer.compute()
    assert np.flatnonzero(corrected(columns) <= 0.05).tolist() == peer.superior_models == [0, 1, 2]


def test_many_tries_at_noise_rarely_find_anything():
    rng = np.random.default_rng(0)
    found = [(corrected(rng.standard_t(4, (1000, 40))) <= 0.05).any() for _ in range(300)]
    assert 0.02 < np.mean(found) < 0.09


def test_losing_less_to_costs_is_no_finding():
    noise = np.random.default_rng(0).normal(size=2600)
    profits = pd.DataFrame({"raw": noise - 0.3, "split": noise - 0.1})
    row = weigh({"x": Trial(profits, pd.DataFrame({"tied": [0.0]}, ["split"]))}, LONG).iloc[0]
    assert row["lift_low"] > 0
    assert row["lift_p"] < 0.05
    assert not row["significant"]


def test_the_best_set_keeps_twins_and_drops_a_loser():
    noise = np.random.default_rng(0).normal(size=(3, 500))
    terms = pd.DataFrame({"a": noise[0], "twin": noise[0], "near": noise[1], "bad": noise[2] - 1})
    assert best_set(terms, 10) == {"a", "twin", "near"}


def test_a_method_is_chosen_on_earlier_dates_only():
    profits = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 2)))
    profits.columns = ["split", "adaptive"]
    profits["split"] += 1
    assert choose(profits, 10).tolist() == [1] * 136 + [0] * 264
    profits.loc[189:, "split"] = -50
    assert choose(profits, 10).tolist() == [1] * 136 + [0] * 126 + [1] * 138


@pytest.mark.parametrize(
    ("significant", "chosen_lift", "pays", "advice"),
    [
        (True, 0.1, False, "aci"),
        (True, -0.1, False, "no evidence"),
        (False, 0.1, True, "no filter"),
        (False, 0.1, False, "no evidence"),
    ],
)
def test_advice_needs_evidence(significant, chosen_lift, pays, advice):
    rows = {
        "method": ["split", "aci", "chosen"],
        "sharpe": [3, 1, 2],
        "lift": [2, 1, chosen_lift],
        "significant": [False, significant, significant],
        "raw_significant": pays,
    }
    assert recommend(pd.DataFrame(rows)) == advice


def test_ties_for_the_last_place_are_marked():
    selected, tied = top_share(np.array([5, 1, 2, 2, 2, 0, 0, 0, 0, 0.0]), 0.2)
    assert (selected[0], selected[2:5].sum(), selected.sum()) == (True, 1, 2)
    assert np.flatnonzero(tied).tolist() == [2, 3, 4]
    assert not top_share(np.arange(10.0), 0.2)[1].any()
    assert top_share(np.eye(10)[0], 0.2)[1].all()

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm, poisson

import trueband
from tests.panels import simulate
from trueband.errors import InputError
from trueband.evaluation.risk import exceptions, summary, tail_tests

QUANTILE, SHORTFALL = norm.ppf(0.025), -norm.pdf(norm.ppf(0.025)) / 0.025


def panel(outcomes, **columns):
    """A frame from outcomes that are dates by symbols."""
    days = pd.date_range("2000-01-01", periods=len(outcomes))
    rows = pd.MultiIndex.from_product([days, range(outcomes.shape[1])], names=["time", "symbol"])
    return rows.to_frame(index=False).assign(outcome=outcomes.ravel(), **columns)


def normal(outcomes, side=-1):
    level = 0.5 + 0.475 * side
    names = {f"quantile_{level:g}": -side * QUANTILE, f"shortfall_{level:g}": -side * SHORTFALL}
    return panel(outcomes, **names)


@pytest.fixture(scope="module")
def draws():
    return np.random.default_rng(1).normal(size=(1000, 60))


@pytest.mark.parametrize("side", [-1, 1])
def test_true_tails_are_rejected_only_by_chance(draws, side):
    results = tail_tests(normal(draws, side), horizon=1)
    tested = results[["kupiec_p", "too_many_p", "christoffersen_p", "shortfall_p"]]
    assert ((tested < 0.05).mean() < 0.12).all()
    assert results["shortfall_ratio"].mean() == pytest.approx(1, abs=0.1)


def test_a_deeper_tail_fails_the_shortfall_alone(draws):
    deep = np.where(draws < QUANTILE, QUANTILE + 3 * (draws - QUANTILE), draws)
    results = tail_tests(normal(deep), horizon=1)
    assert (results["shortfall_p"] < 0.05).mean() > 0.9 > 0.12 > (results["kupiec_p"] < 0.05).mean()


def test_clustered_exceptions_fail_christoffersen_unless_they_overlap(draws):
    frame = normal(np.repeat(draws[:400, :5], 5, axis=0))
    assert (tail_tests(frame, horizon=1)["christoffersen_p"] < 0.001).all()
    due = frame["time"] + pd.Timedelta("5D")
    for apart in (
        frame.assign(horizon=5),
        frame.assign(horizon="5d"),
        frame.assign(outcome_time=due),
    ):
        results = tail_tests(apart.sample(frac=1, random_state=0))
        assert (results["outcomes"] == 400).all() and (results["christoffersen_p"] > 0.01).all()


def test_ties_are_no_exceptions_and_fail_no_test():
    counts, values = np.random.default_rng(2).poisson(0.5, (1000, 40)), np.arange(30)
    top = poisson.ppf(0.95, 0.5)
    mean = top + poisson.pmf(values, 0.5) @ np.maximum(values - top, 0) / 0.05
    results = tail_tests(panel(counts, **{"quantile_0.95": top, "shortfall_0.95": mean}), 1)
    assert results["rate"].mean() < 0.02
    assert ((results[["kupiec_p", "shortfall_p"]] < 0.05).mean() < 0.1).all()


@pytest.mark.parametrize(("count", "zone"), [(4, "green"), (5, "yellow"), (10, "red")])
def test_the_basel_zones_and_the_list_of_exceptions(count, zone):
    frame = panel(np.where(np.arange(250) < count, -3.0, 0.0)[:, None], **{"quantile_0.01": -2.0})
    results = tail_tests(frame, horizon=1)
    assert results["basel"].tolist() == [zone] and results["kupiec_p"].isna().all()
    assert f"1 {zone}" in summary(results)[-1]
    assert exceptions(frame)["excess"].tolist() == [1.0] * count


def test_a_frame_must_say_what_overlaps_and_have_quantiles(draws):
    with pytest.raises(InputError, match="Give `horizon`"):
        tail_tests(normal(draws))
    with pytest.raises(InputError, match="no column such as"):
        exceptions(panel(draws))


def test_a_backtest_is_tested_under_its_own_names_and_horizon():
    market = simulate(300, 3, horizon=1)
    log = market.log.drop(columns="outcome").rename(columns={"time": "date", "symbol": "ticker"})
    asked = {"method": "split", "horizon": 1, "quantiles": 0.1, "shortfall": 0.1}
    frame = trueband.backtest(log, market.prices, **asked)
    missed = (market.log["outcome"] < frame["quantile_0.1"]).sum()
    results = trueband.tail_tests(frame, prices=market.prices)
    assert results["exceptions"].sum() == missed > 0 and results["shortfall_p"].notna().all()
    assert len(trueband.exceptions(frame, prices=market.prices)) == missed


def test_a_log_of_one_series_has_its_raw_quantiles_tested(draws):
    log = panel(draws[:, :1], **{"q0.025": QUANTILE, "q0.5": 0.0}).drop(columns="symbol")
    lowest = trueband.tail_tests(log, horizon=1).iloc[0]
    assert (lowest["level"], lowest["exceptions"]) == (0.025, (draws[:, 0] < QUANTILE).sum())

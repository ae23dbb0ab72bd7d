import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import NearestNeighbors

from tests.forecasters.panels import check_no_look_ahead, prices, same, series
from trueband.evaluation.folds import fold_of
from trueband.forecasters import cohort
from trueband.forecasters.catalog import forecast, lookback
from trueband.forecasters.neighbours import Cells
from trueband.forecasters.panel import Panel


@pytest.mark.parametrize("seed", range(4))
def test_the_future_changes_nothing_on_a_ragged_panel(seed):
    rng = np.random.default_rng(seed)
    data = prices(symbols=1 + 3 * seed, dates=300, seed=seed).sample(frac=0.9, random_state=seed)
    check_no_look_ahead("cohort", data, int(rng.integers(190, 250)), [1, 5], {"neighbours": 50})


@pytest.mark.parametrize("seed", range(2))
def test_the_lookback_is_all_the_history_that_a_forecast_needs(seed):
    data, options = prices(dates=900, seed=seed), {"span": 120, "neighbours": 40}
    times = np.unique(data["time"])
    halted = (data["symbol"] == "S1") & data["time"].between(times[300], times[690])
    data, since = data[~halted], pd.Timestamp(times[780])
    recent = data[data["time"] >= times[780 - lookback("cohort", options)]]
    assert len(recent) < len(data)
    same(
        *(forecast("cohort", d, horizons=[5], since=since, options=options) for d in (data, recent))
    )


def test_analogs_come_from_other_folds_and_matured_an_embargo_earlier():
    panel = Panel.of(prices(symbols=12))
    fold = np.array([fold_of(name, 4) for name in panel.symbols])[panel.symbol]
    plan = list(cohort.plan(panel, cohort.embed(panel), 7, 200, cohort.Options()))
    assert sum(len(search.anchors) for _, searches in plan for search in searches) == 12 * 200
    for library, searches in plan:
        for search in searches:
            analogs = library[search.allowed]
            assert not set(fold[analogs]) & set(fold[search.anchors])
            assert panel.date[analogs].max() + 7 + 14 <= panel.date[search.anchors].min()


def test_bands_follow_volatility_and_cover_about_four_in_five():
    log = forecast("cohort", prices(symbols=12, dates=600), horizons=[5]).dropna()
    log = log[log["time"] > "2021"]
    width = (log["upper"] - log["lower"]).groupby(log["symbol"]).median()
    assert width["S0"] == pytest.approx(2.563 * 0.005 * 5**0.5, rel=0.2)
    assert width["S2"] == pytest.approx(2.563 * 0.02 * 5**0.5, rel=0.2)
    assert log["outcome"].between(log["lower"], log["upper"]).mean() == pytest.approx(0.8, abs=0.04)


def test_one_series_finds_its_analogs_in_its_own_past():
    log = forecast("cohort", series(np.arange(300) * 2.0), horizons=[3])
    assert log[["lower", "prediction", "upper"]].iloc[-1].tolist() == [604, 604, 604]


def test_the_search_finds_the_neighbours_that_brute_force_does():
    rng = np.random.default_rng(0)
    points, queries = (
        np.round(32 * rng.normal(size=(8000, 6))),
        np.round(32 * rng.normal(size=(50, 6))),
    )
    allowed = rng.random(8000) < 0.75
    found = Cells.around(points).nearest(queries, 300, allowed)
    brute = NearestNeighbors(n_neighbors=300).fit(points[allowed])
    true = np.flatnonzero(allowed)[brute.kneighbors(queries, return_distance=False)]
    assert allowed[found].all()
    assert np.mean([len(set(a) & set(b)) for a, b in zip(found, true, strict=True)]) >= 0.95 * 300

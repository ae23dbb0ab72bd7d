"""The splits, and the held-out check that runs on them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import trueband
from tests.conformal.streams import model
from tests.panels import simulate
from trueband.conformal.history import ModelHistory
from trueband.conformal.quantile import TooFewError
from trueband.evaluation.evidence import evaluate
from trueband.evaluation.folds import fold_of
from trueband.evaluation.holdout import hold_out
from trueband.evaluation.splits import plan_splits
from trueband.settings.recipe import Recipe
from trueband.steps.gate import worse_than_raw


def plan(log, prices=None, date=None, **options):
    history, policy = model(log, prices, **options)
    (stream,) = history.streams.values()
    (made,) = plan_splits(history, policy, stream.dates[date or stream.issued[-1]]).values()
    return made, policy


def evidence(made, policy, rival=None):
    return evaluate(ModelHistory({"5": made.history}), {"5": made}, policy, rival)["5"].evidence


@pytest.mark.parametrize(
    ("horizon", "splits", "embargo"), [(1, {}, 10), (8, {}, 16), (5, {"embargo": 0}, 0)]
)
def test_folds_share_no_symbol_and_are_purged_and_embargoed(horizon, splits, embargo):
    log = simulate(200, 16, horizon=horizon).log
    made, _ = plan(log, horizon=horizon, splits=splits)
    rows = made.rows()
    assert made.embargo == embargo
    for _, fold in rows.groupby("fold"):
        fitted, held = (fold[fold["role"] == role] for role in ("calibration", "holdout"))
        assert set(fitted["symbol"]).isdisjoint(held["symbol"])
        assert held["issued"].min() - fitted["known"].max() == embargo + 1
        assert fitted["known"].max() - fitted["issued"].max() == horizon
    held_out = [symbol for fold in made.summary()["held_out"] for symbol in fold]
    assert sorted(held_out) == sorted(set(log["symbol"]))


def test_a_new_listing_moves_no_other_symbol():
    log = simulate(120, 17).log
    before, after = (plan(it)[0].summary()["held_out"] for it in (log.query("symbol > 'S00'"), log))
    assert [[name for name in fold if name != "S00"] for fold in after] == before
    assert fold_of("abc", 1000) == 0xBA7816BF8F01CFEA % 1000  # the start of its SHA-256


def test_too_few_symbols_are_split_by_time_alone():
    summary = plan(simulate(120, 3).log)[0].summary()
    assert (summary["by"], summary["folds"]) == ("time", 1)


def test_a_short_history_is_told_how_many_dates_it_needs():
    with pytest.raises(TooFewError, match=r"on 44 dates .* needs 45 dates"):
        raise plan(simulate(49, 8).log, method="split")[0]


def test_nothing_after_the_date_is_in_a_fold():
    assert plan(simulate(200, 8).log, date=150)[0].rows()["known"].max() == 150


@pytest.mark.parametrize(
    "recipe",
    [{"method": name} for name in ("adaptive", "split", "normalized", "regime", "aci", "pid")]
    + [{"method": "split", "per": "symbol"}, {"method": "examples.moving_scale:MovingScale"}],
    ids=str,
)
def test_nothing_shared_is_learned_from_a_held_out_symbol(recipe):
    log, prices, _ = simulate(200, 12, band=1)
    made, settings = plan(log, prices, **recipe)
    wild, *others = made.summary()["held_out"][0]
    its = log["symbol"] == wild
    jolts = np.random.default_rng(0).uniform(0.5, 2, len(log))
    changed, _ = plan(
        log.assign(outcome=log["outcome"].mask(its, jolts * log["outcome"] + 0.1)),
        prices.assign(close=prices["close"].mask(its, jolts * prices["close"])),
        **recipe,
    )
    before, after = (hold_out({"5": it}, settings.recipe)["5"] for it in (made, changed))
    beside = np.isin(np.array(made.history.symbols)[made.history.symbol[before.rows]], others)
    assert beside.any()
    np.testing.assert_allclose(after.upper[:, beside], before.upper[:, beside], rtol=1e-12)


def test_evidence_shows_raw_beside_calibrated():
    log, prices, _ = simulate(500, 24, correlation=0.05, band=1)
    (level,) = evidence(*plan(log, prices, method="cqr")).levels
    assert level.raw.coverage == pytest.approx(0.68, abs=0.03)
    assert level.calibrated.coverage == pytest.approx(0.8, abs=0.03)
    assert set(level.regimes) == {"low", "middle", "high"}


def test_a_recipe_is_compared_with_a_live_one_that_differs_and_still_fits():
    log, prices, _ = simulate(200, 8, sizes=np.geomspace(0.2, 5, 8))
    made = plan(log, prices, method="split")
    against = evidence(*made, Recipe(method="normalized", coverage=0.5)).against_live
    assert (against.method, against.interval[0] > 0) == ("normalized", True)
    gone = Recipe.from_stored({"method": "uninstalled:Method", "depth": 3})
    for rival in (Recipe(method="split", coverage=0.5), Recipe(method="cqr"), gone):
        assert evidence(*made, rival).against_live is None


def test_each_horizon_is_checked_as_it_would_be_alone():
    logs = [simulate(150, 8, horizon=it).log.assign(horizon=it) for it in (1, 5, 40)]
    history, policy = model(pd.concat(logs), method="aci")
    plans = plan_splits(history, policy, simulate(150).dates[-1])
    assert isinstance(plans.pop("40"), TooFewError)
    together = evaluate(history, plans, policy)["5"].evidence
    assert together == evidence(*plan(logs[1], method="aci"))


def test_raw_is_judged_only_at_its_own_levels():
    log = simulate(150, 12, band=1.28).log
    found = evidence(*plan(log, method="cqr", coverage=(0.5, 0.8, 0.98)))
    assert [it.coverage for it in found.levels if it.raw] == [0.8]
    assert [it.level for it in found.quantiles if it.raw and it.against_raw] == [0.1, 0.9]
    assert len(found.quantiles) == 11


@pytest.mark.parametrize(("method", "alerts"), [("split", 1), ("cqr", 0)])
def test_a_recipe_that_is_clearly_worse_than_raw_raises_an_alert(method, alerts):
    log = simulate(250, 16, horizon=1, sizes=np.geomspace(0.2, 5, 16), band=1.28).log
    made, policy = plan(log, method=method, horizon=1)
    (stream,) = trueband.fit(log, method=method, horizon=1).artifact.streams
    found = worse_than_raw(replace(stream, evidence=evidence(made, policy)), policy.gate)
    assert ["80% band scores" in it for it in found] == [True] * alerts

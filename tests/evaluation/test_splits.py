"""The splits, and the held-out check that runs on them."""

import numpy as np
import pytest

from tests.conformal.streams import stream
from tests.panels import simulate
from trueband.conformal.fitting import Fitter, TooFewError
from trueband.evaluation.folds import fold_of
from trueband.evaluation.heldout import hold_out
from trueband.evaluation.splits import plan_splits


def plan(log, prices=None, step=None, **options):
    history, policy = stream(log, prices, **options)
    step = step or int(history.issued[-1])
    return plan_splits(Fitter(history, policy.recipe), step, policy), policy.recipe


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
        plan(simulate(49, 8).log)


def test_nothing_after_the_step_is_in_a_fold():
    assert plan(simulate(200, 8).log, step=150)[0].rows()["known"].max() == 150


@pytest.mark.parametrize(
    "recipe",
    [{"method": name} for name in ("adaptive", "split", "normalized", "regime", "aci", "pid")]
    + [{"method": "split", "per": "symbol"}],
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
    before, after = hold_out(made, settings), hold_out(changed, settings)
    beside = np.isin(np.array(made.history.symbols)[made.history.symbol[before.rows]], others)
    assert beside.any()
    np.testing.assert_allclose(after.upper[:, beside], before.upper[:, beside], rtol=1e-12)


def test_evidence_shows_raw_beside_calibrated():
    log, prices, _ = simulate(500, 24, correlation=0.05, band=1)
    (level,) = hold_out(*plan(log, prices, method="cqr")).evidence()
    assert level["raw"]["coverage"] == pytest.approx(0.68, abs=0.03)
    assert level["calibrated"]["coverage"] == pytest.approx(0.8, abs=0.03)
    assert set(level["regimes"]) == {"low", "middle", "high"}

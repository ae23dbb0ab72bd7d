import pytest

from tests.conformal.streams import model
from tests.panels import simulate
from trueband.evaluation.pinball import LEVELS
from trueband.replay.backtest import run_backtest
from trueband.replay.scorecard import scorecard


def test_each_level_is_judged_against_its_own_raw_quantile_or_none():
    log = simulate(200, 20, horizon=1, correlation=0, band=1).log
    log = log.rename(columns={"lower": "q0.1", "upper": "q0.9"})
    targets = 0.98, 0.8
    history, policy = model(log, horizon=1, method="cqr", coverage=targets)
    results = {"cqr": run_backtest(history, policy, None, LEVELS)["1"]}
    wide, usual = (scorecard(history.streams["1"], results, targets, level) for level in (0, 1))
    assert ("raw" in wide["methods"], "raw" in usual["methods"]) == (False, True)
    card = wide["quantiles"]
    rates = {name: [it["hit_rate"] for it in own] for name, own in card["methods"].items()}
    assert rates["cqr"] == pytest.approx(LEVELS, abs=0.03)
    assert rates["raw"] == pytest.approx([0.16, 0.84], abs=0.02)
    assert card["pinball_levels"] == [0.1, 0.9]
    assert card["against_raw"]["cqr"]["interval"][1] < 0

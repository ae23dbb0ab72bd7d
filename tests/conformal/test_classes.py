"""Classification sets."""

import numpy as np
import pandas as pd
import pytest

import trueband
from tests.conformal.streams import advance, served, started, stream
from tests.panels import simulate
from trueband.conformal.classes import class_scores

NAMES = np.array(["a", "b", "c"])


def classified(dates=300, symbols=20):
    """Probabilities that are right, with a rare third class."""
    random = np.random.default_rng(0)
    log = simulate(dates, symbols).log[["symbol", "time"]]
    chances = random.dirichlet([3, 2, 0.5], len(log))
    label = NAMES[(random.random(len(log))[:, None] > chances.cumsum(axis=1)).sum(axis=1)]
    return log.assign(label=label, p_a=chances[:, 0], p_b=chances[:, 1], p_c=chances[:, 2])


def holds_label(sets):
    sets = sets.dropna(subset="band_set")
    hits = [
        label in members for label, members in zip(sets["label"], sets["band_set"], strict=True)
    ]
    return pd.Series(hits, sets["label"])


def test_scores_by_hand():
    chances = np.array([[0.5, 0.2, 0.3], [0.4, 0.4, 0.2]])
    assert class_scores(chances, "lac").tolist() == [[0.5, 0.8, 0.7], [0.6, 0.6, 0.8]]
    assert class_scores(chances, "aps").tolist() == [[0.5, 1, 0.8], [0.8, 0.8, 1]]
    assert class_scores(chances, "aps_inclusive").tolist() == [[0, 0.8, 0.5], [0, 0, 0.8]]


@pytest.mark.parametrize("method", ["split", "pid"])
def test_an_aps_set_holds_the_class_that_crosses_the_threshold(method):
    log = classified(120, 10)
    log.loc[log.index[::7], ["label", "p_a", "p_b", "p_c"]] = ["a", 0.9999, 0.0001, 0]
    sets = trueband.backtest(log, method=method, class_score="aps", horizon=1).dropna()
    assert sets["band_set"].map(len).min() == 1
    assert holds_label(sets[sets["p_a"] == 0.9999]).all()


def test_sets_have_no_quantiles():
    with pytest.raises(trueband.InputError, match="sets and no quantiles"):
        trueband.backtest(classified(60, 4), quantiles=[0.5])


def test_the_threshold_is_the_conformal_rank_of_the_true_classes_scores():
    chance = np.arange(1, 20) / 20
    log = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=19), "label": "a"})
    calibration = trueband.fit(
        log.assign(p_a=chance, p_b=1 - chance), method="split", coverage=0.9, horizon=1
    )
    sets = [calibration.classes(probabilities={"a": p, "b": 1 - p}) for p in (0.09, 0.1, 0.95)]
    assert [found.classes for found in sets] == [("b",), ("a", "b"), ("a",)]


@pytest.mark.parametrize("score", ["lac", "aps"])
@pytest.mark.parametrize("method", ["split", "weighted", "adaptive", "dtaci"])
def test_sets_cover(method, score):
    log, options = classified(), {"method": method, "class_score": score, "horizon": 1}
    assert holds_label(trueband.backtest(log, **options)).mean() == pytest.approx(0.8, abs=0.015)


@pytest.mark.parametrize("method", ["split", "aci"])
def test_per_class_sets_cover_the_rare_class_too_and_are_what_is_served(method):
    log, options = classified(), {"method": method, "horizon": 1}
    pooled = holds_label(trueband.backtest(log, **options))
    sets = trueband.backtest(log, per="class", start="2018-05-01", **options)
    assert pooled["c"].mean() < 0.5
    assert holds_label(sets).groupby("label").mean().tolist() == pytest.approx([0.8] * 3, abs=0.05)

    history, policy = stream(log, per="class", **options)
    replay = started(history, policy, history.date_at(np.datetime64("2018-05-01")))
    advance(replay, 299)
    calibration = served(replay)
    for row in sets.tail(20).itertuples():
        found = calibration.classes(row.symbol, {"a": row.p_a, "b": row.p_b, "c": row.p_c})
        assert list(found.classes) == row.band_set


def test_up_flat_and_down_come_from_returns():
    log, prices, _ = simulate(100, 4)
    chances = log[["symbol", "time"]].assign(p_down=0.3, p_flat=0.3, p_up=0.4)
    history, _ = stream(chances, prices, flat=0.01)
    expected = np.select([log["outcome"] < -0.01, log["outcome"] > 0.01], [0, 2], 1)
    assert history.classes == ("down", "flat", "up")
    np.testing.assert_array_equal(
        history.outcome, np.where(log["outcome"].isna(), np.nan, expected)
    )
    with pytest.raises(trueband.InputError, match="Set `flat`"):
        trueband.fit(chances, prices)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"label": "z"}, {}, "none of a, b, c"),
        ({"p_a": 0.99}, {}, "sum to 1"),
        ({}, {"method": "cqr"}, "no band, scale or tails"),
    ],
)
def test_what_cannot_make_a_set_is_refused(change, options, message):
    with pytest.raises(trueband.InputError, match=message):
        trueband.fit(classified(30, 2).assign(**change), **options)

"""Known answers of the batch methods, through `trueband.fit`."""

import numpy as np
import pandas as pd
import pytest

import trueband
from tests.conformal.streams import fit_split, series
from tests.panels import simulate


@pytest.mark.parametrize(("n", "offset"), [(9, 9), (19, 18), (100, 91)])
def test_every_outcome_counts_the_newest_too(n, offset):
    assert fit_split(series(range(1, n + 1))).band(prediction=1.0)[:2] == (1 - offset, 1 + offset)


def test_too_few_rows_are_refused_with_the_number_needed():
    with pytest.raises(trueband.RefusedError, match=r"at least 9 usable rows .* there are 8"):
        fit_split(series(range(1, 9)))


def test_two_tails():
    assert fit_split(series(range(1, 20)), tails="separate").band(prediction=0.0)[:2] == (1, 19)
    with pytest.raises(trueband.RefusedError, match="at least 19"):
        fit_split(series(range(1, 19)), tails="separate")


def test_missing_outcomes_are_left_out():
    assert fit_split(series([*range(1, 21), *[None] * 5])).band(prediction=0.0).upper == 19


def test_cqr_shrinks_a_wide_band_and_never_crosses_one():
    log = series([0] * 20, lower=-5.0, upper=5.0)
    calibration = fit_split(log, method="cqr")
    assert calibration.band(lower=-7.0, upper=7.0)[:2] == (-2, 2)
    band = calibration.band(lower=-1.0, upper=1.0)
    assert (band.lower, band.upper, band.collapsed) == (0, 0, True)
    assert fit_split(log, method="cqr", widen_only=True).band(lower=-1.0, upper=1.0)[:2] == (-1, 1)


def test_crossed_raw_bounds_are_sorted_and_counted():
    calibration = fit_split(series(range(1, 20), lower=1.0, upper=-1.0), method="cqr")
    assert calibration.band(lower=-1.0, upper=1.0)[:2] == (-18, 18)
    assert calibration.document["streams"][0]["refit"]["crossed"] == 19


def test_normalized_divides_by_the_scale_column():
    scale = np.tile([1.0, 10.0], 50)
    calibration = fit_split(series(np.arange(1, 101) * scale, scale=scale), method="normalized")
    assert calibration.band(prediction=0.0, scale=2.0).upper == 182
    assert calibration.band(prediction=0.0, scale=0.0).upper > 0


def test_thin_and_unseen_regimes_get_the_pooled_offset():
    log = series([*range(1, 101), 500, 600, 700], regime=["calm"] * 100 + ["wild"] * 3)
    calibration = fit_split(log, method="regime")
    bands = [calibration.band(prediction=0.0, regime=name) for name in ("calm", "wild", "new")]
    assert [(band.upper, band.fallback) for band in bands] == [(91, False), (94, True), (94, True)]


def test_default_regimes_are_terciles_of_volatility():
    log, prices, _ = simulate(300, 9, sizes=np.repeat([1, 3, 9], 3))
    calibration = trueband.fit(log, prices, method="regime")
    stream = calibration.document["streams"][0]
    regimes = [stream["fit"]["symbols"][name]["regime"] for name in ("S01", "S04", "S07")]
    assert regimes == ["low", "middle", "high"]
    assert len(stream["refit"]["regime_edges"]) == 2


def test_a_short_symbol_uses_the_fallback():
    log = pd.concat([series(range(1, 101), symbol="LONG"), series([500, 600], symbol="SHORT")])
    calibration = fit_split(log, per="symbol")
    long, short = (calibration.band(name, 0.0) for name in ("LONG", "SHORT"))
    assert (long.upper, long.fallback, short.upper, short.fallback) == (91, False, 93, True)


def test_each_horizon_is_calibrated_apart():
    log = pd.concat([series(range(1, 20), horizon=1), series(range(2, 40, 2), horizon=5)])
    calibration = fit_split(log)
    assert [calibration.band(prediction=0.0, horizon=h).upper for h in (1, 5)] == [18, 36]


def test_weighted_halves_a_dates_weight_every_half_life():
    scores = np.random.default_rng(0).exponential(size=200) * np.linspace(5, 1, 200)
    expected = trueband.conformal_quantile(scores, 0.9, 0.5 ** (np.arange(200)[::-1] / 20))
    band = fit_split(series(scores), method="weighted", half_life=20).band(prediction=0.0)
    assert band.upper == expected < trueband.conformal_quantile(scores, 0.9)
    with pytest.raises(trueband.RefusedError, match="half_life"):
        fit_split(series(scores), method="weighted", half_life=2)


def test_the_bootstrap_publishes_an_upper_bound_that_counts_dates():
    scores = np.random.default_rng(0).random(400)
    one = series(scores, symbol="A")
    copies = pd.concat([one.assign(symbol=name) for name in "ABCDEFGH"])
    plain, bound, of_copies = (
        fit_split(log, coverage=0.8, bootstrap=bootstrap).band("A", 0.0).upper
        for log, bootstrap in ((one, False), (one, True), (copies, True))
    )
    # A uniform's quantile has a standard error of sqrt(0.8 * 0.2 / 400) = 0.02.
    assert bound - plain == pytest.approx(1.645 * 0.02, abs=0.015)
    assert of_copies == pytest.approx(bound, abs=0.005)


def test_a_threshold_that_only_rounding_would_decide_is_withheld():
    signal = np.random.default_rng(0).uniform(1, 2, 200)
    log = series(np.random.default_rng(1).standard_normal(200), scale=signal)
    tied, free = (
        fit_split(log.assign(prediction=signal), method=method, top_share=0.2)
        for method in ("normalized", "split")
    )
    assert tied.band(prediction=1.0, scale=1.0).selected is None
    assert sum(free.band(prediction=float(value)).selected for value in signal) == 40

"""On simulated errors whose dependence is known, totals and paths have their known widths."""

import numpy as np
import pandas as pd
import pytest

import trueband
from tests.joint.conftest import Z80, Z95, as_log, forecasts, half, normal, over_added
from tests.long import long, mostly_long


@pytest.fixture(scope="module")
def split(panel_log):
    """With no tracker, whose last misses move all widths by a tenth or so."""
    return trueband.fit(panel_log, method="split")


@pytest.mark.parametrize(("coverage", "z"), [(0.8, Z80), (0.95, Z95)])
@pytest.mark.parametrize(
    ("rows", "weights", "variance"),
    [
        (forecasts(range(6)), None, 6 + 30 * 0.5),
        (forecasts(range(2)), [1, -1], 1),
        (forecasts(range(3)), [2, 0.5, -1], 5.25 + 1 - 2 - 0.5),
        (forecasts([0], (1, 2, 3)), None, 3),
        (forecasts(range(6), (1, 2, 3)), None, 3 * 21),
    ],
)
def test_a_total_has_its_known_width(panel, split, rows, weights, variance, coverage, z):
    assert half(split.total(rows, weights), coverage) == pytest.approx(z * variance**0.5, rel=0.08)
    added = len(rows) if weights is None else np.abs(weights).sum()
    known = variance**0.5 / added
    assert over_added(panel, rows, weights, coverage) == pytest.approx(known, rel=0.08)


def test_a_total_has_its_known_probabilities_and_shortfall(split):
    total, deviation = split.total(forecasts(range(6))), 21**0.5
    assert total.cdf(deviation) == pytest.approx(0.841, abs=0.03)
    assert total.shortfall(0.025) == pytest.approx(-2.338 * deviation, rel=0.12)
    assert total.extrapolated(0.001)
    assert not total.extrapolated(0.025)


@pytest.mark.parametrize(
    "method",
    mostly_long(["split", "normalized", "aci", "weighted", "pid", "regime"], "split", "normalized"),
)
def test_any_method_gives_totals_and_paths(panel_log, method):
    calibration = trueband.fit(panel_log, method=method)
    assert over_added(calibration, forecasts(range(6))) == pytest.approx(21**0.5 / 6, rel=0.06)
    assert calibration.path("s0", [0, 0, 0]).band_coverage == pytest.approx(
        0.8 ** (1 / 3), abs=0.005
    )


@long
def test_a_random_walks_path_holds_and_is_narrower_than_bonferronis():
    calibration = trueband.fit(as_log(normal(700, 2, 12).cumsum(axis=2)), method="split")
    path = calibration.path("s0", [0.0] * 12, 0.8)
    fresh = normal(20_000, 1, 12, seed=1).cumsum(axis=2)[:, 0]
    assert ((path.lower <= fresh) & (fresh <= path.upper)).all(axis=1).mean() == pytest.approx(
        0.8, abs=0.03
    )
    assert path.horizons == tuple(map(str, range(1, 13)))
    assert 0.9 < path.band_coverage < 0.96  # Bonferroni's is 0.983


def test_each_symbol_keeps_its_own_dependence_between_horizons():
    errors = normal(400, 12, 4)
    errors[:, 0] = errors[:, 0, :1]
    calibration = trueband.fit(as_log(errors), method="split")
    assert calibration.path("s0", [0] * 4).band_coverage == pytest.approx(0.8, abs=0.02)
    assert calibration.path("s1", [0] * 4).band_coverage == pytest.approx(0.8**0.25, abs=0.005)
    assert over_added(calibration, forecasts([0], range(1, 5))) == pytest.approx(1, rel=0.03)
    assert over_added(calibration, forecasts([1], range(1, 5))) == pytest.approx(0.5, rel=0.1)


@pytest.mark.parametrize("coverage", [0.05, 0.5, 0.95, 0.9999])
def test_independent_horizons_get_sidaks_bands_at_any_coverage(panel, coverage):
    each = panel.path("s1", [0, 0, 0], coverage).band_coverage
    assert 1 - each == pytest.approx(1 - coverage ** (1 / 3), rel=0.1)


@pytest.mark.parametrize("rho", [0.0, 0.3])
def test_more_symbols_than_dates(rho):
    errors = normal(60, 300, rho=rho)
    calibration = trueband.fit(as_log(errors), method="split")
    known = (rho + (1 - rho) / 300) ** 0.5
    assert over_added(calibration, forecasts(range(300))) == pytest.approx(known, rel=0.2)


@pytest.mark.parametrize("gaps", ["random", "late start"])
def test_a_ragged_panel_loses_no_dependence(gaps):
    errors = normal(800, 12, rho=0.8)
    if gaps == "random":
        errors[np.random.default_rng(1).random(errors.shape) < 0.4] = np.nan
    else:
        errors[:-150, :3] = np.nan
    calibration = trueband.fit(as_log(errors), method="split")
    rows = forecasts(range(12))
    assert over_added(calibration, rows) == pytest.approx((0.8 + 0.2 / 12) ** 0.5, rel=0.04)
    assert over_added(calibration, rows, [1, -1] * 6) == pytest.approx((0.2 / 12) ** 0.5, rel=0.15)
    assert not calibration.total(rows).fallback


def test_series_that_never_met_are_taken_to_be_like_the_others_or_else_the_worst():
    errors = normal(200, 4, rho=0.5)
    errors[:100, 0] = errors[100:, 1] = np.nan
    calibration = trueband.fit(as_log(errors), method="split")
    assert calibration.total(forecasts(range(4))).fallback
    assert over_added(calibration, forecasts(range(4))) == pytest.approx(10**0.5 / 4, rel=0.1)
    assert over_added(calibration, forecasts(range(2)), [1, -1]) == pytest.approx(1)


def test_markets_that_close_at_different_hours_share_their_days():
    log = as_log(normal(300, 2, rho=0.9))
    later = pd.to_timedelta(np.where(log["symbol"] == "s0", 8, 21), "h")
    log = log.assign(time=log["time"] + later, outcome_time=log["outcome_time"] + later)
    calibration = trueband.fit(log, method="split")
    assert over_added(calibration, forecasts(range(2)), [1, -1]) == pytest.approx(
        0.2**0.5 / 2, rel=0.15
    )


def test_what_the_fit_explains_is_not_taken_for_dependence():
    sale = np.random.default_rng(1).random(400) < 0.3
    log = as_log(normal(400, 16) + 4 * sale[:, None, None]).assign(sale=1.0 * sale.repeat(16))
    calibration = trueband.fit(log, features=["sale"])
    rows = [it | {"features": {"sale": 0}} for it in forecasts(range(16))]
    assert over_added(calibration, rows) == pytest.approx(1 / 4, rel=0.2)


@long
def test_symbols_that_only_crash_together_give_a_long_lower_tail():
    errors = normal(1000, 10)
    errors[::25] = -2.5 + 0.3 * errors[::25]
    total = trueband.fit(as_log(errors)).total(forecasts(range(10)))
    assert total.quantile(0.01) < -1.8 * total.quantile(0.99)


def test_a_total_of_sparse_counts_is_whole_and_has_its_known_width():
    def counts(dates, seed):
        rng = np.random.default_rng(seed)
        return rng.poisson(0.5 * rng.gamma(2, 0.5, (dates, 1, 1)), (dates, 30, 1)).astype(float)

    calibration = trueband.fit(as_log(counts(500, 0)).assign(prediction=0.5))
    total = calibration.total([it | {"prediction": 0.5} for it in forecasts(range(30))])
    (lower, upper, *_), fresh = total.band(0.8), counts(20_000, 1).sum(axis=(1, 2))
    assert lower % 1 == upper % 1 == total.quantile(1e-6) == 0
    assert [lower, upper] == pytest.approx(np.quantile(fresh, [0.1, 0.9]), rel=0.15, abs=1)


def test_a_short_history_gives_a_provisional_total():
    calibration = trueband.fit(as_log(normal(12, 40, rho=0.5), "MS"))
    assert calibration.total(forecasts(range(40))).provisional
    assert 0.5 < over_added(calibration, forecasts(range(40))) < 0.9

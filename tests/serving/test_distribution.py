import json
import math
import pickle
import shutil
import subprocess
import sys
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.serving.artifacts import FUTURE, candidate, conditional, level, offsets, publish, stream
from trueband.artifact.record import Widening
from trueband.errors import InputError
from trueband.registry.versions import Registry
from trueband.serving.calibration import Calibration
from trueband.serving.reader import load

LEVELS = [1e-9, 0.001, 0.02, 0.1, 0.3, 0.5, 0.77, 0.9, 0.999, 1 - 1e-9]
WHOLE_ROW = {
    "symbol": "SPY",
    "prediction": 2.0,
    "time": "2024-03-04T09:00",
    "regime": "low",
    "quantiles": {0.1: 1.0, 0.9: 4.0},
    "features": {"heat": 3.0, "shop's kind": 1},
}


def default(**fit):
    return Calibration(candidate(conditional(**fit)))


def by_offsets(pooled, **bounds):
    """SPY's quantiles at 10%, 50% and 90% are `pooled`."""
    record = {"levels": [0.1, 0.5, 0.9], "starts": ["prediction"] * 3, "pooled": pooled}
    return Calibration(candidate(stream(quantiles=record, bounds=bounds))).distribution("SPY", 0.0)


def test_quantiles_are_linear_in_the_logit_of_the_level():
    forecast = by_offsets([-1.0, 0.0, 2.0])
    assert [forecast.quantile(it) for it in (1 / 82, 0.1, 0.25, 0.75)] == pytest.approx(
        [-2, -1, -0.5, 1]
    )
    assert -20 < forecast.quantile(1e-300) < forecast.quantile(1 - 1e-16) < 40
    assert forecast.band()[:2] == forecast.band(0.8)[:2] == (-1, 2)
    assert (forecast.lower_bound(0.9), forecast.upper_bound(0.9)) == (-1, 2)


def test_the_cdf_undoes_the_quantile():
    forecast = default().distribution(**WHOLE_ROW)
    assert [forecast.cdf(forecast.quantile(it)) for it in LEVELS] == pytest.approx(LEVELS)
    assert [forecast.cdf(it) for it in (-math.inf, -1e308, 1e308, math.inf)] == [0, 0, 1, 1]


def test_the_cdf_counts_ties_bounds_and_whole_numbers():
    tied = by_offsets([0.0, 0.0, 2.0])
    assert [tied.cdf(it) for it in (-1e-9, 0, 2)] == pytest.approx([0, 0.5, 0.9])
    certain = by_offsets([3.0, 3.0, 3.0])
    assert [certain.cdf(it) for it in (2.999, 3)] == [0, 1]
    bounded = by_offsets([-1.0, 0.0, 2.0], floor=0.0, cap=1.0)
    assert [bounded.cdf(it) for it in (-1e-9, 0, 1 - 1e-12, 1)] == pytest.approx([0, 0.5, 0.75, 1])
    whole = by_offsets([0.5, 1.5, 2.5], floor=0.0, integer=True)
    assert [whole.cdf(it) for it in (-0.2, 0, 0.9, 1, 2)] == pytest.approx([0, 0.1, 0.1, 0.5, 0.9])


def test_counts_are_whole_never_crossed_and_agree_with_their_cdf():
    forecast = default(zeros=True).distribution(**WHOLE_ROW)
    counts = [forecast.quantile(it) for it in LEVELS]
    assert counts == sorted(map(round, counts))
    assert counts[0] == 0 < counts[-1]
    for count, chance in zip(counts, LEVELS, strict=True):
        assert forecast.cdf(count - 1) <= chance <= forecast.cdf(count)


@pytest.mark.parametrize("coverage", [None, 0.5, 0.937])
def test_the_default_has_one_band_at_any_coverage(coverage):
    calibration = pickle.loads(pickle.dumps(default()))
    band = calibration.band(**WHOLE_ROW, coverage=coverage)
    assert band == pickle.loads(pickle.dumps(calibration)).distribution(**WHOLE_ROW).band(coverage)
    assert band.selected is (band.confidence >= 0.5 if coverage is None else None)


@pytest.mark.parametrize(
    "change",
    [
        {"symbol": "NEW"},
        {"time": None},
        {"regime": None},
        {"regime": "new"},
        {"features": {"heat": 3.0}},
        {"features": {"heat": 3.0, "shop's kind": "new"}},
        {"features": {"heat": math.nan, "shop's kind": 1}},
    ],
    ids=str,
)
def test_a_row_that_lacks_what_the_model_reads_is_flagged(change):
    whole, lacking = default().band(**WHOLE_ROW), default().band(**WHOLE_ROW | change)
    assert (whole.fallback, lacking.fallback) == (False, True)
    assert lacking.upper != whole.upper
    assert lacking.provisional == ("symbol" in change)


@pytest.mark.parametrize(
    "change",
    [
        {"time": datetime(2024, 3, 4, 9)},
        {"time": np.datetime64("2024-03-04T09:00", "ns")},
        {"time": pd.Timestamp("2024-03-04T09:00", tz="Asia/Tokyo")},
        {"time": pd.NaT, "target_time": "2024-03-04 11:00"},
        {"time": date(2020, 1, 1), "target_time": "2024-03-04 11:00"},
        {"quantiles": {"0.9": 4, 1 - 0.9: 1, 0.3: None}},
        {"quantiles": {0.1: 4.0, 0.9: 1.0}},
        {"quantiles": None, "lower": 1.0, "upper": 4.0},
        {"quantiles": {0.1: 1.0, 0.5: 2.0, 0.9: 4.0}, "prediction": None},
        {"features": {"heat": "3", "shop's kind": True}},
    ],
    ids=str,
)
def test_one_forecast_has_many_spellings(change):
    assert default().band(**WHOLE_ROW | change) == default().band(**WHOLE_ROW)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"features": {"hot": 1}}, "'hot', and this version was fitted with heat, shop's kind"),
        ({"features": {"heat": "high"}}, "no finite number"),
        ({"features": {"shop's kind": [1]}}, "several values"),
        ({"features": ["heat"]}, "Give a mapping"),
        ({"quantiles": [0.1, 0.9]}, "Give a mapping"),
        ({"quantiles": {90: 1.0}}, "between 0 and 1"),
        ({"quantiles": {"p90": 1.0}}, "between 0 and 1"),
        ({"quantiles": {0.9: math.inf}}, "`quantiles` is inf"),
        ({"quantiles": {0.9: 1.0}, "prediction": None}, "`prediction` is missing"),
        ({"quantiles": {0.1: -1e308, 0.9: 1e308}}, "overflows"),
        ({"time": "4 March"}, "`time` is '4 March'"),
        ({"time": "9999-12-31T23:00"}, "`time`"),
        ({"scale": -1}, "`scale`"),
    ],
    ids=str,
)
def test_an_input_that_cannot_be_used_is_refused(change, message):
    for serve in (default().band, default().distribution):
        with pytest.raises(InputError, match=message):
            serve(**WHOLE_ROW | change)


def test_quantiles_and_features_are_refused_by_a_stream_that_reads_none():
    of_points = default(conditional={"blends": False, "by_spread": None})
    with pytest.raises(InputError, match="cannot use `quantiles`"):
        of_points.band(**WHOLE_ROW)
    with pytest.raises(InputError, match="fitted with none"):
        Calibration(candidate()).band("SPY", 0.0, features={"heat": 1})


@pytest.mark.parametrize("level", [0, 1, 90, None, math.nan, "0.5"])
def test_a_level_is_a_fraction(level):
    forecast = by_offsets([-1.0, 0.0, 2.0])
    with pytest.raises(InputError, match="`level`"):
        forecast.quantile(level)
    with pytest.raises(InputError, match="`quantiles`"):
        default().bands(pd.DataFrame({"prediction": [0.0]}), quantiles=[level])


def test_a_widening_stretches_every_band_about_its_middle_and_within_the_bounds():
    def both(**fit):
        plain = default(**fit)
        order = Widening(factor=2.0, reason="gap", until=FUTURE)
        wide = Calibration(replace(plain.artifact, widening=order))
        assert wide.band(**WHOLE_ROW) == pytest.approx(wide.distribution(**WHOLE_ROW).band())
        return plain.distribution(**WHOLE_ROW), wide.distribution(**WHOLE_ROW)

    plain, wide = both()
    assert (plain.widened, wide.widened) == (False, True)
    for coverage in (0.3, 0.8, 0.9999):
        low, high = plain.band(coverage)[:2]
        half = (high - low) / 2
        assert wide.band(coverage)[:2] == pytest.approx((low - half, high + half))
    plain, wide = both(bounds={"floor": 0.0, "cap": 8.0})
    assert 0 < plain.quantile(0.1) < plain.quantile(0.9) < wide.quantile(0.9)
    assert wide.band(0.999)[:2] == (0, 8)


def test_offsets_keep_within_the_bounds():
    fit = {"levels": [level(offsets(1.4, 2.5))], "bounds": {"floor": 0.0, "integer": True}}
    counts = Calibration(candidate(stream(**fit)))
    assert [counts.band("SPY", it)[:2] for it in (0.0, 3.0)] == [(0, 3), (2, 6)]


def test_format_1_has_no_distribution_and_stays_format_1_when_widened(tmp_path):
    stored = Path(__file__).parents[1] / "formats/format_1/artifacts"
    store = shutil.copytree(stored, tmp_path / "artifacts")
    before = load(store).band("S00", 0.0)
    for ask in (
        lambda: load(store).distribution("S00", 0.0),
        lambda: load(store).bands(pd.DataFrame({"prediction": [0.0]}), quantiles=0.5),
    ):
        with pytest.raises(InputError, match=r"no distribution.*next `trueband run`"):
            ask()
    Registry(store).widen(2, "gap", FUTURE)
    assert load(store).artifact.format == 1
    publish(store, conditional())
    assert load(store).artifact.format == 2
    # A 0.1.0 reader refuses the version by name, but must still be able to follow the pointer.
    assert json.loads((store / "live.json").read_bytes())["format"] == 1
    Registry(store).rollback(to=before.version)
    assert (load(store).band("S00", 0.0), Registry(store).verify_hashes()) == (before, [])


def test_a_distribution_needs_the_standard_library_alone(folder):
    publish(folder, conditional())
    script = (
        f"import trueband; print(trueband.load({str(folder)!r}).distribution(**{WHOLE_ROW}).cdf(2))"
    )
    done = subprocess.run(
        [sys.executable, "-S", "-c", script], cwd=Path(__file__).parents[2], capture_output=True
    )
    assert float(done.stdout) == load(folder).distribution(**WHOLE_ROW).cdf(2), done.stderr

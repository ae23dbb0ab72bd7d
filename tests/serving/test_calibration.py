import math
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tests.serving.artifacts import candidate, level, offsets, stream
from trueband.errors import InputError
from trueband.serving.calibration import Calibration

CLASSES = {"anchor": "classes", "classes": ["down", "flat", "up"]}


def calibration(*streams, **fit):
    return Calibration(candidate(*streams or [stream(**fit)]))


def test_a_candidate_serves_without_a_version_and_can_be_pickled():
    band = pickle.loads(pickle.dumps(calibration())).band(symbol="TLT", prediction=10.0)
    assert (band.lower, band.upper, band.version) == (8, 14, None)


@pytest.mark.parametrize("prediction", [1, np.float32(1), np.int64(1), Decimal(1)])
def test_any_real_number_gives_plain_floats(prediction):
    band = calibration().band(symbol="SPY", prediction=prediction)
    assert [(type(it), it) for it in band[:2]] == [(float, 0), (float, 3)]


@pytest.mark.parametrize("prediction", [None, math.nan, math.inf, "0.1", True, [1.0], 10**400])
def test_a_bad_prediction_is_named(prediction):
    with pytest.raises(InputError, match="`prediction`"):
        calibration().band(symbol="SPY", prediction=prediction)


def test_names_may_be_numbers():
    tokyo = calibration(symbols={"7203": {"scale": 1.0, "spread": 0.0, "regime": None}})
    for symbol in (7203, 7203.0, np.int64(7203), None):
        assert not tokyo.band(symbol, 0.0, horizon=5.0).fallback
    with pytest.raises(InputError, match="`symbol`"):
        tokyo.band(["7203"], 0.0)


def test_an_unknown_or_ambiguous_stream_or_coverage_is_an_error():
    several = calibration(stream("old"), stream("new", "1"), stream("new", "5"))
    assert several.band("SPY", 0.0, model="old").upper == several.band("SPY", 0.0, horizon=1).upper
    for asked, message in [
        ({}, "Give `model` and `horizon`"),
        ({"model": "new"}, "Give `horizon`"),
        ({"model": "newer"}, "No stream has `model` 'newer'"),
        ({"model": "old", "coverage": 80}, "`coverage` 80 was not calibrated.* 0.8"),
    ]:
        with pytest.raises(InputError, match=message):
            several.band("SPY", 0.0, **asked)


def test_a_horizon_of_zero_is_given_like_any_other():
    nowcasts = calibration(*(stream(horizon=str(it), floor=it + 3.0) for it in (-1, 0, 1)))
    assert [nowcasts.band("SPY", 0.0, horizon=it).lower for it in (-1, 0, "0")] == [-2, -3, -3]
    rows = pd.DataFrame({"symbol": "SPY", "prediction": 0.0, "horizon": [0, -1, np.nan]})
    assert nowcasts.band_columns(rows, horizon=1)["band_lower"].tolist() == [-3, -2, -4]
    assert nowcasts.band_columns(rows, horizon=0)["band_lower"].tolist() == [-3, -2, -3]


def test_nothing_is_out_of_range_for_a_fit_that_records_none():
    assert calibration().band("SPY", 1e300).out_of_range is False


def test_stale_follows_the_stream_and_the_clock():
    now = [0.0]
    document = candidate(stream("late", stale_after="1970-01-02T00:00:00"), stream("fine"))
    both = Calibration(document, clock=lambda: now[0])
    assert not both.band("SPY", 0.0, model="late").stale
    now[0] = 86_401
    assert both.band("SPY", 0.0, model="late").stale
    assert not both.band("SPY", 0.0, model="fine").stale


def test_a_table_keeps_its_rows_columns_and_index():
    frame = pd.DataFrame({"Ticker": ["TLT", "NEW", "TLT"], "guess": [0, 1, 0]}, index=[7, 7, 3])
    banded = calibration().bands(frame, columns={"prediction": "guess"})
    pd.testing.assert_frame_equal(banded[list(frame)], frame)
    assert banded["band_lower"].tolist() == [-2, -3, -2]
    assert banded["band_fallback"].tolist() == [False, True, False]


def test_polars_and_empty_tables():
    banded = calibration().bands(pl.DataFrame({"symbol": ["SPY"], "prediction": [0.0]}))
    assert banded["band_upper"].tolist() == [2]
    empty = calibration().bands(banded[["symbol", "prediction"]].iloc[:0])
    assert (len(empty), list(empty)) == (0, list(banded))


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ({"prediction": [0, np.nan]}, r"`prediction` is missing .* 1 row \(row 1\)"),
        ({"scale": [1, -1]}, "`scale` is negative"),
        ({"prediction": [0, 1.7e308], "scale": [1, 1e308]}, "overflows"),
        ({"model": ["default", "other"]}, r"'other'.* 1 row \(row 1\)"),
    ],
)
def test_one_bad_row_refuses_a_table(column, message):
    rows = pd.DataFrame({"symbol": "SPY", "prediction": [0.0, 0.0]} | column)
    with pytest.raises(InputError, match=message):
        calibration(spread="scale", spread_weight=1.0).band_columns(rows)


@pytest.mark.parametrize("score", ["lac", "aps", "aps_inclusive"])
@pytest.mark.parametrize("group_by", [None, "class", "regime"])
def test_sets_agree_row_by_row_and_as_a_table_even_on_ties(score, group_by):
    groups = {"up": offsets(0.0, 0.9), "low": offsets(0.0, 0.6)}
    levels = [level(offsets(0.0, 0.7), groups)]
    sets = calibration(**CLASSES, class_score=score, group_by=group_by, levels=levels)
    random = np.random.default_rng(0)
    chances = random.multinomial(10, [1 / 3] * 3, 200) / 10
    frame = pd.DataFrame(chances, columns=[f"p_{name}" for name in CLASSES["classes"]])
    table = sets.bands(frame.assign(symbol=random.choice(["SPY", "TLT", "NEW"], 200)))
    assert table["band_set"].map(tuple).nunique() > 3
    for row, given in zip(table.itertuples(), chances, strict=True):
        one = sets.classes(row.symbol, dict(zip(CLASSES["classes"], given, strict=True)))
        assert (list(one.classes), one.fallback) == (row.band_set, row.band_fallback)


@pytest.mark.parametrize(
    "given",
    [None, {"up": 1}, {"down": 0.5, "flat": 0.5, "up": 0.5}, {"down": -1, "flat": 1, "up": 1}],
)
def test_bad_probabilities_are_named(given):
    with pytest.raises(InputError, match="`probabilities`"):
        calibration(**CLASSES, class_score="lac").classes("SPY", given)


def test_bands_and_sets_are_not_confused():
    both = calibration(stream("point"), stream("direction", **CLASSES, class_score="lac"))
    with pytest.raises(InputError, match="gives sets"):
        both.band("SPY", 0.0, model="direction")
    with pytest.raises(InputError, match="gives bands"):
        both.classes("SPY", {}, model="point")
    rows = {"model": ["point", "direction"], "symbol": "SPY", "prediction": 0.0}
    mixed = both.band_columns(pd.DataFrame(rows | {"p_down": 0.0, "p_flat": 0.0, "p_up": 1.0}))
    assert (
        mixed["band_upper"].isna().tolist() == mixed["band_set"].notna().tolist() == [False, True]
    )

"""Features, from any shape of log to a model's history."""

import math

import numpy as np
import pandas as pd
import pytest

import trueband
from tests.inputs.samples import make_log, saved, values
from trueband.api import Inputs
from trueband.artifact.features import category_name, feature_number
from trueband.errors import InputError
from trueband.inputs.features import MOST_CATEGORIES, Features
from trueband.inputs.read import read_forecasts
from trueband.inputs.repeats import drop_repeats
from trueband.settings.policy import MOST_FEATURES, Policy
from trueband.settings.source import Source

X = Features(["x"])
DAYS = pd.date_range("2024-01-01", periods=4)


def with_x(cells):
    times = pd.date_range("2024-01-01", periods=len(cells))
    return pd.DataFrame({"time": times, "prediction": 0.0, "outcome": 0.5, "x": cells})


def read_x(source, features=X):
    return values(read_forecasts(source, features=features), "feature:x")


@pytest.mark.parametrize(
    "cells",
    [
        [1, 0, np.nan],
        pd.array([1, 0, None], "Int8"),
        pd.array([True, False, None], "boolean"),
        [True, False, None],
        ["1", "0.0", ""],
        ["TRUE", "false", "NA"],
        [1, "False", "n/a"],
        pd.Categorical([1, 0, None]),
    ],
)
def test_every_spelling_of_a_flag_is_one_and_zero(cells, tmp_path):
    assert read_x(with_x(cells)) == [1.0, 0.0, None]
    assert read_x(saved(tmp_path, with_x(cells).to_csv(index=False))) == [1.0, 0.0, None]
    assert read_x(with_x(cells), Features(["x"], ["x"]))[:2] == ["1", "0"]
    np.testing.assert_equal([feature_number(cell) for cell in cells], [1, 0, math.nan])


@pytest.mark.parametrize("cells", [["none", "NA", None], ["none", "NA", "", " sale "]])
def test_none_and_na_are_names_unless_the_others_are_numbers(cells):
    expected = ["none", "NA", None, "sale"][: len(cells)]
    assert read_x(with_x(cells)) == expected == [category_name(cell) for cell in cells]


def test_numbers_are_read_with_the_files_decimal_mark(tmp_path):
    text = "time;prediction;x\n2024-01-01;0,5;1,250\n2024-01-02;0,25;2%\n"
    assert read_x(saved(tmp_path, text)) == [1.25, 0.02]


@pytest.mark.parametrize("cells", [[1, 2, "many"], ["a", "b", 3], [1.0, 2.0, np.inf]])
def test_a_later_row_cannot_turn_numbers_into_names_or_back(cells):
    with pytest.raises(InputError, match=r"`x` holds both numbers and text.*--categorical x"):
        read_x(with_x(cells))
    assert read_x(with_x(cells), Features(["x"], ["x"])) == [category_name(it) for it in cells]


def test_older_files_may_lack_a_feature_but_not_hold_another_kind(tmp_path):
    log, folder = with_x([1, 2, 3]), Source(source=str(tmp_path))
    log[:1].drop(columns="x").to_csv(tmp_path / "part1.csv", index=False)
    log[1:2].to_parquet(tmp_path / "part2.parquet")
    assert read_x(folder) == [None, 2.0]
    log[2:].assign(x="big").to_csv(tmp_path / "part3.csv", index=False)
    with pytest.raises(InputError, match=r"part3.csv: the feature `x`.*line 2, 'big'"):
        read_x(folder)


def test_a_wide_log_shares_its_features_among_the_symbols():
    table = read_forecasts(
        pd.DataFrame({"date": DAYS[:2], "SPY": 0.1, "QQQ": 0.2, "VIX": [20, 30]}),
        features=Features(["VIX"]),
    )
    assert values(table, "symbol", "feature:VIX") == [
        ("SPY", 20),
        ("QQQ", 20),
        ("SPY", 30),
        ("QQQ", 30),
    ]


def test_a_feature_in_cross_validation_output_is_no_model():
    log = pd.DataFrame(
        {"unique_id": "a", "cutoff": DAYS[:2], "ds": DAYS[1:3], "y": 1.0, "ETS": 2.0, "x": [5, 6]}
    )
    assert values(read_forecasts(log, features=X), "model", "feature:x") == [("ETS", 5), ("ETS", 6)]


def test_a_row_a_quantile_keeps_a_feature_that_its_rows_agree_on():
    log = pd.DataFrame(
        {"time": DAYS[:2].repeat(3), "quantile": [0.1, 0.5, 0.9] * 2, "value": [1, 2, 3] * 2}
    )
    assert read_x(log.assign(x=list("aaabbb"))) == ["a", "b"]
    with pytest.raises(InputError, match="`x` differs between the rows of one forecast"):
        read_x(log.assign(x=list("aaabbc")))


def test_repeats_that_differ_in_a_feature_conflict():
    rows = read_forecasts(with_x([1, 2]).assign(time=DAYS[0]), features=X).rows
    with pytest.raises(InputError, match="different feature:x"):
        drop_repeats(rows)


LOG = make_log(pending=0)
ACTUALS = LOG[["symbol", "time"]].assign(value=LOG["outcome"])


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (LOG.assign(earning=1), {"features": ["earnings"]}, "no column `earnings`.*`earning`"),
        (LOG, {"features": "outcome"}, "`outcome` is the outcome"),
        (LOG.assign(x=LOG["outcome"]), {"features": "x"}, "`x` is a copy of the outcome"),
        (
            LOG.rename(columns={"outcome": "x"}).assign(
                target_time=LOG["time"], time=LOG["time"] - pd.Timedelta("7D")
            ),
            {"features": "x", "actuals": ACTUALS},
            "`x` is a copy of the outcome",
        ),
        (LOG.assign(x=1), {"features": "x", "method": "split"}, "split reads no features"),
        (LOG.assign(x=1), {"categorical": "x"}, "Name it in `features` too"),
        (LOG, {"features": [f"x{n}" for n in range(MOST_FEATURES + 1)]}, "over the limit"),
        (
            with_x([f"id{n}" for n in range(MOST_CATEGORIES + 1)]),
            {"features": "x"},
            "`x` has 201 different values",
        ),
    ],
)
def test_a_feature_that_cannot_be_used_is_refused_by_name(log, options, message):
    with pytest.raises(InputError, match=message):
        trueband.fit(log, **options)


def test_horizons_share_their_categories_and_rows_keep_their_values():
    log = pd.concat([LOG.assign(horizon=1, kind="b"), LOG.assign(horizon=2, kind="a")])
    log = log.assign(size=log["prediction"] * 3).sample(frac=1, random_state=0)
    streams = Inputs.read(log, None, Policy(features=["size", "kind"])).models["default"].streams
    for horizon, code in (("1", 1), ("2", 0)):
        history = streams[horizon]
        assert history.categories["kind"].names == ("a", "b")
        assert set(history.categories["kind"].codes) == {code}
        np.testing.assert_array_equal(history.numbers["size"], history.prediction * 3)


@pytest.mark.parametrize(("usual", "other"), [(1.0, 2.0), ("b", "a")])
def test_a_changed_feature_changes_the_digest_of_its_own_date_alone(usual, other):
    def digests(log, features):
        return Inputs.read(log, None, Policy(features=features)).models["default"].digests()[1]

    log = LOG.assign(x=usual)
    changed = log.assign(x=log["x"].mask(log.index == 52, other))
    assert np.flatnonzero(digests(log, "x") != digests(changed, "x")).tolist() == [10]
    np.testing.assert_array_equal(digests(log.assign(x=None), "x"), digests(log, ()))

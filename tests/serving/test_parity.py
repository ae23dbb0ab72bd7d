import numpy as np
import pandas as pd
import pytest

from tests.serving.artifacts import level, offsets, publish, stream
from tests.serving.parity import assert_same_bands, by_sql
from trueband.registry.versions import Registry

AWKWARD = ["T", "7203", "NA", "=1+1", "it's", 'a,"b"', "unseen", "none", "Ünï"]


def forecasts(symbols, rows=300):
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "symbol": random.choice([*symbols, "NEW"], rows),
            "regime": random.choice(["low", "high", "new", None], rows),
            "prediction": random.normal(size=rows),
            "lower": random.normal(-1, size=rows),
            "upper": random.normal(1, size=rows),
            "scale": np.where(random.random(rows) < 0.2, np.nan, random.random(rows)),
        }
    )


@pytest.mark.parametrize(
    ("anchor", "spread", "group_by", "suffix"),
    [
        ("prediction", None, None, ".csv"),
        ("prediction", "scale", "regime", ".parquet"),
        ("prediction", "band", "symbol", ".csv"),
        ("midpoint", "band", "regime", ".csv"),
        ("band", None, "symbol", ".parquet"),
        ("band", "scale", "regime", ".csv"),
    ],
)
def test_every_shape_of_fit_is_served_alike(folder, tmp_path, anchor, spread, group_by, suffix):
    regimes = ["low", "high", None]
    symbols = {
        name: {"scale": 0.1 * number, "spread": 0.3, "regime": regimes[number % 3]}
        for number, name in enumerate(AWKWARD)
    }
    groups = {"low": offsets(-2.0, 0.5), "T": offsets(3.0, saturated=True), "=1+1": offsets(-1.0)}
    levels = [level(coverage=0.5), level(offsets(1.1, 1.7), groups if group_by else {}, 0.8, 0.5)]
    fit = {"anchor": anchor, "spread": spread, "group_by": group_by, "symbols": symbols}
    fit |= {"spread_weight": 0.7, "floor": 0.25, "levels": levels}
    limits = {"T": 0.5, "7203": 2.0, "NEW": 0.1}
    fit["expected_range"] = {"symbols": limits, "others": 1.5 if spread else None}
    publish(folder, stream("o'brien $x", stale_after="2020-03-09T00:00:00", **fit))
    if spread:
        Registry(folder).widen(1.5, "gap", "2999-01-01")
    bands = assert_same_bands(folder, forecasts(AWKWARD), tmp_path, suffix=suffix)
    assert (bands["lower"] <= bands["upper"]).all()
    assert 0 < bands["fallback"].mean() < 1
    assert 0 < bands["out_of_range"].mean() < 1


def test_several_streams_are_served_alike(folder, tmp_path):
    only = {"SPY": {"scale": 3.0, "spread": 0.0, "regime": None}}
    publish(folder, stream("a", "1"), stream("a", "5d", symbols=only), stream("b", anchor="band"))
    rows = forecasts(["SPY", "TLT"]).assign(
        model=["a", "a", "b"] * 100, horizon=["1", "5d", "5"] * 100
    )
    assert not assert_same_bands(folder, rows, tmp_path)["stale"].any()


def test_sql_gives_null_where_the_reader_gives_an_error(folder, tmp_path):
    publish(folder, stream("a", spread="scale", spread_weight=1.0), stream("b", anchor="band"))
    good = {"model": "a", "symbol": "SPY", "prediction": 0.0, "lower": 0, "upper": 1, "scale": 1}
    faults = [
        {"model": "c"},
        {"model": None},
        {"prediction": None},
        {"prediction": np.inf},
        {"scale": -1},
        {"model": "b", "lower": None},
    ]
    joined = by_sql(folder, pd.DataFrame([good | fault for fault in [{}, *faults]]), tmp_path)
    assert joined[["band_lower", "band_upper"]].iloc[0].tolist() == [-2, 4]
    assert joined[["band_lower", "band_upper"]].iloc[1:].isna().all(axis=None)
    assert len(joined) == 7

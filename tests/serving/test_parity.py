import duckdb
import numpy as np
import pandas as pd
import pytest

from tests.serving.artifacts import conditional, level, offsets, publish, stream
from tests.serving.parity import assert_close, assert_same_bands, by_sql, requests
from trueband.errors import InputError
from trueband.registry.versions import Registry
from trueband.serving.reader import load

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


def whole_forecasts(rows=200):
    """Rows that each leave out some inputs. Horizons are named, so that no time decides one."""
    random = np.random.default_rng(1)
    issued = pd.Timestamp("2024-01-25") + pd.to_timedelta(random.integers(0, 2000, rows), "h")
    frame = forecasts(AWKWARD, rows).assign(time=issued, horizon="5")
    frame["target_time"] = issued + pd.Timedelta("31h")
    frame[["q0.05", "q0.1", "q0.9"]] = random.normal([-2, -1, 3], size=(rows, 3))
    frame["heat"] = random.normal(1, 4, rows)
    frame["shop's kind"] = random.choice(["1.0", "true", "it's", "other"], rows)
    for columns in (["time"], ["heat"], ["shop's kind"], ["lower", "upper"], ["prediction"]):
        frame.loc[random.random(rows) < 0.15, columns] = None
    frame.loc[random.random(rows) < 0.6, "target_time"] = None
    frame.loc[random.random(rows) < 0.5, ["q0.05", "q0.1", "q0.9"]] = None
    return frame.dropna(subset=["prediction", "lower"], how="all")


@pytest.mark.parametrize(
    ("fit", "suffix"),
    [
        ({"zeros": True, "lead": {"count": 7, "unit": "weekdays"}}, ".csv"),
        ({"bounds": {"floor": -1.0, "cap": 4.0}}, ".parquet"),
        ({"lead": {"count": 1, "unit": "months"}, "conditional": {"widen_only": True}}, ".csv"),
    ],
)
def test_every_term_of_the_default_is_served_alike(folder, tmp_path, fit, suffix):
    publish(folder, conditional("o'brien $x", symbols=AWKWARD, **fit))
    if "bounds" in fit:
        Registry(folder).widen(1.5, "gap", "2999-01-01")
    levels = [0.0001, 0.3, 0.5, 0.99]
    bands = assert_same_bands(folder, whole_forecasts(), tmp_path, 0.85, suffix, levels)
    assert 0 < bands["fallback"].mean() < 1
    assert 0 < bands["provisional"].mean() < 1


def test_offsets_give_quantiles_alike_beside_the_default(folder, tmp_path):
    record = {"levels": [0.05, 0.1, 0.5, 0.9], "starts": ["quantile", "lower", "midpoint", "upper"]}
    record |= {"pooled": [-1.0, -0.5, 0.1, 0.7], "groups": {"low": [-2.0, -1.0, 0.0, 0.2]}}
    levels = [level(groups={"low": offsets(3.0)})]
    fit = {"anchor": "band", "group_by": "regime", "levels": levels, "bounds": {"floor": -3.0}}
    publish(folder, stream("a", quantiles=record, **fit), conditional("b"))
    Registry(folder).widen(1.5, "gap", "2999-01-01")
    rows = whole_forecasts().dropna(subset="lower").replace({"symbol": {"T": "SPY"}})
    rows["model"] = np.where(np.arange(len(rows)) % 2, "a", "b")
    assert_same_bands(folder, rows, tmp_path, quantiles=[0.01, 0.5, 0.8])


def test_the_usual_query_reads_whichever_inputs_the_table_has(folder, tmp_path):
    publish(folder, conditional(symbols=AWKWARD))
    rows = whole_forecasts(40).dropna(subset="prediction")
    for table in (rows, rows[["symbol", "prediction"]]):
        joined, expected = by_sql(folder, table, tmp_path), load(folder).bands(table)
        assert list(joined)[: table.shape[1] + 2] == [*table, "id", "band_fallback"]
        assert_close(joined, expected, ["band_lower", "band_upper", "band_fallback"], 1e-10)


def test_a_query_outlasts_a_refit_and_refuses_a_table_of_another_form(folder, tmp_path):
    rows = whole_forecasts(40).dropna(subset="prediction")
    publish(folder, conditional(zeros=True))
    by_sql(folder, rows, tmp_path)
    first = (tmp_path / "rules.sql").read_text()
    changed = {"scale": {"size": 0.2}, "shift": {}, "calendar": {}, "numbers": {}, "stretch": 0.5}
    publish(folder, conditional(conditional=changed))
    joined = by_sql(folder, rows, tmp_path, query=first)
    assert_close(joined, load(folder).bands(rows), ["band_lower", "band_fallback"], 1e-10)
    publish(folder, conditional(conditional={"blends": False}))
    with pytest.raises(duckdb.Error, match="use its new query"):
        by_sql(folder, rows, tmp_path, query=first)


def test_sql_gives_null_where_the_default_refuses_a_row(folder, tmp_path):
    publish(folder, conditional())
    good = {"symbol": "SPY", "prediction": 1.0, "time": "2024-03-04T09:00+09:00", "heat": "1"}
    faults = [{"prediction": None}, {"prediction": np.inf}, {"scale": -1}, {"lower": np.inf}]
    faults += [{"time": "noon"}, {"heat": "high"}, {"heat": "inf"}]
    rows = pd.DataFrame([good | fault for fault in [{}, *faults]])
    joined, (first, *others) = by_sql(folder, rows, tmp_path), requests(rows, ["heat"])
    assert joined["band_upper"].iloc[0] == pytest.approx(load(folder).band(**first).upper)
    assert joined["band_upper"].iloc[1:].isna().all()
    for row in others:
        with pytest.raises(InputError):
            load(folder).band(**row)

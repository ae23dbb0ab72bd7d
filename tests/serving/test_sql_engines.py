"""One exported query, unedited, on DuckDB and on a real PostgreSQL."""

from dataclasses import replace
from decimal import Decimal
from functools import partial

import duckdb
import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa

from tests.long import long
from tests.serving.artifacts import candidate, conditional, publish, stream
from tests.serving.parity import COMPARED, assert_close, by_postgres, by_sql
from tests.serving.test_parity import AWKWARD, whole_forecasts
from trueband.registry.versions import Pointer, Registry
from trueband.serving.expressions import SQL, Expression, write
from trueband.serving.reader import load

COLUMNS = [f"band_{name}" for name in COMPARED]
SYMBOLS = {"7203": {"scale": 1.0, "spread": 0.0}, "8.0": {"scale": 2.0, "spread": 0.0}}


@pytest.fixture(params=["duckdb", "postgresql"])
def joined(request, folder, tmp_path):
    run = by_sql
    if request.param == "postgresql":
        run = partial(by_postgres, request.getfixturevalue("postgres")[1])
    return lambda rows, *options: run(folder, rows, tmp_path, options=options)


def test_names_that_are_numbers_are_read_as_in_python(folder, joined):
    publish(folder, *(stream("2", it, symbols=SYMBOLS) for it in ("5", "5d")))
    numbers = pd.DataFrame({"model": 2.0, "horizon": 5.0, "symbol": [7203.0, 8.0, np.nan]})
    texts = pd.DataFrame({"horizon": ["5.0", " 05", "5 D"], "symbol": ["7203.0", "8.0", "7203"]})
    for rows, fallbacks in [(numbers, [False, True, True]), (texts, [True, False, False])]:
        rows["prediction"] = 0.0
        found = joined(rows)
        bands = [load(folder).band(**row) for row in rows.to_dict("records")]
        assert found["band_fallback"].tolist() == [it.fallback for it in bands] == fallbacks
        assert found["band_upper"].tolist() == [it.upper for it in bands]


def test_aliases_stale_symbols_and_one_widened_model(folder, joined):
    made = candidate(stream("v1", stale_symbols=["TLT"]), stream("v2"))
    aliases = {"champion": "v2", "old": "v1", "next": "v3"}
    Registry(folder).publish(replace(made, aliases=aliases), expected=Pointer(None))
    Registry(folder).widen(3, "gap", "2999-01-01", model="champion")
    models = ["v1", "old", "v2", "champion", None, "", "next", "other", "v1"]
    found = joined(pd.DataFrame({"model": models, "symbol": "TLT", "prediction": 0.0}))
    np.testing.assert_array_equal(found["band_upper"], [4, 4, 10, 10, 10, 10, np.nan, np.nan, 4])
    assert found["band_stale"].tolist()[:6] == [True, True, False, False, False, False]


@pytest.mark.parametrize("kind", [pytest.param(it, marks=long) for it in ("amounts", "counts")])
def test_the_default_with_quantiles_and_shortfall(folder, joined, kind):
    publish(folder, conditional("o'brien $x", symbols=AWKWARD, zeros=kind == "counts"))
    Registry(folder).widen(1.5, "gap", "2999-01-01")
    rows = whole_forecasts(60)
    found = joined(rows, "--quantile", 0.01, "--shortfall", 0.025)
    expected = load(folder).bands(rows, quantiles=0.01, shortfall=0.025)
    added = ["quantile_0.01", "shortfall_0.025", "band_extrapolated"]
    assert list(found)[: rows.shape[1]] == list(rows)
    assert_close(found, expected, [*COLUMNS, *added], 1e-9)


def test_a_bad_row_gets_a_null_band_and_fails_no_other(folder, joined):
    publish(folder, conditional())
    good = {"symbol": "SPY", "prediction": 1.0, "time": "2024-02-29T09:00+09:00", "heat": "1"}
    faults = [{"prediction": None}, {"prediction": np.inf}, {"scale": -1}, {"lower": -np.inf}]
    faults += [{"time": "2023-02-29"}, {"time": "noon"}, {"heat": "high"}, {"heat": "1e999"}]
    found = joined(pd.DataFrame([good | fault for fault in [{}, {}, *faults]]), "--shortfall", 0.1)
    forecast = load(folder).distribution("SPY", 1.0, time=good["time"], features={"heat": 1})
    assert found["band_upper"].iloc[0] == pytest.approx(forecast.band().upper)
    assert found["shortfall_0.1"].iloc[0] == pytest.approx(forecast.shortfall(0.1))
    assert found["band_upper"].notna().tolist() == [True, True] + [False] * len(faults)


def test_postgresql_reads_numerics_and_refuses_a_table_of_another_form(folder, tmp_path, postgres):
    publish(folder, stream(symbols=SYMBOLS))
    rows = pd.DataFrame({"symbol": ["7203"], "prediction": [Decimal(0)]})
    by_postgres(postgres[1], folder, rows, tmp_path)
    query = (tmp_path / "rules.sql").read_text()
    with postgres[1].connect() as connection:
        run = connection.exec_driver_sql
        run("alter table forecasts alter symbol type numeric(8, 2) using cast(symbol as numeric)")
        assert run(query).one().band_upper == 2
        run("update trueband_rules set anchor = 'model'")
        with pytest.raises(sa.exc.DataError, match="use its new query"):
            run(query)


@pytest.mark.parametrize("count", [2, 3, 7, 16, 25])
def test_the_sort_sorts(count):
    values = pd.DataFrame(np.random.default_rng(0).normal(size=(500, count))).add_prefix("x")
    written = write(dict(zip(values, SQL.sort(list(map(Expression, values))), strict=True)))
    table = duckdb.from_df(values)
    for step in written.steps:
        table = table.select(", ".join(["*", *(f"{it} as {name}" for name, it in step.items())]))
    found = table.select(", ".join(written.outputs.values())).df()
    np.testing.assert_array_equal(found, np.sort(values))

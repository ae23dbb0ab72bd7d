"""`query` on files, and the layouts that have no plain header."""

import pytest

from tests.inputs.samples import assert_same_log, make_log, saved, values
from trueband.errors import InputError
from trueband.inputs.read import read_forecasts, read_prices
from trueband.settings.project import ProjectFolder
from trueband.settings.source import Source

LOG = make_log()
SERIES = """Closing prices
SYMBOL, SERIES, DATE1, LAST
0005, EQ, 2024-03-04, 52.1
0005, N1, 2024-03-04, 991.5
NA, EQ, 2024-03-04, 20.4
"""
ROWS = "2024-01-02,1,,2024-01-03,5\n2024-01-03,2,,,\n"
QUOTES = [("0005 HK", "2024-01-02", 1), ("0005 HK", "2024-01-03", 2), ("T US", "2024-01-03", 5)]


def test_a_query_filters_and_renames_and_rows_keep_their_lines(tmp_path):
    query = "select symbol, date1 as date, last as close from source where series = 'EQ';"
    table = read_prices(saved(tmp_path, SERIES, query=query))
    assert values(table, "symbol", "price", "file", "line") == [
        ("0005", 52.1, "data.csv", 3),
        ("NA", 20.4, "data.csv", 5),
    ]


def test_rows_that_a_query_combines_are_counted_from_one(tmp_path):
    query = "select date1 as date, max(last::double) as close from source group by all"
    table = read_prices(saved(tmp_path, SERIES, query=query))
    assert values(table, "price", "line") == [(991.5, 1)]
    assert table.rows["file"][0].startswith("the query on ")


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "json"])
def test_a_query_runs_on_each_format(tmp_path, suffix):
    path = tmp_path / f"log.{suffix}"
    options = {"orient": "records", "date_format": "iso"} if suffix == "json" else {"index": False}
    getattr(LOG, "to_excel" if suffix == "xlsx" else f"to_{suffix}")(path, **options)
    query = "select * from source where symbol <> 'T' and outcome is not null"
    table = read_forecasts(Source(source=str(path), query=query))
    assert_same_log(table, LOG[LOG["symbol"] != "T"].dropna())
    assert list(table.output(table.rows[[]])) == list(LOG)
    assert read_forecasts(Source(source=str(path), query=f"{query} and false")).rows.empty


def test_a_query_keeps_two_levels_of_columns(tmp_path):
    text = LOG.pivot(index="time", columns="symbol").to_csv()
    source = saved(tmp_path, text, query="select * from source where time >= '2024-01-22'")
    assert_same_log(read_forecasts(source), LOG[LOG["time"] >= "2024-01-22"])


@pytest.mark.parametrize(
    "options",
    [
        {"query": "select column0 as date, column2 as close from source"},
        {"columns": {"time": "column0", "close": "column2"}},
    ],
)
def test_files_with_no_header(tmp_path, options):
    saved(tmp_path, "20240102;LOW;1,5\n20240103;LOW;2,5\n", "0005.csv")
    saved(tmp_path, "20240102;HIGH;3,5\n", "T.csv")
    table = read_prices(Source(source=str(tmp_path), **options))
    assert values(table, "symbol", "price", "line") == [
        ("0005", 1.5, 1),
        ("0005", 2.5, 2),
        ("T", 3.5, 1),
    ]


@pytest.mark.parametrize(
    "header",
    [
        "Prices\n0005 HK,,,T US,\nDate,PX_LAST,,Date,PX_LAST\n",
        "Date,0005 HK,,Date,T US\n",
        "Date,0005 HK,,Date.1,T US\n",
        ",0005 HK,,,T US\n",
        "0005 HK,,,T US,\n",
    ],
)
def test_a_date_column_for_each_symbol(tmp_path, header):
    table = read_prices(saved(tmp_path, header + ROWS))
    assert sorted(values(table, "symbol", "time", "price")) == QUOTES


def test_symbols_above_fields_that_repeat(tmp_path):
    table = read_prices(saved(tmp_path, ",A,B\nDates,PX_LAST,PX_LAST\n2024-01-02,1,2\n"))
    assert values(table, "symbol", "price") == [("A", 1), ("B", 2)]


def test_date_columns_with_no_symbols_get_advice_that_works(tmp_path):
    text = "Date,Close,,Date,Close\n" + ROWS
    with pytest.raises(InputError, match="2 columns named `Date`") as caught:
        read_prices(saved(tmp_path, text))
    query = str(caught.value).partition("so on: ")[2].partition(". ")[0]
    table = read_prices(saved(tmp_path, text, query=query))
    assert values(table, "symbol", "price") == [("A", 1), ("A", 2), ("B", 5)]


@pytest.mark.parametrize(
    "query", ["select * from log", "select nothing from source", "selct", "from '{}'"]
)
def test_a_query_that_fails_lists_the_columns(tmp_path, query):
    with pytest.raises(InputError, match="table `source`, with the columns `SYMBOL`, `SERIES`"):
        read_prices(saved(tmp_path, SERIES, query=query.format(tmp_path / "data.csv")))


def test_a_databases_query_is_not_run_on_the_file_beside_it(tmp_path):
    section = '[{}]\nsource = "{}"\nquery = "select * from log"\n'
    text = section.format("forecasts", "log.duckdb") + section.format("prices", "prices.csv")
    saved(tmp_path, text, "trueband.toml")
    settings = ProjectFolder.open(tmp_path).settings
    assert (settings.forecasts.query, settings.prices.query) == ("select * from log", None)

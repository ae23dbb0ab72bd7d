"""Files, folders and tables in memory."""

import os
from datetime import datetime
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tests.inputs.samples import assert_same_log, make_log, saved, values
from trueband.errors import InputError, StoreError
from trueband.inputs import limits
from trueband.inputs.read import read_forecasts, read_prices
from trueband.inputs.sources import signature
from trueband.settings.source import Source

LOG = make_log()
SINCE = datetime(2024, 1, 22)
TABLES = {
    "pandas": lambda log: log,
    "indexed": lambda log: log.set_index(["time", "symbol"]),
    "nullable": lambda log: log.convert_dtypes(),
    "arrow-backed": lambda log: log.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda log: log.assign(time=log["time"].dt.date).astype(object),
    "categories": lambda log: log.astype({"symbol": "category", "time": "category"}),
    "zoned": lambda log: log.assign(time=log["time"].dt.tz_localize("Asia/Tokyo")),
    "decimals": lambda log: log.assign(prediction=log["prediction"].map(str).map(Decimal)),
    "polars": lambda log: pl.from_pandas(log).cast({"time": pl.Date, "symbol": pl.Categorical}),
    "polars text": lambda log: pl.from_pandas(log),
    "lazy polars": lambda log: pl.from_pandas(log).lazy(),
    "arrow": pa.table,
}


@pytest.mark.parametrize("kind", TABLES)
def test_tables_in_memory(kind):
    assert_same_log(read_forecasts(TABLES[kind](LOG)), LOG)


def test_the_callers_frame_is_left_alone():
    frame = LOG.rename(columns={"prediction": "signal"}).set_index("time")
    before = frame.copy()
    table = read_forecasts(frame, columns={"prediction": "signal"})
    table.rows.loc[0, "prediction"] = 99
    table.output(table.rows[["line"]])
    pd.testing.assert_frame_equal(frame, before)


def write(log, path):
    if path.suffix == ".duckdb":
        with duckdb.connect(path) as connection:
            connection.from_df(log).create("log")
    elif path.suffix == ".db":
        log.to_sql("log", f"sqlite:///{path}", index=False)
    elif path.suffix == ".parquet":
        log.to_parquet(path, row_group_size=10)
    else:
        (log.to_excel if path.suffix == ".xlsx" else log.to_csv)(path, index=False)
    return path


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "parquet", "xlsx", "duckdb", "db"])
def test_each_format_whole_and_from_a_date(tmp_path, suffix):
    path = write(LOG, tmp_path / f"my log 50%.{suffix}")
    assert_same_log(read_forecasts(path.name, folder=tmp_path), LOG)
    assert_same_log(read_forecasts(path, since=SINCE), LOG[LOG["time"] >= SINCE])
    assert read_forecasts(path, since=datetime(2030, 1, 1)).accepted().empty


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx", "duckdb", "db"])
def test_a_numeric_symbol_is_the_same_in_each_format(tmp_path, suffix):
    path = write(make_log(1, [7203, 5], pending=0), tmp_path / f"log.{suffix}")
    assert values(read_forecasts(path), "symbol") == ["7203", "5"]


def test_parquet_before_the_date_is_not_loaded_and_rows_keep_their_numbers(tmp_path, monkeypatch):
    path = write(LOG, tmp_path / "log.parquet")
    monkeypatch.setitem(limits.LIMITS, "rows", 30)
    assert values(read_forecasts(path, since=SINCE), "line") == list(range(71, 101))


def test_a_bad_row_before_the_date_is_left_out(tmp_path):
    source = saved(tmp_path, "date,close\n2024-01-02,oops\n2024-01-22,1\n")
    assert values(read_prices(source, since=SINCE), "price") == [1]


def test_a_workbooks_table_is_found_below_a_title_on_any_sheet(tmp_path):
    path = tmp_path / "log.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Read me": ["Returns"]}).to_excel(book, sheet_name="Notes", index=False)
        LOG.to_excel(book, sheet_name="Log", startrow=3, startcol=1, index=False)
    table = read_forecasts(path)
    assert_same_log(table, LOG)
    assert table.rows["line"][0] == 5
    with pd.ExcelWriter(path, mode="a") as book:
        LOG.head(5).to_excel(book, sheet_name="Old", index=False)
    with pytest.raises(InputError, match=r"`Log`, `Old`.*--sheet"):
        read_forecasts(path)
    assert_same_log(read_forecasts(Source(source=str(path), sheet="Old")), LOG.head(5))


def test_a_file_a_ticker(tmp_path):
    saved(tmp_path, "Date,Close\n2024-01-02,1.5\n", "BRK.B.csv")
    saved(tmp_path, "Datum;Schluss\n13.01.2024;2,5\n", "eu/NA.CSV")
    for clutter in ("notes.txt", "_SUCCESS", ".hidden.csv", "~$open.xlsx"):
        saved(tmp_path, "clutter", clutter)
    assert values(read_prices(tmp_path), "symbol", "price", "file") == [
        ("BRK.B", 1.5, "BRK.B.csv"),
        ("NA", 2.5, "eu/NA.CSV"),
    ]
    assert values(read_prices("B*.csv", folder=tmp_path), "symbol") == ["BRK.B"]
    assert values(read_prices(tmp_path / "BRK.B.csv"), "symbol") == ["series"]


def test_daily_files_are_one_series_and_the_last_may_lack_outcomes(tmp_path):
    saved(tmp_path, "date,pred,real\n2024-01-02,1,2\n", "log_2024-01-02.csv")
    saved(tmp_path, "date,pred\n2024-01-03,3\n", "log_2024-01-03.csv")
    table = read_forecasts(tmp_path, columns={"outcome": "real"})
    assert values(table, "symbol", "outcome") == [("series", 2), ("series", None)]


@pytest.mark.parametrize("partition", ["symbol", "time"])
def test_a_partitioned_data_set(tmp_path, partition):
    LOG.to_parquet(tmp_path / "log", partition_cols=[partition])
    assert_same_log(read_forecasts(tmp_path / "log"), LOG)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("gone.csv", "does not exist"),
        ("gone.duckdb", "does not exist"),
        ("*.csv", "holds no"),
        ("${UNSET_FOLDER}/a.csv", "UNSET_FOLDER"),
        ([1], "Cannot read a list"),
    ],
)
def test_a_source_that_is_not_there(tmp_path, source, message):
    with pytest.raises(InputError, match=message):
        read_forecasts(source, folder=tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("limit", limits.LIMITS)
def test_each_limit_refuses(tmp_path, monkeypatch, limit):
    for model in "ab":
        write(LOG.assign(model=model), tmp_path / f"{model}.csv")
    monkeypatch.setitem(limits.LIMITS, limit, 1)
    with pytest.raises(InputError, match=f"limit of 1 {limit}"):
        read_forecasts(tmp_path)


def test_the_signature_follows_the_files_and_the_settings(tmp_path):
    folder = Source(source=".")
    saved(tmp_path, "a", "A.csv")
    seen = [signature(folder, tmp_path)]
    assert signature(folder, tmp_path) == seen[0]
    for name in ("A.csv", "B.csv"):
        saved(tmp_path, "ab", name)
        seen.append(signature(folder, tmp_path))
    seen.append(signature(Source(source=".", decimal=","), tmp_path))
    assert len(set(seen)) == 4
    assert signature(Source(source="log.duckdb"), tmp_path) is None


def test_s3(s3):
    for key in ("prices/NA.csv", "prices/T.csv", "prices/old/F.csv", "prices2/X.csv"):
        s3.put_object(Bucket="inputs", Key=key, Body=b"date,close\n2024-01-02,1\n")
    s3.put_object(Bucket="inputs", Key="log.parquet", Body=LOG.to_parquet())
    assert_same_log(read_forecasts("s3://inputs/log.parquet"), LOG)
    assert values(read_prices("s3://inputs/prices"), "symbol") == ["NA", "T", "F"]
    assert values(read_prices("s3://inputs/prices/*.csv"), "symbol") == ["NA", "T"]
    before = signature(Source(source="s3://inputs/prices/"), None)
    s3.put_object(Bucket="inputs", Key="prices/T.csv", Body=b"date,close\n2024-01-02,2\n")
    assert signature(Source(source="s3://inputs/prices/"), None) != before
    with pytest.raises(StoreError, match="s3://missing/log"):
        read_prices("s3://missing/log")


@pytest.mark.parametrize(
    ("address", "found"),
    [("logs", "ABCD"), ("logs/**/*.csv", "ABCD"), ("logs/*/*.csv", "BD"), ("l*/[A-C].csv", "A")],
)
def test_s3_lists_what_a_local_folder_does(s3, tmp_path, address, found):
    folder = tmp_path / "desk [1]"
    for key in ("A.csv", "x/B.csv", "x/y/C.csv", "z/D.csv", "_old/E.csv", "x/notes.txt"):
        saved(folder, "date,close\n2024-01-02,1\n", f"logs/{key}")
        s3.upload_file(folder / "logs" / key, "inputs", f"logs/{key}")
    local = values(read_prices(address, folder=folder), "symbol", "file")
    assert "".join(symbol for symbol, _ in local) == found
    assert values(read_prices(f"s3://inputs/{address}"), "symbol", "file") == local


def test_links_are_followed(tmp_path):
    saved(tmp_path, "date,close\n2024-01-02,1\n", "kept/A.csv")
    (tmp_path / "view").mkdir()
    (tmp_path / "view/B.csv").symlink_to(tmp_path / "kept/A.csv")
    (tmp_path / "view/linked").symlink_to(tmp_path / "kept")
    assert values(read_prices("view/*/*.csv", folder=tmp_path), "symbol") == ["A"]
    assert values(read_prices("view", folder=tmp_path), "symbol") == ["B"]
    before = signature(Source(source="view"), tmp_path)
    os.utime(tmp_path / "kept/A.csv", (0, 0))
    assert signature(Source(source="view"), tmp_path) != before


@pytest.mark.parametrize("index", [["time", "symbol"], ["symbol", "time"]])
def test_a_workbook_with_a_two_level_index(tmp_path, index):
    LOG.set_index(index).sort_index().to_excel(tmp_path / "log.xlsx")
    assert_same_log(read_forecasts(tmp_path / "log.xlsx"), LOG)


@pytest.mark.parametrize("suffix", ["xlsx", "csv"])
@pytest.mark.parametrize("layout", ["fields first", "symbols first", "no names"])
def test_two_levels_of_columns(tmp_path, suffix, layout):
    frame = LOG.pivot(index="time", columns="symbol")
    if layout == "symbols first":
        frame = frame.swaplevel(axis=1).sort_index(axis=1)
    elif layout == "no names":
        frame = frame.rename_axis(index=None, columns=[None, None])
    (frame.to_excel if suffix == "xlsx" else frame.to_csv)(tmp_path / f"log.{suffix}")
    assert_same_log(read_forecasts(tmp_path / f"log.{suffix}"), LOG)

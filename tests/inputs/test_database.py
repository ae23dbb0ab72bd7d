import logging
import traceback
from datetime import datetime

import duckdb
import pandas as pd
import pytest
import sqlalchemy as sa
from click.testing import CliRunner

import trueband
from tests.inputs.samples import assert_same_log, make_log
from trueband.cli.main import main
from trueband.errors import InputError, StoreError
from trueband.inputs import database, limits
from trueband.inputs.address import shown
from trueband.inputs.read import read_forecasts
from trueband.settings.project import ProjectFolder
from trueband.settings.source import Source

LOG = make_log()
SINCE = datetime(2024, 1, 22)


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(database, "FIRST_WAIT", 0)


@pytest.mark.parametrize("time", [sa.Date(), sa.DateTime(), sa.DateTime(timezone=True), sa.Text()])
def test_postgres_sends_only_rows_from_the_date_on(postgres, monkeypatch, time):
    address, engine = postgres
    log = LOG.rename(columns={"time": "Trade Date"})
    if isinstance(time, sa.Text):
        log = log.astype({"Trade Date": str})
    elif getattr(time, "timezone", False):
        log["Trade Date"] = log["Trade Date"].dt.tz_localize("UTC")
    log.to_sql("My Log", engine, dtype={"Trade Date": time, "prediction": sa.Numeric(8, 4)})
    assert_same_log(read_forecasts(address), LOG)
    monkeypatch.setitem(limits.LIMITS, "rows", 30)
    source = Source(source=address, table="public.My Log")
    assert_same_log(read_forecasts(source, since=SINCE), LOG[LOG["time"] >= SINCE])


@pytest.mark.parametrize("where", ["postgres", "duckdb"])
def test_a_query_and_the_choice_of_a_table(request, tmp_path, where):
    if where == "postgres":
        address, engine = request.getfixturevalue("postgres")
        for name in ("log", "other"):
            LOG.to_sql(name, engine)
    else:
        address = str(tmp_path / "log.duckdb")
        with duckdb.connect(address) as connection:
            for name in ("log", "other"):
                connection.from_df(LOG).create(name)
    query = """select time::date as day, symbol, prediction, outcome from log
        where symbol like 'N%' and ':a' = ':a' -- only NA"""
    table = read_forecasts(Source(source=address, query=query), since=SINCE)
    assert_same_log(table, LOG[(LOG["symbol"] == "NA") & (LOG["time"] >= SINCE)])
    for options, message in [
        ({}, "`log`, `other`.*--table"),
        ({"table": "logs"}, "Did you mean `log`"),
        ({"table": 'main.log"; drop table log; --'}, "Cannot read"),
        ({"query": "select nothing from log"}, "nothing"),
    ]:
        with pytest.raises(InputError, match=message):
            read_forecasts(Source(source=address, **options))
    assert_same_log(read_forecasts(Source(source=address, table="LOG")), LOG)


def test_a_dropped_connection_is_tried_again(postgres):
    address, engine = postgres
    LOG.to_sql("log", engine)
    with engine.begin() as connection:
        connection.exec_driver_sql("create sequence calls")
    query = """select * from log
        where (select nextval('calls') > {} or pg_terminate_backend(pg_backend_pid()))"""
    assert_same_log(read_forecasts(Source(source=address, query=query.format(2))), LOG)
    with pytest.raises(StoreError, match="terminating connection"):
        read_forecasts(Source(source=address, query=query.format(99)))


def test_a_wrong_password_is_neither_tried_again_nor_shown(postgres):
    source = Source(source=postgres[0].replace("${DB_PASSWORD}", "hunter2"))
    with pytest.raises(InputError, match="password authentication failed") as caught:
        read_forecasts(source)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value)) + repr(source)


def test_a_password_typed_with_its_punctuation(postgres):
    address, engine = postgres
    LOG.to_sql("log", engine)
    assert_same_log(read_forecasts(address.replace("${DB_PASSWORD}", engine.url.password)), LOG)


def test_an_address_from_the_environment_is_shown_by_its_name(postgres, monkeypatch):
    _, engine = postgres
    LOG.to_sql("log", engine)
    monkeypatch.setenv("LOG_URL", engine.url.render_as_string(hide_password=False))
    table = read_forecasts("${LOG_URL}")
    assert (table.name, *table.rows["file"].cat.categories) == ("${LOG_URL}", "${LOG_URL}")


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("postgresql://me:a@b/c@db:5432/x", "postgresql://me:***@db:5432/x"),
        (
            "postgresql://me@db:5432/x?password=a&ssl=1",
            "postgresql://me@db:5432/x?password=***&ssl=1",
        ),
        (
            "mssql://?odbc_connect=UID%3Dme%3BPWD%3Da%3BX",
            "mssql://?odbc_connect=UID%3Dme%3BPWD%3D***%3BX",
        ),
        ("postgresql://me:${SECRET}@db/x", "postgresql://me:${SECRET}@db/x"),
        ("s3://bucket/key=1/a@b.csv", "s3://bucket/key=1/a@b.csv"),
    ],
)
def test_secrets_are_hidden(address, expected):
    assert shown(address) == expected


def test_a_missing_driver_is_named():
    with pytest.raises(InputError, match="needs a driver"):
        read_forecasts("nosuchdialect://127.0.0.1/log")


def test_init_keeps_the_password_out_of_the_project(postgres, tmp_path, monkeypatch):
    _, engine = postgres
    LOG.to_sql("log", engine)
    url = engine.url.render_as_string(hide_password=False)
    result = CliRunner().invoke(main, ["init", str(tmp_path), "--forecasts", url, "--table", "log"])
    assert "rd-71" not in result.output + (tmp_path / "trueband.toml").read_text()
    assert "Set TRUEBAND_FORECASTS_PASSWORD" in result.output
    monkeypatch.setenv("TRUEBAND_FORECASTS_PASSWORD", engine.url.password)
    assert_same_log(read_forecasts(ProjectFolder.open(tmp_path).settings.forecasts), LOG)


def test_csv_parquet_excel_and_postgres_give_the_same_bands(postgres, tmp_path):
    address, engine = postgres
    log = make_log(dates=200, pending=5)
    log.to_csv(tmp_path / "log.csv", index=False)
    log.to_parquet(tmp_path / "log.parquet")
    log.to_excel(tmp_path / "log.xlsx", index=False)
    log.to_sql("log", engine, index=False)
    expected = trueband.backtest(log)[["band_lower", "band_upper"]]
    assert expected.notna().all(axis=1).sum() > 100
    for source in [address, *sorted(tmp_path.iterdir())]:
        bands = trueband.backtest(source)[list(expected)]
        pd.testing.assert_frame_equal(bands, expected, check_exact=True)


def filled(request, tmp_path, where, log):
    """The address of a database whose one table is this log."""
    if where == "postgres":
        address, engine = request.getfixturevalue("postgres")
        log.to_sql("log", engine, index=False)
        return address
    if where == "sqlite":
        log.to_sql("log", f"sqlite:///{tmp_path}/desk.db", index=False)
    else:
        with duckdb.connect(tmp_path / "desk.db") as connection:
            connection.from_df(log).create("log")
    return str(tmp_path / "desk.db")


@pytest.mark.parametrize("where", ["postgres", "sqlite", "duckdb"])
def test_text_dates_that_change_their_spelling_are_all_pulled(request, tmp_path, where):
    log = make_log(90, ["A"])
    text = (
        log["time"]
        .dt.strftime("%Y-%m-%d")
        .where(log.index < 60, log["time"].dt.strftime("%m/%d/%Y"))
    )
    address = filled(request, tmp_path, where, log.assign(time=text))
    assert_same_log(read_forecasts(address, since=log["time"][30]), log[30:])


@pytest.mark.parametrize(
    ("where", "table"), [("postgres", "postgres.public.log"), ("duckdb", 'desk.main."log"')]
)
def test_a_table_named_with_its_database_and_schema(request, tmp_path, where, table):
    source = Source(source=filled(request, tmp_path, where, LOG), table=table)
    assert_same_log(read_forecasts(source), LOG)


@pytest.mark.parametrize("read_only", [True, False])
def test_a_duckdb_file_that_the_caller_has_open(request, tmp_path, read_only):
    address = filled(request, tmp_path, "duckdb", LOG)
    with duckdb.connect(address, read_only) as connection:
        connection.execute("set timezone = 'Asia/Tokyo'")
        assert_same_log(read_forecasts(address), LOG)
        assert connection.execute("select current_setting('timezone')").fetchone() == (
            "Asia/Tokyo",
        )
    with duckdb.connect(address, config={"threads": 1}) as connection:
        with pytest.raises(InputError, match="give the table itself"):
            read_forecasts(address)
        assert_same_log(read_forecasts(connection.table("log").df()), LOG)


@pytest.mark.parametrize("where", ["postgres", "sqlite"])
def test_a_locked_table_ends_in_one_timeout(request, tmp_path, monkeypatch, caplog, where):
    address = filled(request, tmp_path, where, LOG)
    if where == "postgres":
        engine, lock = request.getfixturevalue("postgres")[1], "lock table log"
    else:
        engine, lock = sa.create_engine(f"sqlite:///{address}"), "begin exclusive"
    monkeypatch.setattr(database, "LOCK_TIMEOUT", 0.05)
    monkeypatch.setattr(database, "log", logging.getLogger("retries"))
    with engine.connect() as writer:
        writer.exec_driver_sql(lock)
        for given, waited in [(None, 0.05), (0.02, 0.02)]:
            with pytest.raises(StoreError, match=f"locked after the timeout of {waited} s"):
                read_forecasts(Source(source=address, lock_timeout=given))
    assert "Trying again" not in caplog.text
    assert_same_log(read_forecasts(address), LOG)

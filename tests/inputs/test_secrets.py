"""A password or a variable's value stays out of sight, whatever shape the address has."""

import logging
import traceback
from urllib.parse import quote

import pytest
from click.testing import CliRunner

from tests.inputs.conftest import PASSWORD
from tests.inputs.samples import assert_same_log, make_log, saved
from trueband.cli.main import main
from trueband.errors import InputError, TruebandError
from trueband.inputs.address import expanded, scrubbed, shown
from trueband.inputs.read import read_forecasts
from trueband.settings.project import ProjectFolder, Settings

LOG = make_log()
READ = [
    '"postgresql://reader:{quoted}@127.0.0.1:{port}/postgres"',
    " postgres://reader:{quoted}@127.0.0.1:{port}/postgres\n",
    "jdbc:postgresql://127.0.0.1:{port}/postgres?user=reader&password={password}",
    "host=127.0.0.1 port={port} dbname=postgres user=reader password='{password}'",
]
REFUSED = [
    "postgresql://reader:{password}@127.0.0.1:{port}x/postgres",
    "postgresql:/reader:{password}@127.0.0.1:{port}/postgres",
    "nosuch://reader:{password}@127.0.0.1:{port}/postgres",
    "postgresql+nosuch://reader:{password}@127.0.0.1:{port}/postgres",
    "reader:{password}@127.0.0.1:{port}/postgres",
    "Server=127.0.0.1,{port};UID=reader;PWD={password}",
    "http://127.0.0.1:{port}/log.csv?token={password}",
    "host=127.0.0.1 port={port} dbname=postgres password={password} nosuch=1",
    "x" * 300 + " password={password}",
]


@pytest.mark.parametrize(
    ("address", "secret"),
    [
        ("postgresql://me:{}@127.0.0.1:5432/x", "a@b/c"),
        ("postgresql://me:{}@127.0.0.1/x", "a?b=c"),
        (' "jdbc:postgresql://me:{}@127.0.0.1/x"', "/ab"),
        ("postgresql:/me:{}@127.0.0.1/x", "ab"),
        ("me:{}@127.0.0.1/x", "ab"),
        ("postgresql://127.0.0.1:5432/x?password={}&ssl=1", "a@b;c"),
        ("'host=127.0.0.1 password={}'", "a b"),
        ("host=127.0.0.1 password = {} user=me", r"'a\' b=c'"),
        ("Server=127.0.0.1;Pwd={};Initial Catalog=x", "{a;b=c}"),
        ("mssql://?odbc_connect=UID%3Dme%3BPWD%3D{}%3BX", "a"),
        ("https://127.0.0.1/a.csv?v=1&X-Amz-Signature={}", "ab"),
        ("s3://me:{}@bucket/a.csv", "a/b"),
    ],
)
def test_a_secret_is_hidden_and_the_rest_is_shown(address, secret):
    assert shown(address.format(secret)) == address.format("***")
    assert shown(address.format("${SECRET}")) == address.format("${SECRET}")


@pytest.mark.parametrize(
    "address", ["s3://bucket/key=1/a@b.csv", "token=BTC/a.csv", "C:/me@work/a.csv", "a://me@b:1/c"]
)
def test_what_only_looks_like_a_secret(address):
    assert shown(address) == address


def test_other_libraries_text_is_scrubbed(monkeypatch):
    monkeypatch.setenv("URL", '"postgresql://me:p%40ss-word@127.0.0.1/x"')
    monkeypatch.setenv("PIN", "an")
    addresses = ["${URL}", "a://me:${PIN}@b/${UNSET}", "https://127.0.0.1/hooks/T0001ABCD"]
    text = "/a/postgresql:/me:p%40ss-word@127.0.0.1/x: p@ss-word and 'an', url: /hooks/T0001ABCD"
    assert scrubbed(text, addresses) == "/a/${URL}: *** and '${PIN}', url: /hooks/***"
    assert scrubbed(text, []) == text


def test_an_empty_variable_is_not_the_current_folder(monkeypatch):
    monkeypatch.setenv("URL", " ")
    with pytest.raises(InputError, match="is empty"):
        expanded("${URL}")


@pytest.mark.parametrize(
    "given",
    [
        {"forecasts": "postgresql://me:hunter2@127.0.0.1/x"},
        {"forecasts": {"source": {"password": "hunter2"}}},
        {"forecasts": {"source": "a.csv", "password": "hunter2"}},
        {"forecasts": {"source": "a.csv"}, "notify": {"url": "slack://hunter2"}},
    ],
)
def test_a_bad_setting_is_not_echoed(given):
    with pytest.raises(InputError) as caught:
        Settings.parse(given)
    assert "hunter2" not in str(caught.value)
    assert caught.value.__context__ is None


def spelt(shape, port, password=PASSWORD):
    return shape.format(port=port, password=password, quoted=quote(password, safe=""))


@pytest.mark.parametrize("shape", READ)
def test_common_shapes_are_read_and_init_saves_no_password(
    postgres, postgres_port, tmp_path, monkeypatch, shape
):
    LOG.to_sql("log", postgres[1])
    address = spelt(shape, postgres_port)
    monkeypatch.setenv("URL", address)
    assert_same_log(read_forecasts("${URL}"), LOG)
    result = CliRunner().invoke(main, ["init", str(tmp_path), "--forecasts", address])
    assert "rd-71" not in result.output + (tmp_path / "trueband.toml").read_text()
    monkeypatch.setenv("TRUEBAND_FORECASTS_PASSWORD", PASSWORD)
    assert_same_log(read_forecasts(ProjectFolder.open(tmp_path).settings.forecasts), LOG)


@pytest.mark.parametrize("shape", READ + REFUSED, ids=lambda shape: shape[:30])
def test_no_failure_shows_a_password(postgres_port, tmp_path, monkeypatch, caplog, shape):
    address = spelt(shape, postgres_port, "hunter2")
    monkeypatch.setenv("URL", address)
    caplog.set_level(logging.DEBUG)
    for given in ("${URL}", address):
        with pytest.raises((TruebandError, OSError)) as caught:
            read_forecasts(given, folder=tmp_path)
        assert caught.value.__context__ is None
        result = CliRunner().invoke(main, ["init", str(tmp_path), "--forecasts", given, "--json"])
        assert result.exit_code == 2
        seen = [*traceback.format_exception(caught.value), result.output, caplog.text]
        assert "hunter2" not in "".join(seen)


def test_a_path_from_the_environment_is_shown_by_its_name(tmp_path, monkeypatch):
    monkeypatch.setenv("LOG", saved(tmp_path, LOG.to_csv(), "hunter2.csv").source)
    table = read_forecasts("${LOG}")
    assert (table.name, *table.rows["file"].cat.categories) == ("${LOG}", "${LOG}")

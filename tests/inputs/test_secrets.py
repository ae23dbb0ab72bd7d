"""A password or a variable's value stays out of sight, whatever shape the address has."""

import pytest

from trueband.errors import InputError
from trueband.inputs.address import expanded, scrubbed, shown
from trueband.settings.project import Settings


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
        {"forecasts": {"source": "a.csv"}, "notify": ["slack://hunter2"]},
    ],
)
def test_a_bad_setting_is_not_echoed(given):
    with pytest.raises(InputError) as caught:
        Settings.parse(given)
    assert "hunter2" not in str(caught.value)
    assert caught.value.__context__ is None

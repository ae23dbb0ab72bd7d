import json

import pandas as pd
import pytest
from click.testing import CliRunner

import trueband
from tests.forecasters.panels import prices, wave
from trueband.cli.main import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    quotes = prices(symbols=3).rename(columns={"time": "date", "price": "adj_close"})
    quotes.to_csv("prices.csv", index=False)
    wave()[["value"]].rename_axis("step").to_csv("wave.csv")
    return lambda line: CliRunner().invoke(main, ["forecast", *line.split()])


def test_prices_give_a_log_that_backtests(run):
    reply = json.loads(run("--prices prices.csv --out log.parquet --json").stdout)
    assert (reply["symbols"], reply["pending"], reply["horizons"]) == (3, 15, ["5"])
    bands = trueband.backtest("log.parquet", method="cqr")
    assert len(bands) == reply["rows"]
    assert bands["band_lower"].tail(100).notna().all()


def test_series_take_several_horizons_and_options(run):
    result = run("--series wave.csv --model ridge --horizon 1,3 --option first_fit=300 --out l.csv")
    assert result.exit_code == 0
    assert pd.read_csv("l.csv")["horizon"].value_counts().to_dict() == {1: 101, 3: 101}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--out log.csv", "either --prices or --series"),
        ("--series wave.csv --out wave.csv", "is the input"),
        ("--series wave.csv --out log.doc", "ends in .parquet"),
        ("--series wave.csv --option lags --out log.csv", "NAME=VALUE"),
        ("--series wave.csv --model ridge --option first_fit=900 --out log.csv", "400 dates"),
    ],
)
def test_a_refusal_writes_nothing(run, tmp_path, line, message):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = run(line)
    assert result.exit_code == 2
    assert message in result.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before

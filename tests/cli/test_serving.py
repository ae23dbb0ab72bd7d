import json
import socket
from pathlib import Path

import pandas as pd
import pytest

from tests.serving.artifacts import level, offsets, publish, stream
from tests.serving.parity import invoke

SETTINGS = """
[forecasts]
source = "log.csv"
columns = {symbol = "Name", prediction = "mu", outcome = "happened"}
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TRUEBAND_TOKEN", raising=False)
    Path("trueband.toml").write_text(SETTINGS)
    publish(tmp_path)


def test_apply_knows_the_projects_columns_and_warns_of_early_and_unseen_rows():
    Path("new.csv").write_text("date,Name,mu\n2020-03-01,SPY,1\n2020-03-02,NEW,1\nEnd,,\n")
    result = invoke("apply", "new.csv", "--out", "out.csv", "--json")
    assert (
        json.loads(result.stdout).items() >= {"rows": 2, "fallback": 1, "before_as_of": 1}.items()
    )
    assert "1 row: dated before the version's as-of date, 2020-03-02" in result.stderr
    assert "1 row left out" in result.stderr
    written = pd.read_csv("out.csv")
    assert list(written)[:5] == ["date", "Name", "mu", "band_lower", "band_upper"]
    assert written["band_upper"].tolist() == [2, 5]


def test_apply_warns_of_a_forecast_out_of_range():
    publish(".", stream(expected_range={"symbols": {"SPY": 0.5}, "others": None}))
    Path("new.csv").write_text("symbol,prediction\nSPY,0.01\nSPY,187\n")
    assert "1 row: a forecast far beyond" in invoke("apply", "new.csv", "--out", "out.csv").stderr
    assert pd.read_csv("out.csv")["band_out_of_range"].tolist() == [False, True]


def test_apply_writes_nothing_when_a_row_is_bad():
    Path("new.csv").write_text("date,symbol,prediction\n2020-03-02,SPY,1\n2020-03-02,TLT,\n")
    result = invoke("apply", "new.csv", "--out", "out.csv")
    assert (result.exit_code, "line 3" in result.stderr) == (2, True)
    assert not Path("out.csv").exists()
    assert "is the input" in invoke("apply", "new.csv", "--out", "new.csv").stderr


def test_sets_are_lists_in_parquet_and_json_in_csv_and_cannot_be_exported():
    fit = {"anchor": "classes", "classes": ["a", "b"], "class_score": "lac"}
    publish(".", stream(**fit, levels=[level(offsets(0.0, 0.4))]))
    Path("new.csv").write_text("symbol,p_a,p_b\nSPY,0.3,0.7\nSPY,0.5,0.5\n")
    for out in ("out.csv", "out.parquet"):
        invoke("apply", "new.csv", "--out", out)
    assert pd.read_csv("out.csv")["band_set"].tolist() == ['["b"]', "[]"]
    assert pd.read_parquet("out.parquet")["band_set"].map(list).tolist() == [["b"], []]
    assert "Only bands" in invoke("export", "--out", "rules.csv").stderr


def test_export_says_which_columns_its_query_reads():
    assert "that has symbol, prediction" in invoke("export", "--out", "rules.csv").stdout
    assert Path("rules.sql").read_text().count("left join") == 3  # names, rules, and back to rows
    assert invoke("export", "--out", "rules.csv", "--columns", "ticker").exit_code == 2


def test_serve_explains_a_port_in_use():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = invoke("serve", "--port", taken.getsockname()[1])
    assert (result.exit_code, "Cannot listen" in result.stderr) == (2, True)


def banded(text, *options):
    """The upper offsets that `apply` gives, under a version whose offset is its horizon."""
    Path("new.csv").write_text(text)
    result = invoke("apply", "new.csv", "--out", "out.csv", *options)
    return result.stderr if result.exit_code else pd.read_csv("out.csv")["band_upper"].tolist()


def test_apply_counts_horizons_on_the_projects_calendar_if_the_version_has_none():
    steps = [
        stream(model="ETS", horizon=str(step), levels=[level(offsets(-step, step))])
        for step in range(1, 8)
    ]
    publish(".", *steps)
    cut = "unique_id,cutoff,ds,ETS\nSPY,2020-03-04,2020-03-10,0\nSPY,2020-03-04,2020-03-11,0\n"
    assert "--calendar" in banded(cut)
    assert banded(cut, "--calendar", "weekdays") == [4, 5]
    older = '[forecasts]\nsource = "log.csv"\ncolumns = {time = "cutoff", outcome_time = "ds"}'
    Path("trueband.toml").write_text(f'calendar = "days"\n{older}')
    assert banded(cut) == [6, 7]
    new = "unique_id,ds,ETS\nSPY,2020-03-08,0\nSPY,2020-03-09,0\n"
    assert banded(new) == [6, 7]
    assert banded(new, "--issued", "2020-03-07") == [1, 2]
    assert "--horizon" in banded(new, "--horizon", "1")

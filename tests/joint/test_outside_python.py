"""Totals and paths on files and over HTTP are those of Python."""

import json

import pandas as pd
import pytest
from click.testing import CliRunner
from fastapi.testclient import TestClient

from tests.joint.conftest import forecasts
from trueband.cli.main import main
from trueband.registry.versions import Pointer, Registry
from trueband.serving.reader import Following
from trueband.serving.served_log import ServedLog
from trueband.serving.server import create_app

ROWS = forecasts(range(2), (3, 1, 2))


@pytest.fixture
def store(panel, tmp_path):
    Registry(tmp_path / "store").publish(panel.artifact, expected=Pointer(None))
    return tmp_path / "store"


@pytest.fixture
def run(store, tmp_path):
    frame = pd.DataFrame(ROWS).assign(units=[2, 2, 2, -1, -1, -1], region="north")
    frame.rename(columns={"symbol": "ticker"}).to_csv(tmp_path / "new.csv", index=False)

    def run(name, *options, code=0):
        words = [name, tmp_path / "new.csv", "--store", store, "--project", tmp_path, *options]
        result = CliRunner().invoke(main, [*map(str, words), "--json"], catch_exceptions=False)
        assert result.exit_code == code, result.output
        return json.loads(result.stdout)

    return run


def test_the_totals_of_a_file(panel, run):
    asked = "--weights", "units", "--quantile", 0.01, "--shortfall", 0.025, "--coverage", 0.9
    (row,), own = run("total", *asked)["totals"], panel.total(ROWS, {"s0": 2, "s1": -1})
    found = [row[it] for it in ("band_lower", "band_upper", "quantile_0.01", "shortfall_0.025")]
    assert found == pytest.approx([*own.band(0.9)[:2], own.quantile(0.01), own.shortfall(0.025)])
    _, second = run("total", "--per", "symbol", "--per", "region")["totals"]
    assert (second["symbol"], second["region"], second["forecasts"]) == ("s1", "north", 3)
    assert second["band_upper"] == pytest.approx(panel.total(ROWS[3:]).band().upper)
    assert "nope" in run("total", "--per", "nope", code=2)["error"]
    assert "nope" in run("total", "--weights", "nope", code=2)["error"]


def test_the_paths_of_a_file_keep_its_rows(panel, run, tmp_path):
    run("path", "--out", tmp_path / "paths.csv", "--coverage", 0.9)
    rows, own = pd.read_csv(tmp_path / "paths.csv"), panel.path("s1", [0, 0, 0], 0.9)
    assert rows["horizon"].tolist() == [3, 1, 2] * 2
    assert rows["band_upper"][[4, 5, 3]].tolist() == pytest.approx(own.upper)
    assert rows["band_coverage"][3] == pytest.approx(own.band_coverage)


@pytest.fixture
def client(store, tmp_path):
    following = Following(store, poll_seconds=600)
    yield TestClient(create_app(following, log=ServedLog(tmp_path / "served")))
    following.close()


def test_a_total_and_a_path_over_http(panel, client):
    weights = {"s0": 2, "s1": -1}
    asked = {"forecasts": ROWS, "weights": weights, "levels": [0.01], "shortfall": 0.025}
    reply, own = client.post("/v1/total", json=asked).json(), panel.total(ROWS, weights)
    assert (reply["lower"], reply["upper"]) == own.band()[:2]
    assert reply["quantiles"] + reply["shortfall"] == [own.quantile(0.01), own.shortfall(0.025)]
    reply = client.post("/v1/path", json={"symbol": "s0", "predictions": [1, 2, 3]}).json()
    assert [it["upper"] for it in reply["bands"]] == panel.path("s0", [1, 2, 3]).upper
    assert (reply["version"], reply["horizons"]) == (1, ["1", "2", "3"])
    assert "/v1/total" in client.get("/docs").text


def test_bad_requests_and_a_lost_file_are_told_apart(client, store):
    reply = client.post("/v1/total", json={"forecasts": [ROWS[0] | {"symbol": "NOPE"}]})
    assert (reply.status_code, "NOPE" in reply.json()["error"]) == (422, True)
    next((store / "errors").iterdir()).unlink()
    assert client.post("/v1/total", json={"forecasts": ROWS}).status_code == 503
    assert client.post("/v1/band", json=ROWS[0]).status_code == 200

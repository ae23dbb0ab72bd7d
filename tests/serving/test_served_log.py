import json
import resource
import signal
from contextlib import contextmanager
from datetime import datetime

import httpx
import pytest
from fastapi.testclient import TestClient

from tests.serving import test_aliases
from tests.serving.artifacts import conditional, publish
from tests.serving.test_server import ROW, serving
from trueband.errors import InputError
from trueband.registry.times import seconds
from trueband.serving.reader import Following, load
from trueband.serving.served_log import ServedLog
from trueband.serving.server import create_app
from trueband.steps.server_log import read_server_log
from trueband.warehouse.connection import in_memory


def lines(folder):
    files = sorted(folder.glob("*.jsonl"))
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def logged(store, log):
    return TestClient(create_app(Following(store, poll_seconds=600), log=log))


@contextmanager
def room_for(size):
    limits, handler = (
        resource.getrlimit(resource.RLIMIT_FSIZE),
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def test_a_line_a_forecast_in_a_file_a_day_and_server(folder, tmp_path):
    test_aliases.publish(folder, {"champion": "v2"}, v1=1, v2=2)
    clock = iter([seconds("2024-03-04T23:59:59"), *[seconds("2024-03-05")] * 2]).__next__
    first, second = (logged(folder, ServedLog(tmp_path / "log", clock)) for _ in range(2))
    first.post("/v1/band", json=ROW | {"model": "champion", "time": "2024-03-04T17:00+01:00"})
    assert first.post("/v1/bands", json={"rows": [ROW, {}]}).status_code == 422
    for client in (first, second):
        client.post("/v1/bands", json={"rows": [ROW | {"model": "v1"}] * 2})
    head, *rest = lines(tmp_path / "log")
    assert head == {
        "served_at": "2024-03-04T23:59:59.000000Z",
        "model": "v2",
        "horizon": "5",
        "symbol": "SPY",
        "time": "2024-03-04T17:00+01:00",
        "target_time": None,
        "prediction": 0,
        "coverage": 0.8,
        "band_lower": -2,
        "band_upper": 2,
        "band_version": 1,
    }
    assert [(it["time"], it["band_upper"]) for it in rest] == [(None, 1)] * 4
    assert len(list((tmp_path / "log").iterdir())) == 3


def test_a_distribution_is_logged_as_it_was_answered(folder, tmp_path):
    publish(folder, conditional())
    row = ROW | {"levels": [0.5], "shortfall": 0.025}
    reply = logged(folder, ServedLog(tmp_path)).post("/v1/distributions", json={"rows": [row]})
    (answer,), (line,) = reply.json()["distributions"], lines(tmp_path)
    assert answer["shortfall"] == [load(folder).distribution(**ROW).shortfall(0.025)]
    assert line["shortfall"] == {"0.025": answer["shortfall"][0]}
    assert (line["quantiles"], line["band_lower"]) == ({"0.5": answer["quantiles"][0]}, None)


def test_a_full_disk_is_reported_stops_no_band_and_leaves_whole_lines(folder, tmp_path):
    publish(folder)
    client = logged(folder, ServedLog(tmp_path, lambda: 0.0))
    client.post("/v1/band", json=ROW)
    with room_for(100_000):
        assert client.post("/v1/bands", json={"rows": [ROW] * 1000}).status_code == 200
    assert "not logged" in client.get("/health").json()["notice"]
    assert "trueband_unlogged_rows_total 1000.0" in client.get("/metrics").text
    client.post("/v1/band", json=ROW)
    assert (len(lines(tmp_path)), client.get("/health").json()["status"]) == (2, "ok")


def test_a_folder_that_cannot_be_written_is_refused_at_the_start(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="--log"):
        ServedLog(tmp_path / "file" / "served")


def test_the_command_logs_to_the_project_and_answers_head(folder, tmp_path):
    publish(folder)
    with serving(folder, "--log", "--project", tmp_path) as address:
        httpx.post(f"{address}/v1/band", json=ROW, trust_env=False)
        head = httpx.head(f"{address}/health", trust_env=False)
    assert (head.status_code, head.content, len(lines(tmp_path / "served"))) == (200, b"", 1)


def test_a_run_opens_only_the_files_that_can_hold_its_days(tmp_path):
    line = {"served_at": "2024-03-04T10:00:00Z", "model": "m", "horizon": "1", "band_version": 1}
    names = ["2024-03-03-0123abcd-7", "2024-03-04-0123abcd-7", "2024-03-01-to-09", "archive"]
    for name in names:
        (tmp_path / f"{name}.jsonl").write_text(json.dumps(line | {"symbol": name}) + "\n")
    with in_memory() as connection:
        (requests,) = read_server_log(connection, tmp_path, datetime(2024, 3, 4, 9)).values()
    assert sorted(requests["symbol"]) == sorted(names[1:])

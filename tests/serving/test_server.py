import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest
from fastapi.testclient import TestClient

from tests.registry.stores import damage
from tests.serving.artifacts import level, offsets, publish, stream
from trueband.errors import InputError
from trueband.registry.versions import Registry
from trueband.serving.messages import MAX_BYTES, MAX_ROWS
from trueband.serving.reader import Following
from trueband.serving.server import check_exposure, create_app

ROW = {"symbol": "SPY", "prediction": 0}


@pytest.fixture
def following(folder):
    publish(folder)
    return Following(folder, poll_seconds=600)


@pytest.fixture
def client(following):
    return TestClient(create_app(following))


@contextmanager
def serving(store, *options):
    arguments = ["-m", "trueband", "serve", "--store", store, "--port", "0", "--poll", "0.01"]
    server = subprocess.Popen(
        [sys.executable, *arguments, *options],
        env=os.environ | {"TRUEBAND_TOKEN": ""},
        stderr=subprocess.PIPE,
        text=True,
    )
    try:
        address = server.stderr.readline().split()[-1]
        assert address.startswith("http://127.0.0.1:")
        yield address
    finally:
        server.terminate()
        server.communicate()


def test_every_reply_matches_its_version_through_50_publishes_and_rollbacks(store):
    registry, done = Registry(store), threading.Event()
    publish(registry, offset=1)

    def ask(address):
        seen = set()
        with httpx.Client(base_url=address, trust_env=False, timeout=60) as http:
            while not done.is_set():
                reply = http.post("/v1/bands", json={"rows": [ROW] * 3}).raise_for_status().json()
                version = reply["version"]
                assert {(it["upper"], it["version"]) for it in reply["bands"]} == {(version,) * 2}
                seen.add(version)
                done.wait(0.005)
        return seen

    with serving(store) as address, ThreadPoolExecutor(3) as pool:
        clients = [pool.submit(ask, address) for _ in range(3)]
        try:
            with httpx.Client(base_url=address, trust_env=False, timeout=60) as http:
                for move in range(50):
                    if move % 3 == 2:
                        live = registry.rollback().version
                        registry.release()
                    else:
                        live = publish(registry, offset=move - move // 3 + 2).live
                    assert any(http.get("/health").json()["version"] == live for _ in range(9999))
        finally:
            done.set()
        assert len(set.union(*(client.result() for client in clients))) > 10


def test_single_batch_and_empty_requests(client, following):
    band = following.band(**ROW)._asdict()
    assert client.post("/v1/band", json=ROW).json() == band
    assert client.post("/v1/bands", json={"rows": [ROW]}).json() == {"version": 1, "bands": [band]}
    assert client.post("/v1/bands", json={"rows": []}).json() == {"version": 1, "bands": []}


def test_sets(folder):
    fit = {"anchor": "classes", "classes": ["a", "b"], "class_score": "lac"}
    publish(folder, stream(**fit, levels=[level(offsets(0.0, 0.5))]))
    rows = [{"symbol": "SPY", "probabilities": {"a": 0.3, "b": 0.7}}]
    reply = TestClient(create_app(Following(folder))).post("/v1/sets", json={"rows": rows})
    assert reply.json()["sets"][0]["classes"] == ["b"]


@pytest.mark.parametrize(
    ("body", "status", "named"),
    [
        (b"", 400, "truncated"),
        (b'{"rows": [{"prediction": NaN}]}', 400, "malformed"),
        (b'{"rows": [{"symbol": "\xff"}]}', 400, "UTF-8"),
        (b"{}", 422, "rows"),
        (b'{"rows": [{"prediction": 0}, {"symbol": "SPY"}]}', 422, "rows[1]: `prediction`"),
        (b'{"rows": [{"prediction": "1"}]}', 422, "rows[0].prediction"),
        (b'{"rows": [{"prediction": 1e999}]}', 422, "rows[0].prediction"),
        (b'{"rows": [{"prediction": 0, "symbl": "SPY"}]}', 422, "symbl"),
        (b'{"rows": [{"prediction": 0, "model": "other"}]}', 422, "`model`"),
        (b'{"rows": [{"prediction": 0, "horizon": "soon"}]}', 422, "horizon"),
        (b'{"rows": [{"prediction": 0, "coverage": 0.9}]}', 422, "`coverage`"),
        pytest.param(b'{"rows": [{}' + b",{}" * MAX_ROWS + b"]}", 413, "10,000", id="rows"),
        pytest.param(b" " * (MAX_BYTES + 1), 413, "bytes", id="bytes"),
        pytest.param([b" " * MAX_BYTES, b" "], 413, "bytes", id="chunked"),
    ],
)
def test_a_bad_request_names_its_fault_and_the_version(client, body, status, named):
    reply = client.post("/v1/bands", content=body)
    assert (reply.status_code, reply.json()["version"]) == (status, 1)
    assert named in reply.json()["error"]


def test_a_token_guards_bands_and_metrics(following):
    client = TestClient(create_app(following, token="secret"))
    for header, status in [
        ("", 401),
        ("Bearer wrong", 401),
        ("secret", 401),
        ("Bearer secret", 200),
    ]:
        headers = {"Authorization": header}
        assert client.post("/v1/band", json=ROW, headers=headers).status_code == status
        assert client.get("/metrics", headers=headers).status_code == status
    assert client.get("/health").status_code == 200


def test_only_loopback_goes_without_a_token():
    for host in ("127.0.0.1", "::1", "localhost"):
        check_exposure(host, None)
    for host in ("0.0.0.0", "::", "", "serving.invalid"):
        check_exposure(host, "secret")
        with pytest.raises(InputError, match="TRUEBAND_TOKEN"):
            check_exposure(host, "")


def test_health_and_metrics_show_a_damaged_store(client, following, folder):
    assert client.get("/health").json()["status"] == "ok"
    damage(folder, "live.json")
    following.refresh()
    assert client.post("/v1/band", json={"symbol": "NEW", "prediction": 0}).json()["fallback"]
    assert client.get("/nowhere").status_code == 404
    assert client.get("/health").json()["status"] == "degraded"
    assert set(client.get("/metrics").text.splitlines()) >= {
        "trueband_degraded 1.0",
        "trueband_version 1.0",
        "trueband_fallback_rows_total 1.0",
        'trueband_requests_total{path="/v1/band",status="200"} 1.0',
        'trueband_requests_total{path="other",status="404"} 1.0',
    }


def test_the_api_describes_itself_without_outside_files(client):
    described = client.get("/openapi.json").json()
    assert described["paths"].keys() == {
        "/v1/bands",
        "/v1/band",
        "/v1/distributions",
        "/v1/sets",
        "/v1/total",
        "/v1/path",
        "/health",
        "/metrics",
    }
    assert "prediction" in described["components"]["schemas"]["Forecast"]["properties"]
    page = client.get("/docs").text
    assert "POST /v1/bands" in page
    assert "//" not in page

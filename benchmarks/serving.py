"""Serving beside its peers: `band()` against crepes and MAPIE, HTTP against an empty endpoint.

python -m benchmarks.serving STORE

STORE is a project or an artifact folder with a live version.
"""

import argparse
import asyncio
import json
import multiprocessing
import socket
import statistics
import subprocess
import sys
import time
import timeit
from pathlib import Path
from typing import Any

from trueband.serving.reader import Following, load

ROUNDS = 7
CONNECTIONS = 16


def _row(store: str | Path) -> dict[str, Any]:
    """A forecast for the first stream, with only the fields that it needs."""
    streams = load(store).document["streams"]
    fit = streams[0]["fit"]
    numbers = (
        {"prediction": 0.002} if fit["anchor"] == "prediction" else {"lower": -0.02, "upper": 0.02}
    )
    named = {name: streams[0][name] for name in ("model", "horizon")} if len(streams) > 1 else {}
    timed = {"time": streams[0]["as_of"]} if fit.get("conditional") else {}
    return {"symbol": next(iter(fit["symbols"])), **numbers, **named, **timed}


def compare_band(reads_row: bool) -> dict[str, float]:
    """CPU microseconds of one call of the default method, the best of alternating rounds.

    Forecasts of zero make a model that needs only the symbol, which is set beside crepes. Hourly
    forecasts with a raw band make one that reads the row, which is set beside MAPIE.
    """
    import numpy as np
    import pandas as pd
    from crepes import ConformalRegressor
    from mapie.regression import SplitConformalRegressor
    from sklearn.dummy import DummyRegressor

    from trueband.api import fit

    errors, times = (
        np.random.default_rng(0).normal(size=2000),
        pd.date_range("2024", periods=2000, freq="h"),
    )
    log = pd.DataFrame({"symbol": "A", "time": times, "prediction": 0.0, "outcome": errors})
    row, theirs = "prediction=0.002", "peer.predict_int(features[0], confidence=0.8)"
    peer, features = ConformalRegressor().fit(errors), np.zeros((len(errors), 1))
    if reads_row:
        level = 20 + 10 * np.sin(times.hour / 4)
        log = log.assign(prediction=level, lower=level - 1, upper=level + 1)
        log["outcome"] = level * (1 + errors / 20)
        row = "prediction=21.5, lower=20.5, upper=22.5, time='2024-03-24T08:00'"
        peer = SplitConformalRegressor(DummyRegressor().fit(features, errors), 0.8)
        peer, theirs = peer.conformalize(features, errors), "peer.predict_interval(features[:1])"
    names = {"calibration": fit(log, horizon="1h"), "peer": peer, "features": features}
    statements, calls = (
        (f"calibration.band(symbol='A', {row})", theirs),
        1000 if reads_row else 50_000,
    )
    timers = [timeit.Timer(it, timer=time.process_time, globals=names) for it in statements]
    rounds = [[timer.timeit(calls) / calls * 1e6 for timer in timers] for _ in range(ROUNDS)]
    ours, peers = map(min, zip(*rounds, strict=True))
    return {"trueband_us": ours, "peer_us": peers, "speedup": peers / ours}


def load_seconds(store: str | Path) -> float:
    """The median time of `import trueband` and `load` in a new interpreter."""
    script = (
        "import sys, time; began = time.perf_counter(); import trueband; "
        "trueband.load(sys.argv[1]); print(time.perf_counter() - began)"
    )
    command = [sys.executable, "-c", script, str(store)]
    return statistics.median(float(subprocess.check_output(command)) for _ in range(ROUNDS))


def _serve(store: str | Path | None, port: int) -> None:
    from fastapi import FastAPI

    from trueband.serving import server

    async def empty() -> dict:
        return {}

    app = FastAPI()
    app.post("/v1/bands")(empty)
    server.run(server.create_app(Following(store)) if store else app, "127.0.0.1", port)


async def _rate(port: int, body: bytes, seconds: float) -> float:
    # A bare client, since an HTTP library would be slower than either server and hide the gap.
    request = (
        b"POST /v1/bands HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n"
        b"content-length: %d\r\n\r\n%s" % (len(body), body)
    )

    async def ask() -> int:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        replies = 0
        while time.perf_counter() < began + seconds:
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            if not head.startswith(b"HTTP/1.1 200"):
                raise RuntimeError(head)
            await reader.readexactly(int(head.split(b"content-length: ")[1].split()[0]))
            replies += 1
        writer.close()
        return replies

    began = time.perf_counter()
    replies = await asyncio.gather(*(ask() for _ in range(CONNECTIONS)))
    return sum(replies) / (time.perf_counter() - began)


def start_server(store: str | Path | None) -> tuple[Any, int]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    spawn = multiprocessing.get_context("spawn")
    process = spawn.Process(target=_serve, args=(store, port), daemon=True)
    process.start()
    while process.is_alive():
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return process, port
        time.sleep(0.05)
    raise RuntimeError("The server did not start.")


def compare_http(store: str | Path, seconds: float = 1.0) -> dict[str, float]:
    """Requests a second at one row each, the median of alternating rounds, one process a server."""
    body = json.dumps({"rows": [_row(store)]}).encode()
    servers = [start_server(store), start_server(None)]
    try:
        rounds = [
            [asyncio.run(_rate(port, body, seconds)) for _, port in servers]
            for _ in range(ROUNDS + 1)
        ]
    finally:
        for process, _ in servers:
            process.terminate()
            process.join()
    ours, theirs = map(statistics.median, zip(*rounds[1:], strict=True))  # the first warms up
    return {"trueband_per_second": ours, "empty_per_second": theirs, "ratio": ours / theirs}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store")
    store = parser.parse_args().store
    figures = {"band": [compare_band(it) for it in (False, True)], "http": compare_http(store)}
    print(json.dumps(figures | {"load_seconds": load_seconds(store)}, indent=2))

"""Serving beside its peers: `band()` against crepes, and HTTP against an empty FastAPI endpoint.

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


def compare_band(store: str | Path, calls: int = 50_000) -> dict[str, float]:
    """CPU microseconds of one call, the best of alternating rounds."""
    import numpy as np
    from crepes import ConformalRegressor

    names = {
        "calibration": load(store),
        "peer": ConformalRegressor().fit(np.random.default_rng(0).normal(size=10_000)),
        "predictions": np.array([0.002]),
    }
    arguments = ", ".join(f"{name}={value!r}" for name, value in _row(store).items())
    statements = f"calibration.band({arguments})", "peer.predict_int(predictions, confidence=0.8)"
    timers = [timeit.Timer(it, timer=time.process_time, globals=names) for it in statements]
    rounds = [[timer.timeit(calls) / calls * 1e6 for timer in timers] for _ in range(ROUNDS)]
    ours, theirs = map(min, zip(*rounds, strict=True))
    return {"trueband_us": ours, "crepes_us": theirs, "speedup": theirs / ours}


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


def _start(store: str | Path | None) -> tuple[Any, int]:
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
    servers = [_start(store), _start(None)]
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
    figures = {"band": compare_band(store), "http": compare_http(store)}
    print(json.dumps(figures | {"load_seconds": load_seconds(store)}, indent=2))

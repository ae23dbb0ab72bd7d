"""A Prefect server on loopback, as a child process: `python -m trueband.runtime.local_server`.

It prints its port once it is ready, and stops when its standard input closes. So it never outlives
its parent, even one that is killed.
"""

import asyncio
import os
import socket
import sys
from typing import Any

from trueband.runtime.startup import loading


async def serve(port: int, mode: str) -> None:
    """Serve as `embedded`, `scheduling`, or `early`: embedded unless the user has a server."""
    with loading():
        from prefect.settings import get_current_settings

        if mode == "early" and get_current_settings().api.url:
            return
        import uvicorn
        from filelock import FileLock
        from prefect.server.api.server import create_app

        from trueband.runtime.retention import keep_pruned

        app = create_app(ephemeral=mode != "scheduling")
    home = get_current_settings().home
    home.mkdir(parents=True, exist_ok=True)
    listener = socket.create_server(("127.0.0.1", port))
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=2))
    with FileLock(
        home / "trueband-start.lock"
    ):  # two servers must not migrate one database at once
        serving = asyncio.create_task(server.serve([listener]))
        while not (server.started or serving.done()):
            await asyncio.sleep(0.02)
    if server.started:
        pruning = asyncio.create_task(keep_pruned())
        try:
            print(listener.getsockname()[1], flush=True)
            await _build_routes(app)
            await asyncio.to_thread(sys.stdin.read)
        finally:
            pruning.cancel()
            server.should_exit = True
            await serving


async def _build_routes(app: Any) -> None:
    """Ask for no route, so that FastAPI builds them all while the parent is still importing."""
    import httpx

    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), trust_env=False) as client:
        with loading():
            await client.get("http://127.0.0.1/api/nothing")


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1]), sys.argv[2]))
    os._exit(0)  # unloading Prefect would keep the parent waiting for another second

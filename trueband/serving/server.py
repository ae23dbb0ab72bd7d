"""The HTTP service: answers from the live version, with health and metrics."""

import hmac
import ipaddress
import logging
import socket
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import msgspec
import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    generate_latest,
)
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from trueband.errors import InputError, StoreError
from trueband.serving import messages
from trueband.serving.calibration import Calibration
from trueband.serving.messages import MAX_BYTES, MAX_ROWS, Endpoint
from trueband.serving.reader import Following
from trueband.serving.served_log import ServedLog

TOKEN_VARIABLE = "TRUEBAND_TOKEN"
_BUCKETS = (0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 1)


class _Service:
    """One process's state: the followed store, the token, the log and the metrics."""

    def __init__(self, following: Following, token: str | None, log: ServedLog | None) -> None:
        self.following, self.log = following, log
        self.token = token.encode() if token else None
        self.metrics = metrics = CollectorRegistry()
        self.requests = Counter(
            "trueband_requests", "Requests.", ["path", "status"], registry=metrics
        )
        self.rows = Counter("trueband_rows", "Rows served.", registry=metrics)
        self.fallbacks = Counter("trueband_fallback_rows", "Rows on a fallback.", registry=metrics)
        self.out_of_range = Counter(
            "trueband_out_of_range_rows", "Rows with a forecast out of range.", registry=metrics
        )
        self.unlogged = Counter(
            "trueband_unlogged_rows", "Rows that the log could not take.", registry=metrics
        )
        self.seconds = Histogram(
            "trueband_request_seconds", "Time to answer.", buckets=_BUCKETS, registry=metrics
        )
        gauges: dict[str, tuple[str, Callable[[], float]]] = {
            "version": ("The version being served.", lambda: following.version or 0),
            "stale": ("1 when a stream is stale.", lambda: following.stale),
            "degraded": ("1 when the store or the log has a fault.", lambda: bool(self.notice)),
        }
        for name, (meaning, read) in gauges.items():
            Gauge(f"trueband_{name}", meaning, registry=metrics).set_function(read)

    @property
    def notice(self) -> str | None:
        faults = self.following.notice, self.log.fault if self.log else None
        return " ".join(filter(None, faults)) or None

    def allows(self, request: Request) -> bool:
        if self.token is None:
            return True
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and hmac.compare_digest(
            given.encode("latin-1"), self.token
        )

    def authorise(self, request: Request) -> None:
        if not self.allows(request):
            raise HTTPException(
                401,
                "Send the header `Authorization: Bearer TOKEN`.",
                {"WWW-Authenticate": "Bearer"},
            )

    def route(self, endpoint: Endpoint) -> Callable[[Request], Awaitable[Response]]:
        decode = msgspec.json.Decoder(endpoint.request).decode
        served = self.requests.labels(endpoint.path, "200")

        async def answer(request: Request) -> Response:
            self.authorise(request)
            body = await _body(request)
            began = time.perf_counter()
            calibration = self.following.current  # one version for the whole request
            try:
                asked = decode(body)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                status = 422 if isinstance(error, msgspec.ValidationError) else 400
                raise HTTPException(status, str(error)[:300]) from None
            rows = asked.rows if endpoint.key else [asked]
            results = _results(endpoint, calibration, rows)
            # Before the reply, so that no kill can leave a caller with a band that is not logged.
            if endpoint.logged and self.log and not self.log.record(calibration, rows, results):
                self.unlogged.inc(len(rows))
            served.inc()
            self.rows.inc(len(results))
            if fallbacks := sum(result.fallback for result in results):
                self.fallbacks.inc(fallbacks)
            if wild := sum(getattr(result, "out_of_range", False) for result in results):
                self.out_of_range.inc(wild)
            self.seconds.observe(time.perf_counter() - began)
            if endpoint.key:
                return _json({"version": calibration.version, endpoint.key: results})
            return _json(results[0])

        return answer

    async def refuse(self, request: Request, error: Any) -> Response:
        path = request.scope["path"] if error.status_code != 404 else "other"
        self.requests.labels(path, str(error.status_code)).inc()
        reply = {"version": self.following.version, "error": error.detail}
        return _json(reply, error.status_code, error.headers)

    async def health(self, request: Request) -> Response:
        """The version being served. `status` is ok, stale or degraded. Needs no token."""
        current, notice = self.following.current, self.notice
        return _json(
            {
                "status": "degraded" if notice else "stale" if current.stale else "ok",
                "version": current.version,
                "as_of": current.artifact.as_of,
                "stale": current.stale,
                "notice": notice if self.allows(request) else None,  # it names the store
            }
        )

    async def prometheus(self, request: Request) -> Response:
        """Metrics in Prometheus's text format."""
        self.authorise(request)
        return Response(generate_latest(self.metrics), media_type=CONTENT_TYPE_LATEST)


def _json(reply: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(reply), status, headers, "application/json")


async def _body(request: Request) -> bytes:
    declared = int(request.headers.get("content-length", 0))
    body = bytearray()
    try:
        if declared <= MAX_BYTES:
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_BYTES:
                    break
    except ClientDisconnect:
        raise HTTPException(400, "The body was cut short.") from None
    if max(declared, len(body)) > MAX_BYTES:
        raise HTTPException(413, f"The body is over the limit of {MAX_BYTES:,} bytes. Split it.")
    return bytes(body)


def _results(endpoint: Endpoint, calibration: Calibration, rows: list[Any]) -> list[Any]:
    if len(rows) > MAX_ROWS:
        raise HTTPException(413, f"`rows` has {len(rows):,} rows, over the limit of {MAX_ROWS:,}.")
    results = []
    try:
        for row in rows:
            results.append(endpoint.answer(calibration, row))
    except InputError as error:
        where = f"rows[{len(results)}]: " if endpoint.key else ""
        raise HTTPException(422, f"{where}{error}"[:1000]) from None
    except StoreError as error:  # the file that totals and paths read
        raise HTTPException(503, str(error)) from None
    return results


def create_app(
    following: Following, token: str | None = None, log: ServedLog | None = None
) -> FastAPI:
    """Make the ASGI application. With a token, only /health and the API's description are open."""
    service = _Service(following, token, log)
    # Swagger UI would load scripts from outside, so /docs is a page of our own.
    app = FastAPI(title="trueband", version="1", docs_url=None, redoc_url=None)
    # Plain routes with msgspec: FastAPI's own validation costs more than the bands do.
    for endpoint in messages.ENDPOINTS:
        app.add_route(endpoint.path, service.route(endpoint), methods=["POST"])
    app.add_api_route("/health", service.health)
    app.add_api_route("/health", service.health, methods=["HEAD"], include_in_schema=False)
    app.add_api_route("/metrics", service.prometheus)
    app.add_exception_handler(HTTPException, service.refuse)
    description = app.openapi()
    messages.describe(description, secured=bool(token))
    page = messages.docs_page(description)
    app.add_route("/docs", lambda _: HTMLResponse(page))
    app.openapi = lambda: description  # type: ignore[method-assign]
    return app


def check_exposure(host: str, token: str | None) -> None:
    """Refuse to listen beyond this machine without a token."""
    with suppress(ValueError):
        if token or host == "localhost" or ipaddress.ip_address(host).is_loopback:
            return
    raise InputError(
        f"Serving on {host!r} needs a bearer token. Set the environment variable "
        f"{TOKEN_VARIABLE}, or leave out --host to serve this machine alone."
    )


def run(app: FastAPI, host: str, port: int) -> None:
    """Serve until interrupted. Port 0 takes any free port."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --host or --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    name = f"[{host}]" if ":" in host else host
    logging.getLogger("trueband").info("Serving on http://%s:%d", name, listener.getsockname()[1])
    config = uvicorn.Config(app, log_level="warning", access_log=False, proxy_headers=False)
    with listener, suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])

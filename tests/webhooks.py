"""A web server on loopback that stands in for a chat service, a proxy or a locked Prefect."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer


class Receive(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        message = json.loads(body or "{}").get("message", "")
        self.server.requests += 1
        code = self.server.answer(message)
        if code == 200:
            self.server.messages.append(message)
        self.send_response(code)
        self.end_headers()

    do_GET = do_CONNECT = do_POST  # noqa: N815

    def log_message(self, *arguments):
        pass


@contextmanager
def webhook(answer=lambda message: 200):
    """Yield a server with an Apprise `address`, and the `messages` that it answered with 200."""
    with HTTPServer(("127.0.0.1", 0), Receive) as server:
        server.answer, server.messages, server.requests = answer, [], 0
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.address = server.url.replace("http", "json")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()

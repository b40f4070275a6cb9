"""An HTTP server on loopback that records requests."""

import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Request(NamedTuple):
    method: str
    path: str
    headers: dict
    body: str
    time_s: float


class RecordingServer(ThreadingHTTPServer):
    """`respond` maps a request to its status and headers. `accepted` has those that were answered with 200."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address, self.requests, self.accepted = f"127.0.0.1:{self.server_port}", [], []
        self.respond = lambda _: (200, {})
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        self.server.requests.append(
            request := Request(self.command, self.path, dict(self.headers), body, time.monotonic())
        )
        status, headers = self.server.respond(request)
        self.server.accepted += [request] * (status == 200)
        self.send_response(status)
        for name, value in (headers | {"Content-Length": "0"}).items():
            self.send_header(name, value)
        self.end_headers()

    do_GET = do_POST

    def log_message(self, *_):
        pass

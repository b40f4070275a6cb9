"""The web page, served from the test's own process, and an HTTP client."""

import http.client
import json
import socket
from types import SimpleNamespace

from support import wait_until
from support.broker import find_free_port
from vishwatch.controls import Controls
from vishwatch.core.verdicts import Verdict
from vishwatch.events import StateEvent
from vishwatch.health import InputHealth, OutputHealth
from vishwatch.outputs.web import WebOutput
from vishwatch.settings import Settings
from vishwatch.store.event_store import EventStore

PASSWORD = "correct horse"


def write_password_file(directory, password=PASSWORD):
    (path := directory / "web-password").write_text(f"{password}\n")
    return path


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class WebClient:
    def __init__(self, port, address="127.0.0.1"):
        self.port, self._address, self.cookie = port, address, ""

    def send_request(self, path, body=None, headers=None):
        """POST if there is a `body`. Bytes are sent as they are, and anything else as JSON."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        headers = {"Cookie": self.cookie, "Content-Type": "application/json"} | (headers or {})
        connection = http.client.HTTPConnection("127.0.0.1", self.port, 20, (self._address, 0))
        connection.request("GET" if body is None else "POST", path, data, headers)
        with connection.getresponse() as response:
            return SimpleNamespace(status=response.status, headers=response.headers, text=response.read().decode())

    def get_json(self, path):
        return json.loads(self.send_request(path).text)

    def log_in(self, password=PASSWORD):
        response = self.send_request("/api/login", {"password": password})
        self.cookie = response.headers.get("Set-Cookie", self.cookie).partition(";")[0]
        return response


class WebSite:
    def __init__(self, directory):
        self.port, self.level_dbfs = find_free_port(), -31.0
        self.url = f"http://127.0.0.1:{self.port}/"
        self.store, self.controls = EventStore(directory, "hall", 90), Controls(lambda: self.level_dbfs)
        self._settings = Settings(web=f"127.0.0.1:{self.port}", web_password_file=str(write_password_file(directory)))
        self._output = None

    def start_server(self):
        self._output = WebOutput(self._settings, "hall", self.store, self.controls)
        self._output.start()
        self.set_health()
        wait_until(lambda: is_listening(self.port))

    def stop_server(self):
        if self._output:
            self._output.close(lambda: False)
            self._output = None

    def dispatch_events(self, events):
        for event in events:
            if transaction := self.store.record_event(event):
                transaction.attempted.wait()
            self._output.handle_event(event)

    def set_health(self, inputs=None, outputs=None, verdict=Verdict.NO_SPEECH):
        inputs = {name: InputHealth(health) for name, health in (inputs or {"mic": "ok"}).items()}
        outputs = {name: OutputHealth(health) for name, health in (outputs or {"warning": "ok"}).items()}
        self.dispatch_events([StateEvent(verdict, verdict is Verdict.SYNTHETIC, 0, inputs, outputs)])

"""The web page, as an output."""

import contextlib
from collections.abc import Callable
from urllib.parse import urlsplit

from vishwatch.controls import Controls
from vishwatch.credentials import find_credential, read_secret
from vishwatch.errors import UsageError
from vishwatch.events import Event
from vishwatch.health import OutputHealth
from vishwatch.outputs.base import Output
from vishwatch.settings import Settings
from vishwatch.store.event_store import EventStore
from vishwatch.web.api import Api
from vishwatch.web.application import create_application
from vishwatch.web.authentication import Authenticator
from vishwatch.web.live_state import LiveState
from vishwatch.web.server import WebServer

_MIN_PASSWORD_LENGTH = 8
_CLOSE_TIMEOUT_S = 0.5


class WebOutput(Output):
    name = "web"

    def __init__(self, settings: Settings, node: str, store: EventStore, controls: Controls) -> None:
        host, port = _parse_address(settings.web)
        authenticator = Authenticator(_read_password(settings))
        self._live_state = LiveState(node)
        application = create_application(Api(self._live_state, store, controls), authenticator, port)
        self._server = WebServer(application, host, port)

    def start(self) -> None:
        self._server.start()

    def handle_event(self, event: Event) -> None:
        self._live_state.apply_event(event)

    def check_health(self) -> OutputHealth:
        return OutputHealth.FAILING if self._server.is_failing else OutputHealth.OK

    def close(self, is_timed_out: Callable[[], bool]) -> None:
        self._server.close(_CLOSE_TIMEOUT_S)


def _parse_address(address: str) -> tuple[str, int]:
    with contextlib.suppress(ValueError):
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and parts.netloc == address and "@" not in address:
            return parts.hostname.encode("idna").decode(), parts.port
    raise UsageError("--web must be HOST:PORT, such as 0.0.0.0:8080 for the network or 127.0.0.1:8080 for this machine")


def _read_password(settings: Settings) -> str:
    password = read_secret(find_credential(settings, settings.web_password_file, "web-password"))
    if len(password) < _MIN_PASSWORD_LENGTH:
        raise UsageError(
            f"--web needs a password of at least {_MIN_PASSWORD_LENGTH} characters: write one to a file and give"
            " --web-password-file, or for the service run `sudo vishwatch setup`"
        )
    return password

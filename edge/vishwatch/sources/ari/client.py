"""Requests to the Asterisk REST Interface (ARI), and what their failures mean to the user."""

import base64
import contextlib
import json
import os
import ssl
from collections.abc import AsyncIterator
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

import aiohttp

from vishwatch.errors import DeviceError
from vishwatch.sources.ari.url import AriUrl

Resource = dict[str, Any]  # A channel or a bridge, as ARI describes it.

_TIMEOUT_S = 10.0
_HEARTBEAT_S = 30.0
_KEEPALIVE_S = 5.0  # Asterisk closes an idle connection after 15 s, which must not coincide with a request.
_MAX_CONNECTIONS = 8  # Asterisk accepts 100 from all of its clients.
_MAX_RESPONSE_BYTES = 16 * 2**20
_LOGIN_PROBLEMS = {
    401: "Asterisk refused the user name or the password: check ari_password_file against ari.conf",
    403: "Asterisk does not let this user create channels: set `read_only = no` in ari.conf",
}


class RequestError(DeviceError):
    """Asterisk refused one request. The connection is still usable."""

    def __init__(self, method: str, path: str, status: int) -> None:
        advice = "check that ARI is enabled, and its modules are loaded"
        super().__init__(f"Asterisk answered {method} /ari/{path.partition('/')[0]} with HTTP {status}: {advice}")
        self.status = status


class AriClient:
    def __init__(self, session: aiohttp.ClientSession, base_url: str) -> None:
        self._session, self._base_url = session, base_url

    async def send_request(self, method: str, path: str, **parameters: str) -> Any:
        url, body = f"{self._base_url}/{path}", bytearray()
        async with self._session.request(method, url, params=parameters, allow_redirects=False) as response:
            async for data in response.content.iter_any():
                body += data
                if len(body) > _MAX_RESPONSE_BYTES:
                    raise DeviceError(f"a response from Asterisk is over {_MAX_RESPONSE_BYTES} bytes")
        if response.status in _LOGIN_PROBLEMS:
            raise DeviceError(_LOGIN_PROBLEMS[response.status])
        if response.status >= HTTPStatus.MULTIPLE_CHOICES:
            raise RequestError(method, path, response.status)
        try:
            return json.loads(body.decode(errors="replace")) if body else None
        except ValueError:
            raise DeviceError("the response is not JSON: check that the port is that of Asterisk's http.conf") from None

    async def read_variable(self, channel_id: str, name: str) -> str:
        """Return an empty string if the channel or the variable does not exist."""
        try:
            return str((await self.send_request("GET", f"{build_path(channel_id)}/variable", variable=name))["value"])
        except RequestError:
            return ""

    async def delete_resource(self, path: str) -> None:
        with contextlib.suppress(RequestError):  # It has already gone, or the next poll finds it again.
            await self.send_request("DELETE", path)

    async def register_application(self, name: str) -> aiohttp.ClientWebSocketResponse:
        """The Stasis application is registered for as long as the WebSocket is open."""
        return await self._session.ws_connect(f"{self._base_url}/events", params={"app": name}, heartbeat=_HEARTBEAT_S)


def build_path(resource_id: str, collection: str = "channels") -> str:
    return f"{collection}/{quote(resource_id, safe='')}"


@contextlib.asynccontextmanager
async def open_client(url: AriUrl, password: str, tls_context: ssl.SSLContext | None) -> AsyncIterator[AriClient]:
    """A network failure in the block becomes a DeviceError."""
    headers = {"Authorization": f"Basic {base64.b64encode(f'{url.user}:{password}'.encode()).decode()}"}
    connector = aiohttp.TCPConnector(ssl=tls_context or True, limit=_MAX_CONNECTIONS, keepalive_timeout=_KEEPALIVE_S)
    timeout = aiohttp.ClientTimeout(sock_connect=_TIMEOUT_S, sock_read=_TIMEOUT_S)
    try:
        async with aiohttp.ClientSession(connector=connector, headers=headers, timeout=timeout) as session:
            yield AriClient(session, url.base_url)
    except (aiohttp.ClientError, TimeoutError) as error:
        raise DeviceError(_describe_failure(error)) from None


def _describe_failure(error: Exception) -> str:
    match error:
        case aiohttp.ClientConnectorCertificateError():
            cause = str(getattr(error.certificate_error, "verify_message", error.certificate_error)).rstrip(".")
            return f"Asterisk's certificate is not trusted ({cause}): check the host name, or give ca_file"
        case aiohttp.ClientSSLError():
            return "the TLS handshake failed: check that the port is that of `tlsbindaddr` in http.conf"
        case aiohttp.ClientConnectorError():
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else str(error.strerror)
            return f"Asterisk cannot be reached ({cause}): check `enabled` and `bindaddr` in http.conf"
        case aiohttp.WSServerHandshakeError():
            return f"Asterisk refused the WebSocket with HTTP {error.status}: load res_ari_events"
        case TimeoutError():
            return f"Asterisk did not answer in {_TIMEOUT_S:g} s"
        case _:
            return f"the connection to Asterisk failed ({type(error).__name__})"

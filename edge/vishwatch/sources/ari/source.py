"""`ari://USER@HOST:PORT` and `aris://`: the outside party of every answered call on an Asterisk PBX."""

import asyncio
import contextlib
import errno
import itertools
import socket
import ssl
from collections.abc import Iterator

import aiohttp

from vishwatch.credentials import find_credential, read_secret
from vishwatch.errors import DeviceError, UsageError
from vishwatch.mqtt.topics import resolve_node_name
from vishwatch.settings import Settings
from vishwatch.sources.ari.calls import AriCalls
from vishwatch.sources.ari.client import AriClient, open_client
from vishwatch.sources.ari.tap import hash_name
from vishwatch.sources.ari.url import parse_ari_url
from vishwatch.sources.line import LineSource
from vishwatch.sources.listening import bind_udp_socket
from vishwatch.tls import create_client_context

POLL_INTERVAL_S = 0.5
_CLOSE_TIMEOUT_S = 1.0


class AriSource(LineSource):
    def __init__(self, url: str, settings: Settings) -> None:
        self._url = parse_ari_url(url)
        super().__init__(url, settings)
        self._password = read_secret(find_credential(settings, settings.ari_password_file, "ari-password"))
        if not self._password:
            raise UsageError("an ari:// input needs its user's password: give ari_password_file")
        self._tls_context = _load_ca_file(self._url.ca_file, settings) if self._url.ca_file else None
        self._owner_hash = hash_name(f"{resolve_node_name(settings.node, settings.instance)} {url}")

    def close(self) -> None:
        """Wait for the taps to be removed, since the process exits soon after."""
        super().close()
        if self._thread.is_alive():
            self._thread.join(_CLOSE_TIMEOUT_S)

    def _serve_calls(self) -> None:
        with _lock_process_index(self._owner_hash) as index:
            # A second process, such as `doctor`, cannot have the first one's port.
            asyncio.run(
                self._connect_client(f"vishwatch-{self._owner_hash}-{index}", 0 if index else self._url.media_port)
            )

    async def _connect_client(self, application: str, media_port: int) -> None:
        async with open_client(self._url, self._password, self._tls_context) as client:
            await client.send_request("GET", "bridges")
            await client.delete_resource(f"bridges/{application}")  # It does not exist, but a read-only user gets 403.
            async with await client.register_application(application) as events:
                await self._tap_calls(client, events, application, media_port)

    async def _tap_calls(
        self, client: AriClient, events: aiohttp.ClientWebSocketResponse, application: str, media_port: int
    ) -> None:
        pbx_address, local_address = (events.get_extra_info(name)[0] for name in ("peername", "sockname"))
        host = self._url.media_host or local_address
        wildcard = "::" if ":" in host else "0.0.0.0"  # Behind NAT, media_host is not an address of this machine.
        receiver = bind_udp_socket(wildcard if self._url.media_host else host, media_port)
        destination = f"{f'[{host}]' if ':' in host else host}:{receiver.getsockname()[1]}"
        calls = AriCalls(self.calls, client, self._url, application, pbx_address)
        transport, _ = await asyncio.get_running_loop().create_datagram_endpoint(lambda: calls, sock=receiver)
        disconnection = asyncio.create_task(_wait_for_disconnection(events))
        try:
            self._report_ready(f"logged in as {self._url.user}; audio arrives on UDP {destination}")
            while not await asyncio.to_thread(self._closing.wait, POLL_INTERVAL_S):
                if disconnection.done():
                    raise DeviceError(disconnection.result())
                await calls.update_taps(destination)
        finally:
            transport.close()
            with contextlib.suppress(DeviceError, aiohttp.ClientError, TimeoutError):  # The next connection retries.
                await asyncio.wait_for(calls.remove_taps(), 2 * _CLOSE_TIMEOUT_S)
            disconnection.cancel()


async def _wait_for_disconnection(events: aiohttp.ClientWebSocketResponse) -> str:
    """Return its cause."""
    async for message in events:
        if message.type is aiohttp.WSMsgType.TEXT and message.json().get("type") == "ApplicationReplaced":
            return "another node with the same name has connected to Asterisk: give each its own `node`"
    return "Asterisk closed the connection"


@contextlib.contextmanager
def _lock_process_index(owner_hash: str) -> Iterator[int]:
    """Yield the lowest index that no other process of this node has. It is part of the Stasis application's name, so
    a restarted daemon inherits its predecessor's taps, and `doctor` does not replace a running daemon.

    The lock is an abstract socket, which works across users and is released on SIGKILL."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM) as lock:
        for index in itertools.count():
            try:
                lock.bind(f"\0vishwatch-ari-{owner_hash}-{index}")
                break
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise
        yield index


def _load_ca_file(name: str, settings: Settings) -> ssl.SSLContext:
    path = settings.resolve_path(name)
    try:
        return create_client_context(path)
    except OSError as error:
        raise UsageError(f"ca_file {path} cannot be read as a PEM certificate: {error.strerror}") from None

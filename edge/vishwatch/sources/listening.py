"""The address of an input that listens on a port, and the senders that it accepts."""

import functools
import ipaddress
import socket
from collections.abc import Callable, Collection, Iterable
from urllib.parse import parse_qsl, urlsplit

from vishwatch.errors import UsageError

_LOOPBACK = ("127.0.0.0/8", "::1")
_RECEIVE_BUFFER_BYTES = 4 * 2**20


def parse_listen_url(url: str, option_names: Collection[str] = ()) -> tuple[str, int, dict[str, str]]:
    """Return the host, the port and the query's options."""
    try:
        parts = urlsplit(url)
        options = dict(parse_qsl(parts.query, keep_blank_values=True))
        if parts.hostname and parts.port and not parts.path.strip("/") and "@" not in parts.netloc:
            parts.hostname.encode("idna")
            if not (unknown_names := options.keys() - set(option_names)):
                return parts.hostname, parts.port, options
            raise UsageError(f"input {url} has the unknown option `{min(unknown_names)}`")
    except ValueError:
        pass
    raise UsageError(f"input {url} is not valid: write {url.partition(':')[0]}://HOST:PORT")


def build_address_filter(networks: Iterable[str], setting_name: str) -> Callable[[str], bool]:
    """Return a test of whether an IP address is in one of `networks`."""
    try:
        parsed = [ipaddress.ip_network(network, strict=False) for network in networks]
    except ValueError as error:
        raise UsageError(f"{setting_name} takes IP addresses or networks, such as 192.168.1.0/24: {error}") from None

    @functools.lru_cache(1_024)
    def contains_address(host: str) -> bool:
        address = ipaddress.ip_address(host)
        return any((getattr(address, "ipv4_mapped", None) or address) in network for network in parsed)

    return contains_address


def build_sender_filter(allowed_senders: Collection[str]) -> Callable[[str], bool]:
    return build_address_filter(allowed_senders or _LOOPBACK, "allowed_senders")


def enlarge_receive_buffer(receiver: socket.socket) -> None:
    """The kernel caps it at net.core.rmem_max."""
    receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER_BYTES)


def bind_udp_socket(host: str, port: int) -> socket.socket:
    family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)[0]
    receiver = socket.socket(family, socket.SOCK_DGRAM)
    try:
        enlarge_receive_buffer(receiver)
        receiver.bind(address)
    except OSError:
        receiver.close()
        raise
    return receiver

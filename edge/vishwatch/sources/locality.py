"""Which end of a captured call is the protected phone."""

import socket
from collections.abc import Collection

from vishwatch.sources.listening import build_address_filter

_PRIVATE_NETWORKS = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "169.254.0.0/16", "fc00::/7", "fe80::/10")
_MAX_REGISTRATIONS = 4_096


class Locality:
    def __init__(self, local_phones: Collection[str]) -> None:
        self._is_listed = build_address_filter(local_phones, "local_phones")
        self._is_private = build_address_filter(_PRIVATE_NETWORKS, "the private networks")
        self._registrations: dict[tuple[bytes, bytes], None] = {}  # An ordered set of (client, registrar).

    def add_registration(self, client: bytes, registrar: bytes) -> None:
        self._registrations[client, registrar] = None
        if len(self._registrations) > _MAX_REGISTRATIONS:
            del self._registrations[next(iter(self._registrations))]

    def is_local(self, address: bytes, peer: bytes) -> bool:
        """Whether `address` is known to be the inside party. If neither end is, both are judged."""
        return self._rank_address(address, peer) > self._rank_address(peer, address)

    def _rank_address(self, address: bytes, peer: bytes) -> tuple[bool, bool, bool]:
        host = socket.inet_ntop(socket.AF_INET if len(address) == 4 else socket.AF_INET6, address)
        return self._is_listed(host), (address, peer) in self._registrations, self._is_private(host)

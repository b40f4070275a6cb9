"""From captured frames to UDP datagrams and TCP segments."""

import struct
from typing import Any, NamedTuple

import dpkt

ETHERNET = 1
# By pcap link type.
_LINK_DECODERS = {
    **dict.fromkeys((0, 108), dpkt.loopback.Loopback),
    **dict.fromkeys((12, 101, 228, 229), lambda frame: (dpkt.ip.IP if frame[0] >> 4 == 4 else dpkt.ip6.IP6)(frame)),
    ETHERNET: dpkt.ethernet.Ethernet,
    113: dpkt.sll.SLL,
    276: dpkt.sll2.SLL2,
}
LINK_TYPES = _LINK_DECODERS.keys()
_TRANSPORT_DECODERS = {dpkt.ip.IP_PROTO_UDP: dpkt.udp.UDP, dpkt.ip.IP_PROTO_TCP: dpkt.tcp.TCP}
# Nearly all RTP has these headers, for which dpkt takes longer than the detector does for the audio.
_PLAIN_UDP = struct.Struct("!12x3sxH2xHxB2x4s4sHH4x")
_IPV4_WITHOUT_OPTIONS, _ETHERNET_BYTES = b"\x08\x00\x45", 14
_MAX_PARTIAL_DATAGRAMS = 64
_MAX_FRAGMENTS = 64

Endpoint = tuple[bytes, int]  # A packed IP address and a port.


class Segment(NamedTuple):
    source: Endpoint
    destination: Endpoint
    payload: bytes
    tcp_sequence: int | None  # None for UDP.


class FrameDecoder:
    """Looks through VLANs, PPPoE and IP tunnels, and reassembles fragments: a long INVITE exceeds the MTU."""

    def __init__(self, link_type: int) -> None:
        self._decode_link, self._is_ethernet = _LINK_DECODERS[link_type], link_type == ETHERNET
        self._fragments: dict[tuple[bytes, bytes, int], dict[int, tuple[bytes, bool]]] = {}

    def decode_frame(self, frame: bytes) -> Segment | None:
        if self._is_ethernet and len(frame) > _PLAIN_UDP.size:
            header, total_size, fragment, protocol, source, destination, *ports = _PLAIN_UDP.unpack_from(frame)
            if header == _IPV4_WITHOUT_OPTIONS and protocol == dpkt.ip.IP_PROTO_UDP and not fragment & 0x3FFF:
                payload = frame[_PLAIN_UDP.size : _ETHERNET_BYTES + total_size]
                return Segment((source, ports[0]), (destination, ports[1]), payload, None)
        try:
            layer, network = self._decode_link(frame), None
            while isinstance(layer, dpkt.Packet) and not isinstance(
                layer, dpkt.udp.UDP | dpkt.tcp.TCP | dpkt.icmp.ICMP
            ):
                if isinstance(layer, dpkt.ip.IP | dpkt.ip6.IP6):
                    network, layer = layer, self._reassemble_payload(layer)
                else:
                    layer = None if isinstance(layer, dpkt.icmp6.ICMP6) else layer.data  # An error quotes a packet.
        except Exception:  # dpkt raises many types on a malformed frame.
            return None
        if network is None or not isinstance(layer, dpkt.udp.UDP | dpkt.tcp.TCP) or not layer.data:
            return None
        sequence = layer.seq if isinstance(layer, dpkt.tcp.TCP) else None
        return Segment((network.src, layer.sport), (network.dst, layer.dport), layer.data, sequence)

    def _reassemble_payload(self, network: Any) -> Any:
        """Return the decoded payload, or None while fragments are missing."""
        if isinstance(network, dpkt.ip.IP):
            # dpkt's offset is in units of 8 bytes for both versions.
            identifier, offset, has_more = network.id, network.offset, network.mf
        elif header := network.extension_hdrs.get(dpkt.ip.IP_PROTO_FRAGMENT):
            identifier, offset, has_more = header.id, header.frag_off, header.m_flag
        else:
            return network.data
        if not offset and not has_more:
            return network.data
        fragments = self._fragments.setdefault(key := (network.src, network.dst, identifier), {})
        if len(self._fragments) > _MAX_PARTIAL_DATAGRAMS:
            del self._fragments[next(iter(self._fragments))]
        if len(fragments) < _MAX_FRAGMENTS:
            fragments[8 * offset] = bytes(network.data), bool(has_more)
        payload, has_more = b"", True
        while has_more:
            data, has_more = fragments.get(len(payload), (b"", True))
            if not data:
                return None
            payload += data
        del self._fragments[key]
        return _TRANSPORT_DECODERS[network.p](payload)

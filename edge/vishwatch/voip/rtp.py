"""RTP packets (RFC 3550)."""

import struct
from typing import NamedTuple

_HEADER = struct.Struct("!BBHII")
_RTCP_TYPES = range(192, 224)  # In the second byte, where RTP has its marker and payload type (RFC 5761).


class RtpPacket(NamedTuple):
    payload_type: int
    is_marked: bool  # The first packet after a suppressed silence.
    sequence: int
    timestamp: int
    ssrc: int
    payload: bytes


def parse_rtp(data: bytes) -> RtpPacket | None:
    """Return None for anything else, including RTCP and STUN on the same port."""
    if len(data) < _HEADER.size or data[0] >> 6 != 2 or data[1] in _RTCP_TYPES:
        return None
    flags, marker_and_type, sequence, timestamp, ssrc = _HEADER.unpack_from(data)
    start = _HEADER.size + 4 * (flags & 0x0F)
    if flags & 0x10:
        start += 4 + 4 * int.from_bytes(data[start + 2 : start + 4])
    end = len(data) - (data[-1] if flags & 0x20 else 0)
    if start > end:
        return None
    return RtpPacket(marker_and_type & 0x7F, marker_and_type > 0x7F, sequence, timestamp, ssrc, data[start:end])


def subtract_wrapped(later: int, earlier: int, bit_count: int) -> int:
    """Return the signed difference of two counters that wrap around."""
    half = 1 << bit_count - 1
    return (later - earlier + half) % (2 * half) - half

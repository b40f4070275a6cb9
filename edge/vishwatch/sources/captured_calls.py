"""Every call in captured traffic, whether or not its signalling can be read."""

import math
from collections.abc import Collection, Hashable

from vishwatch.audio.byte_reader import ByteReader
from vishwatch.events import generate_id
from vishwatch.sources.bare_rtp import BareRtpCalls
from vishwatch.sources.call_table import CallTable
from vishwatch.sources.locality import Locality
from vishwatch.sources.sip_calls import SipCalls
from vishwatch.voip.codecs import STATIC_CODECS
from vishwatch.voip.packets import Endpoint, Segment
from vishwatch.voip.pcap import PcapReader
from vishwatch.voip.rtp import RtpPacket, parse_rtp, subtract_wrapped
from vishwatch.voip.sip import MessageTooLongError, SipStream, is_sip, parse_sip

POLL_INTERVAL_S = 0.2
_PROBATION_PACKETS = 50  # More than trail a BYE.
_PROBATION_TIMEOUT_S = 10.0
_MAX_AUDIO_PAYLOAD_BYTES = 400  # Of an unknown codec. Larger ones are video.
_MAX_FLOWS = 256


class CapturedCalls:
    def __init__(self, calls: CallTable, locality: Locality) -> None:
        self._calls, self._locality = calls, locality
        self._signalled, self._unsignalled = SipCalls(calls, locality), BareRtpCalls(calls, {})
        self._tcp_streams: dict[tuple[Endpoint, Endpoint], SipStream] = {}
        self._candidates: dict[Hashable, list[tuple[RtpPacket, float]]] = {}
        self._polled_at_s = -math.inf

    def add_segment(self, segment: Segment | None, now_s: float) -> None:
        """With None it only advances the clock."""
        if abs(now_s - self._polled_at_s) >= POLL_INTERVAL_S:
            self._poll_calls(now_s)
        if segment is None:
            return
        if segment.tcp_sequence is not None:
            self._add_tcp_segment(segment, segment.tcp_sequence, now_s)
        elif not (packet := parse_rtp(segment.payload)):
            self._add_sip_message(segment.payload, segment, now_s)
        elif not self._signalled.add_packet(packet, segment, now_s):
            self._add_unsignalled_packet(packet, segment, now_s)

    def end_calls(self) -> None:
        self._poll_calls(math.inf)

    def _poll_calls(self, now_s: float) -> None:
        self._polled_at_s = now_s
        self._signalled.poll_dialogs(now_s)
        self._unsignalled.poll_streams(now_s)
        self._candidates = {
            key: packets for key, packets in self._candidates.items() if now_s - packets[0][1] < _PROBATION_TIMEOUT_S
        }

    def _add_sip_message(self, data: bytes, segment: Segment, now_s: float) -> None:
        if message := parse_sip(data):
            self._signalled.add_message(message, segment, now_s)

    def _add_tcp_segment(self, segment: Segment, sequence: int, now_s: float) -> None:
        flow = segment.source, segment.destination
        if stream := self._tcp_streams.pop(flow, None) or (is_sip(segment.payload) and SipStream()):
            self._tcp_streams[flow] = stream
            if len(self._tcp_streams) > _MAX_FLOWS:
                del self._tcp_streams[next(iter(self._tcp_streams))]
            try:
                for data in stream.add_segment(sequence, segment.payload):
                    self._add_sip_message(data, segment, now_s)
            except MessageTooLongError as error:
                self._calls.count_refusal(str(error))

    def _add_unsignalled_packet(self, packet: RtpPacket, segment: Segment, now_s: float) -> None:
        """The call began before the capture, or its SIP is encrypted. Other UDP can resemble RTP for a few packets."""
        if (key := (segment.source, segment.destination, packet.ssrc)) in self._unsignalled:
            self._unsignalled.add_packet(key, packet, now_s)
            return
        is_video = packet.payload_type not in STATIC_CODECS and len(packet.payload) > _MAX_AUDIO_PAYLOAD_BYTES
        if is_video or self._locality.is_local(segment.source[0], segment.destination[0]):
            self._candidates.pop(key, None)
            return
        (packets := self._candidates.setdefault(key, [])).append((packet, now_s))
        if len(packets) >= _PROBATION_PACKETS:
            del self._candidates[key]
            sequence_span = subtract_wrapped(packet.sequence, packets[0][0].sequence, 16)
            if _PROBATION_PACKETS / 4 < sequence_span < 2 * _PROBATION_PACKETS:
                call_id = generate_id()
                for earlier, arrival_s in packets:
                    self._unsignalled.add_packet(key, earlier, arrival_s, call_id)
        elif len(self._candidates) > _MAX_FLOWS:
            del self._candidates[min(self._candidates, key=lambda other: len(self._candidates[other]))]


def read_capture(reader: ByteReader, calls: CallTable, local_phones: Collection[str]) -> str | None:
    """Feed `calls` from a pcap or pcapng stream. Return a warning if part of it could not be read."""
    pcap, captured = PcapReader(reader), CapturedCalls(calls, Locality(local_phones))
    for time_s, segment in pcap.read_segments():
        captured.add_segment(segment, time_s)
    captured.end_calls()
    return pcap.warning

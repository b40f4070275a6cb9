"""RTP without signalling, in which each sender and SSRC is a call."""

from collections.abc import Hashable, Mapping

from vishwatch.core.decision import CALL_TIMEOUT_S
from vishwatch.sources.base import STALL_TIMEOUT_S
from vishwatch.sources.call_table import CallTable
from vishwatch.sources.rtp_call import RtpCall
from vishwatch.voip.codecs import Codec
from vishwatch.voip.rtp import RtpPacket

_MAX_REMEMBERED_REFUSALS = 1_024


class BareRtpCalls:
    def __init__(self, calls: CallTable, codecs: Mapping[int, Codec]) -> None:
        self._calls, self._codecs = calls, codecs
        self._active: dict[Hashable, RtpCall] = {}
        self._refused: set[Hashable] = set()  # So that each is counted once.

    def __contains__(self, key: Hashable) -> bool:
        return key in self._active

    def add_packet(self, key: Hashable, packet: RtpPacket, now_s: float, call_id: str | None = None) -> None:
        """`key` identifies the sender and the SSRC. `call_id` applies if the packet starts a call."""
        if key not in self._active:
            if self._calls.is_full and key not in self._refused:
                self.poll_streams(now_s, timeout_s=STALL_TIMEOUT_S)  # Calls that have probably ended make room.
            if self._calls.is_full and key in self._refused:
                return
            if (call := RtpCall(self._calls, call_id, None, self._codecs, now_s)).is_refused:
                self._refused = {key} if len(self._refused) >= _MAX_REMEMBERED_REFUSALS else self._refused | {key}
                return
            self._active[key] = call
        self._active[key].stream.add_packet(packet, now_s)

    def poll_streams(self, now_s: float, timeout_s: float = CALL_TIMEOUT_S) -> None:
        for key, call in [*self._active.items()]:
            if now_s - call.stream.last_packet_s > timeout_s:
                self._active.pop(key).end_call(call.stream.last_packet_s)
            else:
                call.poll_stream(now_s)

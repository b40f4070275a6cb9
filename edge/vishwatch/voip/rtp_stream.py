"""One direction of a call: RTP packets in any order in, continuous audio with explicit gaps out."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from vishwatch.audio.chunk import LIVE_CHUNK_S, Chunk
from vishwatch.audio.pcm import decode_samples
from vishwatch.core.spectrum import Floats
from vishwatch.voip.codecs import G711_FORMATS, NON_AUDIO_CODECS, STATIC_CODECS, Codec, Decoder, create_decoder
from vishwatch.voip.concealment import HISTORY_S, MAX_CONCEALED_S, conceal_loss
from vishwatch.voip.jitter_buffer import JitterBuffer
from vishwatch.voip.rtp import RtpPacket, subtract_wrapped

ENCRYPTED = "its audio is encrypted"

_IDLE_S = 0.2  # Then a partial chunk is released, and another SSRC may take over.
_MAX_TIMESTAMP_JUMP_S = 60.0  # Beyond the time that really passed. A larger one is a new timestamp base.
_MIN_GAP_S = 0.001
_DTMF_EVENT_BYTES = 4
_MIN_AUTH_TAG_TICKS = 4
_MAX_CONSECUTIVE_FAILURES = 25


def _predict_next_header(packet: RtpPacket) -> tuple[int, int, int, int]:
    """For G.711, which has one byte for each sample and each timestamp tick."""
    return packet.payload_type, packet.sequence + 1, packet.timestamp + len(packet.payload), len(packet.payload)


class RtpStream:
    def __init__(self, emit_chunk: Callable[[Chunk], None], codecs: Mapping[int, Codec], start_s: float) -> None:
        """`codecs` adds dynamic payload types, and may change. Times are on the caller's clock."""
        self._emit_chunk, self._codecs = emit_chunk, codecs
        self.last_packet_s = self._last_audio_s = start_s
        self.problem: str | None = None  # Why audio could not be decoded, at any time so far.
        self.is_undecodable = self.has_audio = False
        self._ssrc: int | None = None
        self._jitter_buffer = JitterBuffer()
        self._decoders: dict[Codec, Decoder | None] = {}
        self._last_sequence = self._lost_count = self._failure_count = 0
        self._previous: tuple[Codec, int, Floats] | None = None  # The last audio packet: codec, timestamp, samples.
        # The payload type, sequence number, timestamp and size of a G.711 packet that would continue the audio.
        self._continuation: tuple[int, int, int, int] | None = None
        self._deferred: list[RtpPacket] = []  # Such packets. They follow `_pending`, and are decoded in one call.
        self._pending: list[Floats] = []
        self._rate_hz = 0
        self._chunk_position = 0.0  # Samples since the last gap, modulo those in LIVE_CHUNK_S.
        self._gap_s = 0.0

    def add_packet(self, packet: RtpPacket, now_s: float) -> None:
        if packet.ssrc != self._ssrc:
            if self._ssrc is not None and now_s - self.last_packet_s < _IDLE_S:
                return
            self.release_audio(math.inf)
            self._ssrc, self._jitter_buffer, self._previous = packet.ssrc, JitterBuffer(), None
        self.last_packet_s = now_s
        for due in self._jitter_buffer.add_packet(packet, now_s):
            self._process_packet(due)

    def release_audio(self, now_s: float) -> None:
        """Call this periodically, and with infinity at the end."""
        for due in self._jitter_buffer.release_packets(now_s):
            self._process_packet(due)
        if now_s - self.last_packet_s >= _IDLE_S:
            self._decode_deferred()
            self._emit_pending()

    def mark_undecodable(self, problem: str) -> None:
        self.problem, self.is_undecodable = problem, True

    def _process_packet(self, packet: RtpPacket) -> None:
        header = packet.payload_type, packet.sequence, packet.timestamp, len(packet.payload)
        position = self._chunk_position + len(packet.payload)
        if header == self._continuation and position < LIVE_CHUNK_S * self._rate_hz:
            self._deferred.append(packet)
            self._chunk_position, self._last_audio_s = position, self.last_packet_s
            self._continuation = _predict_next_header(packet)
        else:
            self._decode_deferred()
            self._decode_packet(packet)

    def _decode_deferred(self) -> None:
        if self._deferred and self._previous:
            codec, last = self._previous[0], self._deferred[-1]
            samples = decode_samples(b"".join(packet.payload for packet in self._deferred), G711_FORMATS[codec.name])
            self._pending.append(samples)
            self._previous, self._last_sequence = (codec, last.timestamp, samples[-len(last.payload) :]), last.sequence
        self._deferred, self._continuation = [], None

    def _decode_packet(self, packet: RtpPacket) -> None:
        self._lost_count += packet.sequence - self._last_sequence - 1 & 0xFFFF
        self._last_sequence = packet.sequence
        codec = self._codecs.get(packet.payload_type) or STATIC_CODECS.get(packet.payload_type)
        if not packet.payload or (
            codec.name in NON_AUDIO_CODECS if codec else len(packet.payload) <= _DTMF_EVENT_BYTES
        ):
            return
        if codec and codec not in self._decoders:
            self._decoders[codec] = create_decoder(codec)
        if not codec or not (decoder := self._decoders[codec]):
            name = codec.name if codec else f"payload type {packet.payload_type}"
            self._count_failure(f"its codec ({name}) is not supported")
        elif len(samples := decoder.decode_payload(packet.payload)):
            self._place_samples(packet, codec, samples, decoder.rate_hz)
            self._previous, self._lost_count = (codec, packet.timestamp, samples), 0
            self._last_audio_s = self.last_packet_s
            if codec.name in G711_FORMATS and not self._failure_count and not self.is_undecodable:
                self._continuation = _predict_next_header(packet)
        elif len(packet.payload) > _DTMF_EVENT_BYTES:
            self._lost_count += 1
            self._count_failure("its audio cannot be decoded")

    def _place_samples(self, packet: RtpPacket, codec: Codec, samples: Floats, rate_hz: int) -> None:
        """Join `samples` to the previous packet's: directly, through concealment, or after a gap."""
        elapsed_s = self.last_packet_s - self._last_audio_s
        if not self._previous or self._previous[0] != codec:
            self._insert_gap(elapsed_s - len(samples) / rate_hz * self.has_audio)
        else:
            _, previous_timestamp, previous_samples = self._previous
            step_ticks = subtract_wrapped(packet.timestamp, previous_timestamp, 32)
            missing_s = step_ticks / codec.clock_rate_hz - len(previous_samples) / rate_hz
            if step_ticks > 0 and round(-missing_s * codec.clock_rate_hz) >= _MIN_AUTH_TAG_TICKS:
                self._count_failure(ENCRYPTED)  # SRTP's tag makes each payload outlast its timestamp step.
                if self.is_undecodable:
                    return
            else:
                self._failure_count, self.is_undecodable = 0, False
            if step_ticks < 0 or missing_s > elapsed_s + _MAX_TIMESTAMP_JUMP_S:
                self._insert_gap(elapsed_s)
            elif missing_s > MAX_CONCEALED_S:
                self._insert_gap(missing_s)
            elif missing_s > _MIN_GAP_S and (self._lost_count or packet.is_marked):
                history = np.concatenate(self._pending or [previous_samples])[-round(HISTORY_S * rate_hz) :]
                self._append_samples(conceal_loss(history, samples, round(missing_s * rate_hz), rate_hz))
        self._rate_hz, self.has_audio = rate_hz, True
        self._append_samples(samples)

    def _count_failure(self, problem: str) -> None:
        self._failure_count += 1
        if self._failure_count >= _MAX_CONSECUTIVE_FAILURES:
            self.mark_undecodable(problem)

    def _insert_gap(self, gap_s: float) -> None:
        self._emit_pending()
        self._gap_s += max(gap_s, _MIN_GAP_S * self.has_audio)
        self._chunk_position = 0  # The detector's windows also restart.

    def _append_samples(self, samples: Floats) -> None:
        self._pending.append(samples)
        self._chunk_position += len(samples)
        if self._chunk_position >= LIVE_CHUNK_S * self._rate_hz:
            self._chunk_position %= LIVE_CHUNK_S * self._rate_hz
            self._emit_pending()

    def _emit_pending(self) -> None:
        if self._pending:
            self._emit_chunk(Chunk(np.concatenate(self._pending)[:, None], self._rate_hz, self._gap_s))
            self._pending, self._gap_s = [], 0.0

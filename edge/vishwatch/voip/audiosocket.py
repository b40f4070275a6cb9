"""Asterisk's AudioSocket protocol. Each message is a type byte, a big-endian 16-bit length and a payload."""

import struct
import uuid
from collections.abc import Iterator

from vishwatch.audio.chunk import Chunk
from vishwatch.audio.pcm import decode_samples

_HEADER = struct.Struct("!BH")
_HANGUP, _UUID, _ERROR = 0x00, 0x01, 0xFF
_RATES_HZ = dict(enumerate((8_000, 12_000, 16_000, 24_000, 32_000, 44_100, 48_000, 96_000, 192_000), start=0x10))
_UUID_BYTES = 16
_SAMPLE_BYTES = 2
CHUNK_S = 0.1


class ProtocolError(ValueError):
    """The connection cannot continue. The message contains none of the peer's data."""


class AudioSocketParser:
    """For one connection. DTMF and unknown message types are skipped."""

    def __init__(self) -> None:
        self.has_ended = False
        self._has_uuid = False
        self._unparsed, self._pcm = bytearray(), bytearray()
        self._rate_hz = 0

    def parse_bytes(self, data: bytes) -> Iterator[uuid.UUID | Chunk]:
        """Yield the call's UUID once, then its audio. `data` may start and end anywhere in a message."""
        self._unparsed += data
        while len(self._unparsed) >= _HEADER.size and not self.has_ended:
            message_type, length = _HEADER.unpack_from(self._unparsed)
            if not self._has_uuid and (message_type, length) != (_UUID, _UUID_BYTES):
                raise ProtocolError("its first message is not an AudioSocket UUID")
            if len(self._unparsed) < (end := _HEADER.size + length):
                return
            payload = bytes(self._unparsed[_HEADER.size : end])
            del self._unparsed[:end]
            yield from self._parse_message(message_type, payload)

    def flush_audio(self) -> Iterator[Chunk]:
        """Yield the partial chunk, if there is one."""
        if size := len(self._pcm) // _SAMPLE_BYTES * _SAMPLE_BYTES:
            pcm = bytes(self._pcm[:size])
            del self._pcm[:size]
            yield Chunk(decode_samples(pcm, "s16le")[:, None], self._rate_hz)

    def _parse_message(self, message_type: int, payload: bytes) -> Iterator[uuid.UUID | Chunk]:
        if not self._has_uuid:
            self._has_uuid = True
            yield uuid.UUID(bytes=payload)
        elif message_type == _HANGUP:
            self.has_ended = True
        elif message_type == _ERROR:
            raise ProtocolError("Asterisk reported an error")
        elif rate_hz := _RATES_HZ.get(message_type):
            if rate_hz != self._rate_hz:
                yield from self.flush_audio()
                self._rate_hz, self._pcm = rate_hz, bytearray()
            self._pcm += payload
            if len(self._pcm) >= CHUNK_S * rate_hz * _SAMPLE_BYTES:
                yield from self.flush_audio()

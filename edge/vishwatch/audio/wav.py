"""The extent of a WAV's audio. Its stated size is stale after a killed recorder, and absent after a pipe."""

import re
from collections.abc import Iterator
from typing import Literal, Self

from vishwatch.audio.byte_reader import READ_BYTES, ByteReader

_MAX_METADATA_BYTES = 1 << 24
# GStreamer, SoX and arecord write about 2 GiB for an unknown size, and FFmpeg 4 GiB.
_PLACEHOLDER_SIZES = (range(0x7FFF_0000, 0x8000_0001), range(0xFFFF_0000, 1 << 32), range((1 << 63) - 1, 1 << 64))
_EXTENSIBLE_FORMAT_TAG = 0xFFFE
_PCM_FORMATS = {  # By format tag and bytes per sample.
    (1, 1): "u8",
    (1, 2): "s16le",
    (1, 3): "s24le",
    (1, 4): "s32le",
    (3, 4): "f32le",
    (3, 8): "f64le",
    (6, 1): "alaw",
    (7, 1): "mulaw",
}


class WavReader:
    """RIFF, RIFX, RF64 and BW64, without seeking."""

    def __init__(self, reader: ByteReader, header: bytes, chunks: dict[bytes, bytes]) -> None:
        self._reader, self.header = reader, header
        self._byte_order = _get_byte_order(header)

        def read_field(offset: int, size: int) -> int:
            return int.from_bytes(chunks[b"fmt "][offset : offset + size], self._byte_order)

        format_tag = read_field(24, 2) if read_field(0, 2) == _EXTENSIBLE_FORMAT_TAG else read_field(0, 2)
        self.channel_count, self.rate_hz, self.bytes_per_s = read_field(2, 2), read_field(4, 4), read_field(8, 4)
        sample_bytes, remainder = divmod(read_field(12, 2), self.channel_count or 1)
        is_supported = self._byte_order == "little" and not remainder
        self.pcm_format = _PCM_FORMATS.get((format_tag, sample_bytes)) if is_supported else None
        size = int.from_bytes(chunks[b"ds64"][8:16] if b"ds64" in chunks else header[-4:], self._byte_order)
        self._data_size = 0 if any(size in sizes for sizes in _PLACEHOLDER_SIZES) else size
        self.is_truncated = False  # Valid after `read_data`.

    @classmethod
    def parse_header(cls, reader: ByteReader) -> Self | None:
        """Consume everything before the audio. If the header is malformed, consume nothing and return None."""
        byte_order, offset = _get_byte_order(reader.peek(4)), 12
        spans: dict[bytes, slice] = {}
        while offset < _MAX_METADATA_BYTES and _is_chunk_header(fields := reader.peek(offset + 8, offset)):
            chunk_id, size, offset = fields[:4], int.from_bytes(fields[4:], byte_order), offset + 8
            if chunk_id == b"data":
                if b"fmt " not in spans:
                    break
                header = reader.read_exactly(offset)
                return cls(reader, header, {name: header[span] for name, span in spans.items()})
            spans.setdefault(chunk_id, slice(offset, offset + size))
            offset += size + size % 2
        return None

    def read_data(self) -> Iterator[bytes]:
        """Yield the audio up to EOF, whatever its stated size, without the metadata that may follow that size."""
        remaining = self._data_size
        while remaining and (block := self._reader.read(min(remaining, READ_BYTES))):
            remaining -= len(block)
            yield block
        # Some writers count the pad byte.
        self.is_truncated = remaining > 1
        if not (self._data_size and self._is_at_metadata()):
            yield from iter(lambda: self._reader.read(READ_BYTES), b"")

    def _is_at_metadata(self) -> bool:
        following = self._reader.peek(9)
        # Not every writer pads a chunk of odd size.
        return any(
            not fields
            or re.match(rb"ID3[\x02-\x04]\0", fields)
            or (fields.startswith(b"TAG") and len(self._reader.peek(130)) in (128, 129))  # ID3v1.
            or (
                _is_chunk_header(fields)
                and not fields.startswith(b"RIFF")  # A concatenated file holds audio.
                and int.from_bytes(fields[4:], self._byte_order) < _MAX_METADATA_BYTES
            )
            for fields in (following[:8], following[self._data_size % 2 :][:8])
        )


def _get_byte_order(header: bytes) -> Literal["little", "big"]:
    return "big" if header.startswith(b"RIFX") else "little"


def _is_chunk_header(fields: bytes) -> bool:
    return re.fullmatch(rb"[\w ]{4}....", fields, re.DOTALL) is not None

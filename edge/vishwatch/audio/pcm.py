"""Linear and G.711 PCM, decoded without PyAV, whose import costs memory."""

from collections.abc import Iterator

import numpy as np

from vishwatch.audio.byte_reader import READ_BYTES, ByteReader
from vishwatch.audio.chunk import Chunk
from vishwatch.core.spectrum import Floats

SAMPLE_BYTES = {"u8": 1, "mulaw": 1, "alaw": 1, "s16le": 2, "s24le": 3, "s32le": 4, "f32le": 4, "f64le": 8}


def read_pcm(reader: ByteReader, pcm_format: str, rate_hz: int, channel_count: int) -> Iterator[Chunk]:
    """Yield whole frames as soon as they arrive. A partial frame at EOF is dropped."""
    frame_bytes, pending = SAMPLE_BYTES[pcm_format] * channel_count, b""
    while data := reader.read(READ_BYTES):
        pending += data
        if size := len(pending) // frame_bytes * frame_bytes:
            yield Chunk(decode_samples(pending[:size], pcm_format).reshape(-1, channel_count), rate_hz)
            pending = pending[size:]


def decode_samples(data: bytes, pcm_format: str) -> Floats:
    if pcm_format in _LOOKUP_TABLES:
        return _LOOKUP_TABLES[pcm_format].take(np.frombuffer(data, np.uint8))
    if pcm_format == "s24le":  # NumPy has no 24-bit type.
        padded = np.pad(np.frombuffer(data, np.uint8).reshape(-1, 3), ((0, 0), (1, 0)))
        return decode_samples(padded.tobytes(), "s32le")
    dtype, full_scale = _LINEAR_TYPES[pcm_format]
    with np.errstate(all="ignore"):  # NaN and infinity are the caller's to handle.
        samples: Floats = np.divide(np.frombuffer(data, dtype), full_scale, dtype=np.float32)
    return samples


def _build_lookup_tables() -> dict[str, Floats]:
    """The sample value of each byte. ITU-T G.711 has a sign bit, a 3-bit exponent and a 4-bit mantissa."""
    codes = np.arange(256)
    signs = np.where(codes & 0x80, 1, -1)
    exponents, mantissas = np.divmod(~codes & 0x7F, 16)
    mulaw = ((8 * mantissas + 132) << exponents) - 132
    exponents, mantissas = np.divmod((codes ^ 0x55) & 0x7F, 16)
    alaw = np.where(exponents, (8 * mantissas + 132) << exponents, 16 * mantissas + 8)
    tables = {"u8": (codes - 128) * 256, "mulaw": signs * mulaw, "alaw": signs * alaw}
    return {name: (table / 2**15).astype(np.float32) for name, table in tables.items()}


_LINEAR_TYPES = {
    "s16be": (">i2", 2**15),
    "s16le": ("<i2", 2**15),
    "s32le": ("<i4", 2**31),
    "f32le": ("<f4", 1),
    "f64le": ("<f8", 1),
}
_LOOKUP_TABLES = _build_lookup_tables()

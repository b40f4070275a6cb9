"""RTP payload formats, and their decoders."""

import functools
from collections.abc import Callable
from typing import NamedTuple, cast

from vishwatch.audio.pcm import decode_samples
from vishwatch.core.samples import MAX_RATE_HZ, MIN_RATE_HZ
from vishwatch.core.spectrum import RATE_HZ, Floats


class Codec(NamedTuple):
    name: str  # As in SDP, in lower case.
    clock_rate_hz: int


class Decoder(NamedTuple):
    decode_payload: Callable[[bytes], Floats]  # To mono; empty if the payload is invalid.
    rate_hz: int


STATIC_CODECS = {
    0: Codec("pcmu", 8_000),
    3: Codec("gsm", 8_000),
    8: Codec("pcma", 8_000),
    9: Codec("g722", 8_000),  # Its clock runs at half its sample rate.
    13: Codec("cn", 8_000),
    18: Codec("g729", 8_000),
}
NON_AUDIO_CODECS = ("cn", "telephone-event")

G711_FORMATS = {"pcmu": "mulaw", "pcma": "alaw"}
# FFmpeg's decoder, the rate to decode to, and the frame size in bytes.
_FFMPEG_CODECS = {
    "g722": ("g722", 16_000, 1),
    "g729": ("g729", 8_000, 10),
    "gsm": ("gsm", 8_000, 33),
    "opus": ("libopus", RATE_HZ, 1),
}


def create_decoder(codec: Codec) -> Decoder | None:
    """Return None for a codec that is not supported."""
    if not MIN_RATE_HZ <= codec.clock_rate_hz <= MAX_RATE_HZ:
        return None
    if codec.name in G711_FORMATS:
        return Decoder(functools.partial(decode_samples, pcm_format=G711_FORMATS[codec.name]), codec.clock_rate_hz)
    if codec.name == "l16":
        return Decoder(lambda payload: decode_samples(payload[: len(payload) & ~1], "s16be"), codec.clock_rate_hz)
    return _create_ffmpeg_decoder(*_FFMPEG_CODECS[codec.name]) if codec.name in _FFMPEG_CODECS else None


def _create_ffmpeg_decoder(name: str, rate_hz: int, frame_bytes: int) -> Decoder:
    import av

    context = cast(av.AudioCodecContext, av.CodecContext.create(name, "r"))
    context.layout, context.sample_rate = "mono", rate_hz

    def decode_payload(payload: bytes) -> Floats:
        # A remainder is G.729's comfort noise frame. An empty packet would end the stream.
        frames_data = payload[: len(payload) // frame_bytes * frame_bytes]
        try:
            frames = context.decode(av.Packet(frames_data)) if frames_data else []
        except av.FFmpegError:
            frames = []
        return decode_samples(b"".join(bytes(frame.planes[0])[: 2 * frame.samples] for frame in frames), "s16le")

    context.open()
    return Decoder(decode_payload, context.sample_rate)

"""AMR, AMR-WB and G.729 round trips, in process. No Python wheel has their encoders, so system libraries are loaded."""

import ctypes
import ctypes.util
import functools
from typing import cast

import av
import numpy as np
from numpy.typing import NDArray

from vishwatch.core.spectrum import Floats
from vishwatch.errors import UsageError

_MAX_PACKET_BYTES = 64


def transcode_amr(audio: Floats, mode: int) -> Floats:
    """`audio` is at 8 kHz. `mode` is 0 (4.75 kb/s) to 7 (12.2 kb/s). Discontinuous transmission is on."""
    library = _load_library("opencore-amrnb", "libopencore-amrnb0")
    library.Encoder_Interface_init.restype = library.Decoder_Interface_init.restype = ctypes.c_void_p
    encoder, decoder = (
        ctypes.c_void_p(library.Encoder_Interface_init(1)),
        ctypes.c_void_p(library.Decoder_Interface_init()),
    )
    frames, packet = _split_pcm_frames(audio, 160), ctypes.create_string_buffer(_MAX_PACKET_BYTES)
    for frame in frames:
        library.Encoder_Interface_Encode(encoder, mode, frame.ctypes, packet, 0)
        library.Decoder_Interface_Decode(decoder, packet, frame.ctypes, 0)
    library.Encoder_Interface_exit(encoder)
    library.Decoder_Interface_exit(decoder)
    return _join_pcm_frames(frames, len(audio))


def transcode_amr_wb(audio: Floats, mode: int) -> Floats:
    """`audio` is at 16 kHz. `mode` is 0 (6.6 kb/s) to 8 (23.85 kb/s)."""
    library = _load_library("vo-amrwbenc", "libvo-amrwbenc0")
    library.E_IF_init.restype = ctypes.c_void_p
    encoder = ctypes.c_void_p(library.E_IF_init())
    decoder = cast(av.AudioCodecContext, av.CodecContext.create("amrwb", "r"))
    packet, decoded = ctypes.create_string_buffer(_MAX_PACKET_BYTES), []
    for frame in _split_pcm_frames(audio, 320):
        byte_count = library.E_IF_encode(encoder, mode, frame.ctypes, packet, 0)
        decoded += [part.to_ndarray()[0] for part in decoder.decode(av.Packet(packet.raw[:byte_count]))]
    library.E_IF_exit(encoder)
    return cast(Floats, np.concatenate(decoded)[: len(audio)])


def transcode_g729(audio: Floats) -> Floats:
    """`audio` is at 8 kHz. Discontinuous transmission is off."""
    library = _load_library("bcg729", "libbcg729-0")
    library.initBcg729EncoderChannel.restype = library.initBcg729DecoderChannel.restype = ctypes.c_void_p
    encoder = ctypes.c_void_p(library.initBcg729EncoderChannel(0))
    decoder = ctypes.c_void_p(library.initBcg729DecoderChannel())
    frames, packet, byte_count = (
        _split_pcm_frames(audio, 80),
        ctypes.create_string_buffer(_MAX_PACKET_BYTES),
        ctypes.c_uint8(),
    )
    for frame in frames:
        library.bcg729Encoder(encoder, frame.ctypes, packet, ctypes.byref(byte_count))
        library.bcg729Decoder(decoder, packet, byte_count, 0, 0, 0, frame.ctypes)
    library.closeBcg729EncoderChannel(encoder)
    library.closeBcg729DecoderChannel(decoder)
    return _join_pcm_frames(frames, len(audio))


def _join_pcm_frames(frames: NDArray[np.int16], sample_count: int) -> Floats:
    return (frames.ravel()[:sample_count] / 2**15).astype(np.float32)


def _split_pcm_frames(audio: Floats, frame_samples: int) -> NDArray[np.int16]:
    padded = np.pad(audio, (0, -len(audio) % frame_samples))
    return (padded * 2**15).clip(-(2**15), 2**15 - 1).astype(np.int16).reshape(-1, frame_samples)


@functools.cache
def _load_library(name: str, debian_package: str) -> ctypes.CDLL:
    if not (path := ctypes.util.find_library(name)):
        raise UsageError(f"a codec needs the library {name}: on Debian, run `apt install {debian_package}`")
    return ctypes.CDLL(path)

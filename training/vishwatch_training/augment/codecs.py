"""Round trips through the real codecs of phones, apps and media files. Audio goes in and out at 16 kHz."""

import io
from collections.abc import Callable
from typing import cast

import av
import numpy as np
import soundfile
import soxr
from numpy.random import Generator
from scipy import signal

from vishwatch.core.spectrum import RATE_HZ, Floats
from vishwatch_training.augment import system_codecs
from vishwatch_training.augment.effects import scale_to_level

Codec = Callable[[Floats, Generator], Floats]
NARROWBAND_HZ = 8_000
_LEVEL_RANGE_DBFS = (-30, -18)
_AMR_WB_MODE_COUNT = 9


def _transcode_ffmpeg(audio: Floats, encoder_name: str, decoder_name: str, kbps: float = 0, **options: str) -> Floats:
    encoder = cast(av.AudioCodecContext, av.CodecContext.create(encoder_name, "w"))
    decoder = cast(av.AudioCodecContext, av.CodecContext.create(decoder_name, "r"))
    for context in (encoder, decoder):
        context.sample_rate, context.layout = RATE_HZ, "mono"
    encoder.format = next(iter(encoder.codec.audio_formats or ()))
    encoder.bit_rate, encoder.options = int(kbps * 1000), {**options}
    frame = av.AudioFrame.from_ndarray(audio[None], format="flt", layout="mono")
    frame.sample_rate = RATE_HZ
    packets = encoder.encode(frame) + encoder.encode(None)
    decoder.extradata = encoder.extradata
    to_floats = av.AudioResampler("flt")  # G.722 decodes to integers.
    frames = [part for packet in packets for decoded in decoder.decode(packet) for part in to_floats.resample(decoded)]
    samples = np.concatenate([part.to_ndarray()[0] for part in frames])
    return cast(Floats, soxr.resample(samples, frames[0].sample_rate, RATE_HZ))


def _transcode_sndfile(audio: Floats, subtype: str) -> Floats:
    coded = io.BytesIO()
    soundfile.write(coded, audio, NARROWBAND_HZ, format="WAV", subtype=subtype)
    coded.seek(0)
    return cast(Floats, soundfile.read(coded, dtype="float32")[0])


def transcode_amr_wb(audio: Floats, rng: Generator) -> Floats:
    """HD Voice, at a random bit rate and level."""
    mode = int(rng.integers(_AMR_WB_MODE_COUNT))
    return system_codecs.transcode_amr_wb(scale_to_level(audio, rng.uniform(*_LEVEL_RANGE_DBFS)), mode)


def make_narrowband_codec(codec: Codec) -> Codec:
    def transcode_narrowband(audio: Floats, rng: Generator) -> Floats:
        narrow = soxr.resample(audio, RATE_HZ, NARROWBAND_HZ)
        if rng.random() < 0.85:
            edges_hz = rng.uniform([150, 3200], [380, 3700])
            narrow = signal.lfilter(*signal.butter(rng.integers(2, 6), edges_hz, "bandpass", fs=NARROWBAND_HZ), narrow)
        coded = codec(np.clip(narrow, -1, 1).astype(np.float32), rng)
        return cast(Floats, soxr.resample(coded, NARROWBAND_HZ, RATE_HZ))

    return transcode_narrowband


def _transcode_opus(audio: Floats, rng: Generator) -> Floats:
    application, complexity = str(rng.choice(["voip", "audio"])), str(rng.choice([0, 2, 5]))
    return _transcode_ffmpeg(
        audio, "libopus", "opus", rng.uniform(10, 26), application=application, compression_level=complexity
    )


CODECS: dict[str, Codec] = {
    "g711": make_narrowband_codec(lambda audio, rng: _transcode_sndfile(audio, str(rng.choice(["ULAW", "ALAW"])))),
    "gsm": make_narrowband_codec(lambda audio, _: _transcode_sndfile(audio, "GSM610")),
    "amr": make_narrowband_codec(lambda audio, rng: system_codecs.transcode_amr(audio, int(rng.integers(2, 8)))),
    "g729": make_narrowband_codec(lambda audio, _: system_codecs.transcode_g729(audio)),
    "g722": lambda audio, _: _transcode_ffmpeg(audio, "g722", "g722"),
    "opus": _transcode_opus,
    "mp3": lambda audio, rng: _transcode_ffmpeg(audio, "libmp3lame", "mp3float", int(rng.choice([24, 32, 48, 64]))),
    "aac": lambda audio, rng: _transcode_ffmpeg(audio, "aac", "aac", rng.uniform(20, 56), aac_coder="fast"),
    "amr_wb": transcode_amr_wb,
}


def transcode(audio: Floats, codec_name: str, rng: Generator) -> Floats:
    return apply_codec(audio, CODECS[codec_name], rng)


def apply_codec(audio: Floats, codec: Codec, rng: Generator) -> Floats:
    """The result has the input's length, and includes the codec's delay."""
    return np.resize(codec(scale_to_level(audio, rng.uniform(*_LEVEL_RANGE_DBFS)), rng), len(audio))

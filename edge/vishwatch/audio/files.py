"""Recordings in any format that FFmpeg's libraries decode."""

import contextlib
import itertools
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, Self

import numpy as np
import soxr

from vishwatch.audio.byte_reader import READ_BYTES, ByteReader
from vishwatch.audio.chunk import Chunk
from vishwatch.audio.decoder import TrackDecoder
from vishwatch.audio.formats import HEADERLESS_FORMATS, SIGNATURE_BYTES, identify_container
from vishwatch.audio.wav import WavReader
from vishwatch.core.samples import validate_samples
from vishwatch.core.spectrum import RATE_HZ, Floats
from vishwatch.errors import AudioError

_CHUNK_SAMPLES = 1 << 16
_MIN_LONG_WAV_BYTES = 1 << 20


class Recording:
    """One audio track of a file. `track` indexes the `track_count` decodable tracks."""

    def __init__(self, path: Path, track: int = 0) -> None:
        self._wav: WavReader | None = None
        self._warnings: list[str] = []
        with contextlib.ExitStack() as stack:
            try:
                file = stack.enter_context(path.open("rb", buffering=0))
                self._decoder = self._open_decoder(file, path.suffix.lower(), track)
            except OSError as error:
                raise AudioError(str(error.strerror).lower()) from error
            stack.callback(self._decoder.close)
            # For progress only; 0 if unknown.
            self.estimated_duration_s = self._decoder.stated_duration_s
            if self._wav and self._wav.bytes_per_s:
                self.estimated_duration_s = os.fstat(file.fileno()).st_size / self._wav.bytes_per_s
            self._resources = stack.pop_all()
        self.track_count, self.track_number = self._decoder.track_count, self._decoder.track_numbers[track]
        self._warnings += [
            f"audio track {number} was not judged: FFmpeg has no decoder for its codec"
            for number in self._decoder.unsupported_track_numbers
        ]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    @property
    def warnings(self) -> list[str]:
        """Why audio may have been missed. Valid after `read_chunks`."""
        if not (self._decoder.is_incomplete or (self._wav and self._wav.is_truncated)):
            return self._warnings
        damage = f"it is truncated or damaged: only the {self._decoder.decoded_s:.1f} s that could be read were judged"
        return [damage, *self._warnings]

    @property
    def warning(self) -> str | None:
        return "; ".join(self.warnings) or None

    def read_chunks(self) -> Iterator[Chunk]:
        """Yield the track in bounded memory. Audio lost to damage is the next chunk's `gap_s`."""
        return self._decoder.read_chunks(_CHUNK_SAMPLES)

    def _open_decoder(self, file: BinaryIO, suffix: str, track: int) -> TrackDecoder:
        reader = ByteReader.from_descriptor(file.fileno())
        if not (prefix := reader.peek(SIGNATURE_BYTES)):
            raise AudioError("it is empty")
        container = identify_container(prefix)
        if container == "wav" and (wav := WavReader.parse_header(reader)):
            self._wav, blocks = wav, itertools.chain([wav.header], wav.read_data())
            # Large packets decode faster, but FFmpeg probes all of the first one, which dominates in a short file.
            is_long_pcm = wav.pcm_format and os.fstat(file.fileno()).st_size > _MIN_LONG_WAV_BYTES
            options = {"ignore_length": "1"} | ({"max_size": str(READ_BYTES)} if is_long_pcm else {})
            return TrackDecoder(ByteReader(blocks), "wav", options, track)
        demuxer, options = HEADERLESS_FORMATS.get("" if container else suffix, (None, {}))
        if demuxer and suffix == ".pcm":
            self._warnings.append("it was read as Asterisk's 8 kHz mu-law: if it is linear PCM, convert it to WAV")
        if file.seekable():
            file.seek(0)
        return TrackDecoder(file if file.seekable() else reader, demuxer, options, track)


def read_mono(path: Path, max_duration_s: float = math.inf) -> Floats:
    """Return up to `max_duration_s` of the first track, downmixed, at 16 kHz."""
    blocks, duration_s = [], 0.0
    with Recording(path) as recording:
        for chunk in recording.read_chunks():
            blocks.append(validate_samples(chunk.samples, chunk.rate_hz).mean(axis=0))
            duration_s += chunk.duration_s
            if duration_s > max_duration_s:
                break
    audio: Floats = np.concatenate(blocks)
    audio = audio if chunk.rate_hz == RATE_HZ else soxr.resample(audio, chunk.rate_hz, RATE_HZ)
    if not len(audio):
        raise AudioError("it holds no audio")
    return audio[: int(min(len(audio), max_duration_s * RATE_HZ))]

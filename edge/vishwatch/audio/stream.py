"""Audio from stdin: raw PCM, or a container that starts with its signature."""

import contextlib
import itertools
import os
from collections.abc import Iterator
from typing import BinaryIO

from vishwatch.audio.byte_reader import ByteReader
from vishwatch.audio.chunk import Chunk
from vishwatch.audio.formats import SIGNATURE_BYTES, identify_container
from vishwatch.audio.pcm import read_pcm
from vishwatch.audio.wav import WavReader
from vishwatch.core.samples import MAX_CHANNELS, MAX_RATE_HZ, MIN_RATE_HZ
from vishwatch.errors import AudioError

_CHUNK_S = 0.1
_LOW_LATENCY_OPTIONS = {"analyzeduration": "100000"}  # In microseconds.
_WAV_OPTIONS = {"ignore_length": "1", "max_size": "1024"}  # Bytes per packet.


def read_stream(reader: ByteReader, pcm_format: str, rate_hz: int, channel_count: int) -> Iterator[Chunk]:
    """Yield audio as it arrives. A container's header overrides `pcm_format`, `rate_hz` and `channel_count`."""
    try:
        demuxer = identify_container(reader.peek(SIGNATURE_BYTES))
        if demuxer is None:
            yield from read_pcm(reader, pcm_format, rate_hz, channel_count)
        elif demuxer == "wav" and (wav := WavReader.parse_header(reader)):
            yield from _read_wav(wav)
        else:
            assert reader.descriptor is not None
            with os.fdopen(reader.descriptor, "rb", buffering=0, closefd=False) as file:
                if file.seekable():  # An MP4's index may follow its audio.
                    file.seek(0)
                # An ID3 tag may precede another format than MP3.
                yield from _read_container(file if file.seekable() else reader, None if demuxer == "mp3" else demuxer)
    except OSError as error:
        raise AudioError(f"it cannot be read: {error.strerror}") from error


def _read_wav(wav: WavReader) -> Iterator[Chunk]:
    if not (MIN_RATE_HZ <= wav.rate_hz <= MAX_RATE_HZ and 1 <= wav.channel_count <= MAX_CHANNELS):
        raise AudioError(
            f"its WAV header states {wav.rate_hz} Hz and {wav.channel_count} channels: "
            f"expected {MIN_RATE_HZ} to {MAX_RATE_HZ} Hz and 1 to {MAX_CHANNELS} channels"
        )
    if wav.pcm_format:  # FFmpeg would wait for 64 KiB, to probe it for S/PDIF.
        return read_pcm(ByteReader(wav.read_data()), wav.pcm_format, wav.rate_hz, wav.channel_count)
    return _read_container(ByteReader(itertools.chain([wav.header], wav.read_data())), "wav")


def _read_container(file: BinaryIO | ByteReader, demuxer: str | None) -> Iterator[Chunk]:
    from vishwatch.audio.decoder import TrackDecoder

    options = _LOW_LATENCY_OPTIONS | (_WAV_OPTIONS if demuxer == "wav" else {})
    with contextlib.closing(TrackDecoder(file, demuxer, options)) as decoder:
        if decoder.track_count > 1:
            raise AudioError(f"it has {decoder.track_count} audio tracks: `vishwatch scan` judges them all")
        yield from decoder.read_chunks(round(_CHUNK_S * max(decoder.rate_hz, MIN_RATE_HZ)))

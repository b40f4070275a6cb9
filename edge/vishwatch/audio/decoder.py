"""One audio track through FFmpeg's libraries, with lost packets reported as gaps."""

import itertools
from collections.abc import Iterator
from typing import BinaryIO, cast

import av
import numpy as np

from vishwatch.audio.byte_reader import READ_BYTES, ByteReader
from vishwatch.audio.chunk import Chunk
from vishwatch.core.samples import MAX_AMPLITUDE
from vishwatch.core.spectrum import Floats
from vishwatch.errors import AudioError

_OPTIONS = {
    "protocol_whitelist": "none",  # The input is already open, so no playlist can open another file or a URL.
    "max_probe_packets": "1",  # Probing a WAV for embedded bitstreams takes longer than decoding it.
}
_ERRORS = (av.FFmpegError, OSError, ValueError)  # A seek to a corrupt offset raises the last two.
_MAX_CONSECUTIVE_DEMUX_ERRORS = 16
_FORMATS_WITH_ESTIMATED_DURATION = {"aac", "amr", "mp3", "wav"}
_FORMATS_WITH_SHORT_LAST_PACKET = {"g726le", "wav"}  # FFmpeg flags it as corrupt.
# A demuxer that resynchronizes after damage reports nothing, but its timestamps jump.
_MIN_JUMP_S = {"flac": 0.1, "ogg": 0.1}
_DEFAULT_MIN_JUMP_S = 0.5  # Discontinuous transmission leaves jumps of up to 0.4 s.
_MAX_JUMP_S = 600.0  # Beyond this the timestamp itself is taken to be corrupt.
_MIN_GAP_S = 0.001  # For a loss of unknown duration.


class TrackDecoder:
    """`track` indexes the decodable audio tracks. The caller keeps ownership of `file`."""

    def __init__(
        self, file: BinaryIO | ByteReader, demuxer: str | None, options: dict[str, str], track: int = 0
    ) -> None:
        try:
            self._container = av.open(
                file,
                "r",
                demuxer,
                container_options=_OPTIONS | options,
                buffer_size=READ_BYTES,
            )
        except _ERRORS as error:
            raise AudioError("it is not audio, or is truncated or damaged") from error
        streams = self._container.streams.audio
        decodable = [stream for stream in streams if stream.codec_context is not None]
        self.track_count = len(decodable)
        # Counted from 1 among all audio tracks, as players show them.
        self.track_numbers = [streams.index(stream) + 1 for stream in decodable]
        self.unsupported_track_numbers = sorted({*range(1, len(streams) + 1)} - {*self.track_numbers})
        if track >= len(decodable):
            self.close()
            if decodable:
                raise AudioError(f"track={track} is out of range: it has {len(decodable)} decodable audio tracks")
            raise AudioError("FFmpeg has no decoder for its audio codec" if streams else "it has no audio track")
        self._stream, self._format_name = decodable[track], self._container.format.name
        self.stated_duration_s = float((self._stream.duration or 0) * (self._stream.time_base or 0))
        self.rate_hz, self.decoded_s, self._has_errors = self._stream.codec_context.rate, 0.0, False

    def close(self) -> None:
        self._container.close()

    @property
    def is_incomplete(self) -> bool:
        """Whether audio was lost. Valid after `read_chunks`."""
        # An MP3 whose header states the encoder delay states its duration too.
        is_estimated = self._format_name in _FORMATS_WITH_ESTIMATED_DURATION and not self._stream.start_time
        return self._has_errors or (not is_estimated and self.decoded_s < 0.97 * self.stated_duration_s - 0.25)

    def read_chunks(self, chunk_samples: int) -> Iterator[Chunk]:
        """Concatenated files may change their rate or layout; every chunk has the first one's."""
        layout = rate_hz = None
        reported_loss_s = discarded_s = 0.0
        # PCM cannot be corrupt: a NaN there is in the recording, and is the caller's to handle.
        is_compressed = not self._stream.codec_context.name.startswith("pcm_")
        for (loss_s, *_), group in itertools.groupby(self._decode_frames(), _get_segment_key):
            resampler = av.AudioResampler("flt", layout, rate_hz, frame_size=chunk_samples)
            try:
                for frame in itertools.chain((frame for _, frame in group), [None]):
                    for block in resampler.resample(frame):
                        layout, rate_hz = block.layout, block.rate
                        samples = cast(Floats, block.to_ndarray().reshape(block.samples, -1))
                        if is_compressed and not np.abs(samples).max() < MAX_AMPLITUDE:
                            self._has_errors, discarded_s = True, discarded_s + block.samples / rate_hz
                            continue
                        self.decoded_s += block.samples / rate_hz
                        yield Chunk(samples, rate_hz, loss_s - reported_loss_s + discarded_s)
                        reported_loss_s, discarded_s = loss_s, 0.0
            except _ERRORS:  # A corrupt frame header can state a layout that cannot be converted.
                self._has_errors, discarded_s = True, discarded_s + _MIN_GAP_S
        if not self.decoded_s:
            raise AudioError("it is truncated or empty: it holds no audio")

    def _decode_frames(self) -> Iterator[tuple[float, av.AudioFrame]]:
        """Yield each frame with the total duration lost before it."""
        min_jump_s = _MIN_JUMP_S.get(self._format_name, _DEFAULT_MIN_JUMP_S)
        loss_s, rejected_s, expected_time_s = 0.0, 0.0, None
        for packet in self._read_packets():
            try:
                frames = packet.decode()
            except _ERRORS:
                self._has_errors = True
                rejected_s += max(float((packet.duration or 0) * (packet.time_base or 0)), _MIN_GAP_S)
                continue
            for frame in frames:
                # The frame before damage can lack a timestamp.
                time_s = expected_time_s if frame.time is None else frame.time
                jump_s = 0.0 if time_s is None or expected_time_s is None else time_s - expected_time_s
                if rejected_s or jump_s > min_jump_s:
                    self._has_errors = True
                    loss_s += max(jump_s if 0 < jump_s < _MAX_JUMP_S else min(rejected_s, _MAX_JUMP_S), _MIN_GAP_S)
                    rejected_s = 0.0
                expected_time_s = None if time_s is None else time_s + frame.samples / frame.rate
                yield loss_s, frame

    def _read_packets(self) -> Iterator["av.Packet[av.AudioStream]"]:
        error_count = 0
        while error_count < _MAX_CONSECUTIVE_DEMUX_ERRORS:
            try:
                for packet in self._container.demux(self._stream):
                    self._has_errors |= packet.is_corrupt and self._format_name not in _FORMATS_WITH_SHORT_LAST_PACKET
                    error_count = 0
                    yield packet
                return
            except _ERRORS:
                self._has_errors, error_count = True, error_count + 1


def _get_segment_key(item: tuple[float, av.AudioFrame]) -> tuple[float, int, str, str]:
    loss_s, frame = item
    return loss_s, frame.rate, frame.layout.name, frame.format.name

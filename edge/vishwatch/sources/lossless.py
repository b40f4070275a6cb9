"""Files and pipes, which can wait for the detector and so never lose audio."""

import sys
from collections.abc import Iterable

import numpy as np

from vishwatch.audio.byte_reader import ByteReader
from vishwatch.audio.chunk import Chunk
from vishwatch.audio.formats import SIGNATURE_BYTES, is_capture, is_capture_file
from vishwatch.core.samples import MAX_AMPLITUDE
from vishwatch.errors import AudioError
from vishwatch.health import InputHealth
from vishwatch.logs import get_rate_limited_logger
from vishwatch.settings import Settings, expand_user
from vishwatch.sources.base import CallEnded
from vishwatch.sources.call_table import CallTable
from vishwatch.sources.continuous import STREAM_ID, ContinuousSource

log = get_rate_limited_logger(__name__)


class LosslessSource(ContinuousSource):
    """Its content may turn out to be a packet capture, which has separate calls and is idle between them."""

    is_lossless = True

    def __init__(self, name: str, settings: Settings) -> None:
        super().__init__(name, max_queued_items=2)
        self._settings = settings
        self._calls: CallTable | None = None

    @property
    def refusal_count(self) -> int:
        return self._calls.refusal_count if self._calls else 0

    def check_health(self) -> InputHealth | None:
        return self._calls.check_health() if self._calls else super().check_health()

    def _emit_chunks(self, chunks: Iterable[Chunk]) -> None:
        for samples, rate_hz, gap_s in chunks:
            if self._closing.is_set():
                return
            if gap_s:
                self._insert_gap(gap_s)
            if not np.abs(samples).max(initial=0) < MAX_AMPLITUDE:
                invalid = np.flatnonzero(~(np.abs(samples) < MAX_AMPLITUDE).all(axis=1))
                self._emit_samples(samples[: invalid[0]], rate_hz)
                self._insert_gap(invalid_s := int(invalid[-1] + 1 - invalid[0]) / rate_hz)
                self.dropped_s += invalid_s
                samples = samples[invalid[-1] + 1 :]
                log.warning("%s: samples that are NaN or infinite were skipped", self.name)
            self._emit_samples(samples, rate_hz)

    def _emit_capture(self, reader: ByteReader) -> None:
        from vishwatch.sources.captured_calls import read_capture

        self._calls = CallTable(self.name, self._emit_item, self._settings.max_calls)
        warning = read_capture(reader, self._calls, self._settings.local_phones)
        self._emit_item(CallEnded(STREAM_ID, warning))


class FileSource(LosslessSource):
    def _produce_items(self) -> None:
        from vishwatch.audio.files import Recording

        if is_capture_file(path := expand_user(self.name)):
            with path.open("rb") as file:
                self._emit_capture(ByteReader.from_descriptor(file.fileno()))
            return
        with Recording(path) as recording:
            if recording.track_count > 1:
                raise AudioError(f"it has {recording.track_count} audio tracks: `vishwatch scan` judges them all")
            self._emit_chunks(recording.read_chunks())
            self._emit_item(CallEnded(STREAM_ID, recording.warning))


class StdinSource(LosslessSource):
    def _produce_items(self) -> None:
        from vishwatch.audio.stream import read_stream

        reader, settings = ByteReader.from_descriptor(sys.stdin.fileno()), self._settings
        if is_capture(reader.peek(SIGNATURE_BYTES)):
            self._emit_capture(reader)
        else:
            self._emit_chunks(read_stream(reader, settings.pcm_format, settings.pcm_rate_hz, settings.pcm_channels))

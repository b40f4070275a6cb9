"""A whole recording through the detector, summarized as a report."""

import functools
import itertools
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from vishwatch.audio.chunk import Chunk
from vishwatch.audio.formats import is_capture_file
from vishwatch.core.decision import Score, ScoreAccumulator, Thresholds
from vishwatch.core.detector import Detector, Reading
from vishwatch.core.metadata import Metadata
from vishwatch.core.model import Model
from vishwatch.core.spectrum import RATE_HZ
from vishwatch.core.summary import VerdictSummary
from vishwatch.core.verdicts import Judgement, Reason, Verdict, discount_judgement
from vishwatch.errors import AudioError

_BLOCK_SAMPLES = 1 << 16
_MAX_PAUSE_IN_STRETCH_S = 2.0

load_cached_model = functools.cache(Model.load)


class ScoredSegment(NamedTuple):
    """The central hop of a window with speech."""

    start_s: float
    end_s: float
    score: Score


@dataclass(frozen=True)
class Channel:
    channel: int
    verdict: Verdict
    p_synthetic: float | None
    reason: Reason | None
    speech_s: float
    stretches_s: list[tuple[float, float]]  # Where it is synthetic.
    segments: list[ScoredSegment]


@dataclass(frozen=True)
class Report:
    """Its verdict is that of the channel with the highest severity."""

    duration_s: float
    alerts: list[float]
    channels: list[Channel]
    warning: str | None = None
    cautions: list[float] = field(default_factory=list)
    call_id: str | None = None  # For a call in a packet capture.
    caller: str | None = None

    @property
    def worst(self) -> Channel:
        return max(self.channels, key=lambda channel: (channel.verdict.severity, channel.p_synthetic or 0))

    @property
    def verdict(self) -> Verdict:
        return self.worst.verdict

    @property
    def p_synthetic(self) -> float | None:
        return self.worst.p_synthetic


def scan_samples(samples: ArrayLike, rate_hz: int = RATE_HZ, model: Model | None = None) -> Report:
    """`samples` are mono or [sample, channel], at any scale."""
    audio = np.atleast_1d(samples)
    starts = range(0, len(audio) or 1, _BLOCK_SAMPLES)
    return _scan_chunks((Chunk(audio[start : start + _BLOCK_SAMPLES], rate_hz) for start in starts), model)


def scan_file(
    path: str | os.PathLike[str], model: Model | None = None, on_progress: Callable[[float], None] = lambda _: None
) -> Report:
    """Judge every audio track, numbering channels consecutively. `on_progress` gets each fraction completed."""
    from vishwatch.audio.files import Recording

    if is_capture_file(Path(path)):
        from vishwatch.capture_scanning import scan_capture

        calls = scan_capture(Path(path), model or load_cached_model(), (), on_progress)
        merged = merge_reports(calls, itertools.accumulate((len(call.channels) for call in calls), initial=0))
        return add_warnings(merged, [call.warning for call in calls if call.warning])
    track, track_count, channel_count = 0, 1, 0
    reports: dict[int, Report] = {}  # By the number of the track's first channel.
    warnings: list[str] = []

    def read_chunks(recording: Recording) -> Iterator[Chunk]:
        nonlocal channel_count
        for chunk in recording.read_chunks():
            on_progress(chunk.duration_s / (recording.estimated_duration_s or np.inf) / recording.track_count)
            channel_count = first_channel + chunk.samples.shape[1]
            yield chunk

    while track < track_count:
        with Recording(Path(path), track) as recording:
            track, track_count, first_channel = track + 1, recording.track_count, channel_count
            try:
                reports[first_channel] = _scan_chunks(read_chunks(recording), model)
                warnings += recording.warnings
            except AudioError as error:
                if track == track_count and not reports:
                    raise
                warnings.append(f"audio track {recording.track_number} was not judged: {error}")
    return add_warnings(merge_reports([*reports.values()], reports), warnings)


def merge_reports(reports: Sequence[Report], first_channels: Iterable[int]) -> Report:
    channels = [
        replace(item, channel=first_channel + item.channel)
        for report, first_channel in zip(reports, first_channels, strict=False)
        for item in report.channels
    ]
    alerts = sorted(offset_s for report in reports for offset_s in report.alerts)
    cautions = sorted(offset_s for report in reports for offset_s in report.cautions)
    return Report(max(report.duration_s for report in reports), alerts, channels, cautions=cautions)


def add_warnings(report: Report, warnings: Iterable[str]) -> Report:
    """Each warning says why audio was not read."""
    if not (warning := "; ".join(dict.fromkeys(warnings))):
        return report
    channels = [
        replace(item, **discount_judgement(Judgement(item.verdict, item.p_synthetic, item.reason))._asdict())
        for item in report.channels
    ]
    return replace(report, channels=channels, warning=warning)


class ChunkScanner:
    def __init__(self, model: Model) -> None:
        self._model, self.duration_s = model, 0.0
        self._detector: Detector | None = None
        self._readings: defaultdict[int, list[Reading]] = defaultdict(list, {0: []})  # With speech, by channel.

    def add_chunk(self, chunk: Chunk) -> None:
        self._detector = self._detector or Detector(self._model, chunk.rate_hz)
        self._collect_readings(self._detector.handle_gap(chunk.gap_s, chunk.rate_hz))
        self._collect_readings(self._detector.feed(chunk.samples))
        self.duration_s = self.duration_s + chunk.gap_s + chunk.duration_s

    def create_report(self) -> Report:
        self._collect_readings(self._detector.flush() if self._detector else [])
        readings, metadata = self._readings, self._model.metadata
        alerts = sorted(reading.offset_s for channel in readings for reading in readings[channel] if reading.alert)
        channels = [_summarize_channel(channel, readings[channel], metadata) for channel in sorted(readings)]
        cautions = sorted(reading.offset_s for channel in readings for reading in readings[channel] if reading.caution)
        return Report(self.duration_s, alerts, channels, cautions=cautions)

    def _collect_readings(self, readings: list[Reading]) -> None:
        for reading in readings:
            self._readings[reading.channel] += [reading] if reading.score else []


def _scan_chunks(chunks: Iterable[Chunk], model: Model | None) -> Report:
    scanner = ChunkScanner(model or load_cached_model())
    for chunk in chunks:
        scanner.add_chunk(chunk)
    return scanner.create_report()


def _summarize_channel(channel: int, readings: list[Reading], metadata: Metadata) -> Channel:
    summary, segments, features = VerdictSummary(metadata.thresholds), [], metadata.features
    for reading in readings:
        assert reading.score is not None
        summary.add_score(reading.offset_s, reading.score, reading.outcome)
        end_s = max(reading.offset_s - (features.window_s - features.hop_s) / 2, reading.offset_s / 2)
        segments.append(ScoredSegment(max(0, end_s - features.hop_s), end_s, reading.score))
    judgement = summary.judge_speech()
    is_reliable = judgement.reason not in (Reason.TOO_SHORT, Reason.TOO_NOISY)
    stretches_s = _find_stretches(segments, metadata.thresholds, judgement.verdict) if is_reliable else []
    return Channel(channel, *judgement, summary.speech_s, stretches_s, segments)


def _find_stretches(
    segments: list[ScoredSegment], thresholds: Thresholds, verdict: Verdict
) -> list[tuple[float, float]]:
    """Return runs of high-scoring windows. Unless the verdict is `synthetic`, a run needs a window that is."""
    has_far_field = any(segment.score.is_far_field for segment in segments)
    min_log_odds = thresholds.get_min_suspect_log_odds(has_far_field=has_far_field)
    runs: list[list[ScoredSegment]] = [[]]
    for segment in segments:
        is_high = segment.score.log_odds > min_log_odds / 2
        if runs[-1] and not (is_high and segment.start_s - runs[-1][-1].end_s <= _MAX_PAUSE_IN_STRETCH_S):
            runs.append([])
        if is_high:
            runs[-1].append(segment)

    def is_synthetic(run: list[ScoredSegment]) -> bool:
        scores = [segment.score for segment in run]
        return max(score.log_odds for score in scores) > thresholds.synthetic_above or (
            verdict is Verdict.SYNTHETIC and ScoreAccumulator.from_scores(scores).log_odds > min_log_odds
        )

    return [(run[0].start_s, run[-1].end_s) for run in runs if run and is_synthetic(run)]

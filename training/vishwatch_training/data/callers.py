"""Clips grouped into callers: one voice each, because a voice's errors repeat throughout a call."""

import itertools
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from vishwatch.audio.files import read_mono
from vishwatch.core.spectrum import RATE_HZ, Floats
from vishwatch_training.data.clips import HUMAN, SYNTHETIC, Clip
from vishwatch_training.data.workers import Workers

log = logging.getLogger(__name__)

# A human must stay below the thresholds for a whole call. A synthetic caller must be detected early.
MAX_DURATION_S = {HUMAN: 180.0, SYNTHETIC: 15.0}
MIN_CALL_S = 10.0  # A shorter caller says little about a call.


@dataclass(frozen=True)
class Caller:
    clips: tuple[Clip, ...]
    duration_s: float

    @property
    def label(self) -> str:
        return self.clips[0].label

    @property
    def source(self) -> str:
        return self.clips[0].source

    @property
    def group(self) -> str:
        return self.clips[0].group

    def read_audio(self) -> Floats:
        audio = np.concatenate([read_mono(clip.path, self.duration_s) for clip in self.clips])
        return audio[: round(self.duration_s * RATE_HZ)]


def measure_durations(clips: Sequence[Clip], workers: Workers) -> dict[Clip, float]:
    """Return the duration in seconds of each readable clip, up to that of the longest call."""
    return dict(workers.map_clips(_get_duration_s, clips, "Checking", MAX_DURATION_S[HUMAN]))


def _get_duration_s(audio: Floats, _: object) -> float:
    return len(audio) / RATE_HZ


def group_callers(durations_s: dict[Clip, float]) -> list[Caller]:
    """Return one caller for each speaker. Clips without a speaker are joined in order, within their source."""
    voices = defaultdict(list)
    for clip in durations_s:
        if clip.label in MAX_DURATION_S:
            voices[clip.label, clip.source, clip.group, clip.generator, clip.speaker].append(clip)
    if any(label == HUMAN and not speaker for label, *_, speaker in voices):
        log.warning("some human clips have no `speaker`: calls that mix voices understate the false-alert rate")
    return [
        caller
        for clips in voices.values()
        for caller in itertools.islice(_split_into_callers(clips, durations_s), 1 if clips[0].speaker else None)
    ]


def _split_into_callers(clips: list[Clip], durations_s: dict[Clip, float]) -> Iterator[Caller]:
    max_duration_s, start, total_s = MAX_DURATION_S[clips[0].label], 0, 0.0
    for end, clip in enumerate(clips, 1):
        total_s += durations_s[clip]
        if total_s >= max_duration_s or end == len(clips):
            yield Caller(tuple(clips[start:end]), min(total_s, max_duration_s))
            start, total_s = end, 0.0


def sample_across_sources(callers: Sequence[Caller], max_count: int, seed: int = 0) -> list[Caller]:
    """Draw from each source in turn, so that a large one does not fill the sample."""
    by_source = defaultdict(list)
    for index in np.random.default_rng(seed).permutation(len(callers)):
        by_source[callers[index].source].append(callers[index])
    return [*filter(None, itertools.chain.from_iterable(itertools.zip_longest(*by_source.values())))][:max_count]


def sample_long_callers(callers: Sequence[Caller], max_count: int, seed: int = 0) -> list[Caller]:
    """Sample those of at least MIN_CALL_S, or all if none is."""
    long_callers = [caller for caller in callers if caller.duration_s >= MIN_CALL_S]
    return sample_across_sources(long_callers or callers, max_count, seed)

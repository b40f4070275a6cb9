"""Simulated calls: each party keeps one voice and one channel throughout."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from vishwatch.core.spectrum import RATE_HZ, Floats
from vishwatch_training.augment import effects
from vishwatch_training.augment.backgrounds import Backgrounds
from vishwatch_training.augment.codecs import transcode_amr_wb
from vishwatch_training.data.callers import (
    MIN_CALL_S,
    Caller,
    group_callers,
    measure_durations,
    sample_across_sources,
    sample_long_callers,
)
from vishwatch_training.data.clips import DENOISED, HUMAN, SYNTHETIC, Clip
from vishwatch_training.data.workers import Workers
from vishwatch_training.evaluation.conditions import CONDITIONS, apply_condition
from vishwatch_training.evaluation.scoring import ClipScorer, Timeline

_MAX_CALLS = 200  # In each scenario but the main one, `phone`.
_MAX_PHONE_CALLS = 4_000
_MAX_SHARED_S = 45.0  # Of each party.
_TURN_RANGE_S = (2.0, 6.0)
_LEVEL_RANGE_DBFS = (-36.0, -20.0)


@dataclass(frozen=True)
class Call:
    condition: str  # One of `CONDITIONS`, `hd_voice` or `packet_loss`.
    caller: Caller
    near_party: Caller | None = None  # A human who takes turns with the caller on the same channel.

    @property
    def scenario(self) -> str:
        """Calls are counted, and limited, separately for each scenario."""
        prefix = "shared " if self.near_party else f"{DENOISED} " if self.caller.group == DENOISED else ""
        return prefix + self.condition

    @property
    def seed(self) -> int:
        """Depends on no other call, so adding a source changes no earlier result."""
        return zlib.crc32(f"{self.scenario} {self.caller.source} {self.caller.clips[0].path.name}".encode())

    def render_audio(self, backgrounds: Backgrounds) -> Floats:
        rng = np.random.default_rng(self.seed)
        if self.near_party is None:
            return _transmit_audio(self.caller.read_audio(), self.condition, backgrounds, rng)
        sample_count = round(min(self.caller.duration_s, _MAX_SHARED_S) * RATE_HZ)
        near, far = (
            _transmit_audio(party.read_audio()[:sample_count], self.condition, backgrounds, rng)
            for party in (self.near_party, self.caller)
        )
        boundaries = np.cumsum(rng.uniform(*_TURN_RANGE_S, sample_count // RATE_HZ) * RATE_HZ).astype(int)
        turns = zip(np.split(near, boundaries), np.split(far, boundaries), strict=True)
        return np.concatenate([turn for pair in turns for turn in pair])


def _transmit_audio(audio: Floats, condition: str, backgrounds: Backgrounds, rng: Generator) -> Floats:
    audio = np.pad(audio, (0, max(0, RATE_HZ // 4 - len(audio))))
    if condition == "hd_voice":
        audio = transcode_amr_wb(audio, rng)
    elif condition == "packet_loss":
        audio = effects.drop_packets(apply_condition(audio, "phone", backgrounds, rng), rng)
    else:
        audio = apply_condition(audio, condition, backgrounds, rng)
    return effects.scale_to_level(audio, rng.uniform(*_LEVEL_RANGE_DBFS))


def plan_calls(callers: Sequence[Caller]) -> list[Call]:
    """Return every caller by phone, and a sample of them in each other scenario."""
    denoised = [caller for caller in callers if caller.group == DENOISED]
    calls = [Call(condition, caller) for condition in ("clean", "phone") for caller in denoised]
    by_label = {
        label: [caller for caller in callers if caller.label == label and caller.group != DENOISED]
        for label in (HUMAN, SYNTHETIC)
    }
    near_parties = sample_long_callers(by_label[HUMAN], _MAX_CALLS)
    for same_label in by_label.values():
        calls += [Call("phone", caller) for caller in sample_across_sources(same_label, _MAX_PHONE_CALLS)]
        sample = sample_long_callers(same_label, _MAX_CALLS)
        for condition in ("clean", "room", "hd_voice", "packet_loss"):
            calls += [Call(condition, caller) for caller in sample]
        for index, caller in enumerate(sample if near_parties else [], 1):
            near_party = near_parties[index % len(near_parties)]
            calls += [Call(condition, caller, near_party) for condition in CONDITIONS]
    return calls


class ScoredCall(NamedTuple):
    call: Call
    timeline: Timeline


def score_calls(model_bytes: bytes, clips: Sequence[Clip], workers: Workers) -> list[ScoredCall]:
    """Return the window scores of each planned call in which speech was found."""
    durations_s = measure_durations(clips, workers)
    calls, backgrounds = (
        plan_calls(group_callers(durations_s)),
        Backgrounds(Backgrounds.from_clips([*durations_s]).noise_paths),
    )
    job = partial(_score_call, ClipScorer([model_bytes]), backgrounds)
    timelines = workers.map_items(job, calls, clips, "Scoring calls")
    return [ScoredCall(call, timeline) for call, timeline in zip(calls, timelines, strict=True) if timeline]


def _score_call(scorer: ClipScorer, backgrounds: Backgrounds, call: Call) -> Timeline:
    return scorer.score_windows(call.render_audio(backgrounds), np.random.default_rng(call.seed))[0]


def select_long_calls(calls: Sequence[ScoredCall], label: str) -> list[ScoredCall]:
    """Return the calls whose caller has `label` and is long enough to count as a call."""
    labelled = [scored for scored in calls if scored.call.caller.label == label]
    return [scored for scored in labelled if scored.call.caller.duration_s >= MIN_CALL_S] or labelled

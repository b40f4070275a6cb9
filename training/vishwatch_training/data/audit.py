"""Looks for shortcuts: properties other than the voice that predict the label."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from sklearn.model_selection import cross_val_score
from sklearn.tree import DecisionTreeClassifier

from vishwatch.core.spectrum import FRAMES_PER_S, RATE_HZ, Floats, compute_mel_power, compute_power_spectrum
from vishwatch_training.data import splits
from vishwatch_training.data.clips import TRAIN, Clip, get_synthetic_mask, select_speech
from vishwatch_training.data.copies import compute_envelopes, find_exact_copies, find_near_copies
from vishwatch_training.data.workers import Workers

log = logging.getLogger(__name__)

_CUES = ("duration", "leading silence", "level", "bandwidth")
_MAX_SAMPLED_CLIPS = 1_000
_MAX_DURATION_S = 30
_SHORTCUT_ACCURACY = 0.65
_IMBALANCE_RATIO = 3


def audit_clips(clips: Sequence[Clip], workers: Workers | None) -> list[str]:
    """Log the findings, in plain words, and return them. Without `workers` no audio is read."""
    clips = select_speech(clips)
    findings = [*_check_balance(clips), *_check_sources(clips), *_check_speakers(clips)]
    if workers:
        findings += [*_check_cues(clips, workers), *_check_copies(clips, workers)]
    findings = findings or ["No shortcut was found, and the classes are about even."]
    if not any(clip.source or clip.speaker for clip in clips):
        findings.append("No clip has a `source` or a `speaker`, so a voice may be on both sides of a split.")
    for finding in findings:
        log.info("audit: %s", finding)
    return findings


def _check_balance(clips: Sequence[Clip]) -> list[str]:
    (larger, larger_count), *_, (smaller, smaller_count) = Counter(clip.label for clip in clips).most_common()
    if larger_count < _IMBALANCE_RATIO * smaller_count:
        return []
    counts, accuracy = f"{larger_count} {larger} to {smaller_count} {smaller}", larger_count / len(clips)
    return [f"The classes are imbalanced, {counts}: a constant answer is {accuracy:.0%} right."]


def _check_sources(clips: Sequence[Clip]) -> list[str]:
    counts: defaultdict[str, list[int]] = defaultdict(lambda: [0, 0])
    for clip, synthetic in zip(clips, get_synthetic_mask(clips).tolist(), strict=True):
        counts[clip.source][synthetic] += 1
    by_source = np.array([*counts.values()])
    accuracy = (by_source / by_source.sum(axis=0)).max(axis=1).sum() / 2
    if accuracy < _SHORTCUT_ACCURACY:
        return []
    return [f"The source alone gives the label {accuracy:.0%} of the time: trust only figures on other sources."]


def _check_speakers(clips: Sequence[Clip]) -> list[str]:
    trained = {(clip.source, clip.speaker) for clip in clips if clip.speaker and clip.split == TRAIN}
    crossing = trained & {(clip.source, clip.speaker) for clip in clips if clip.split != TRAIN}
    return [f"Speakers on both sides of the split: {len(crossing)}. They make the figures optimistic."] * bool(crossing)


def _check_copies(clips: Sequence[Clip], workers: Workers) -> list[str]:
    held_out = [clip for clip in clips if clip.split != TRAIN]
    envelopes = compute_envelopes(clips, workers) if held_out else {}
    sampled = {
        clip: envelopes[clip] for clip in splits.sample_clips(held_out, _MAX_SAMPLED_CLIPS, 0) if clip in envelopes
    }
    near_copies = {
        original
        for clip, original in find_near_copies(envelopes, sampled)
        if clip != original and _can_cross([clip, original])
    }
    exact = sum(map(_can_cross, find_exact_copies(clips, envelopes)))
    findings = {
        f"Recordings with an exact copy that can cross the split: {exact}.": exact,
        f"Clips that sound like one across the split: {len(near_copies)} of {len(sampled)} checked.": len(near_copies),
    }
    return [f"{finding} They make the figures optimistic." for finding, count in findings.items() if count]


def _can_cross(copies: Sequence[Clip]) -> bool:
    """With no split given, folds are drawn at random, so any copy may cross one."""
    return any(not clip.split or clip.split != copies[0].split for clip in copies)


def _check_cues(clips: Sequence[Clip], workers: Workers) -> list[str]:
    measured = list(
        workers.map_clips(
            _measure_cues, splits.sample_balanced(clips, _MAX_SAMPLED_CLIPS, 0), "Auditing", _MAX_DURATION_S
        )
    )
    synthetic, findings = get_synthetic_mask([clip for clip, _ in measured]), []
    if min(synthetic.sum(), (~synthetic).sum()) < 2 * splits.FOLDS:
        return ["There are too few clips to tell whether duration, silence, level or bandwidth give the label."]
    tree = DecisionTreeClassifier(max_depth=2, class_weight="balanced", random_state=0)
    folds = splits.make_shuffled_folds([clip for clip, _ in measured], 0)
    for cue, values in zip(_CUES, np.array([cues for _, cues in measured]).T, strict=True):
        accuracy = cross_val_score(tree, values[:, None], synthetic, cv=folds, scoring="balanced_accuracy").mean()
        if accuracy >= _SHORTCUT_ACCURACY + len(values) ** -0.5:
            findings.append(f"The {cue} alone gives the label {accuracy:.0%} of the time: make it alike in both.")
    return findings


def _measure_cues(audio: Floats, _: Generator) -> tuple[float, ...]:
    padded = np.pad(audio - audio.mean(), (0, RATE_HZ - len(audio) % RATE_HZ))
    power = compute_mel_power(padded).mean(axis=1)
    energy_below = compute_power_spectrum(padded).cumsum(dtype=float)
    return (
        len(audio) / RATE_HZ,
        float(np.argmax(power > power.max() / 1_000)) / FRAMES_PER_S,
        round(float(10 * np.log10(audio.var() + 1e-12)), 1),
        float(energy_below.searchsorted(0.9999 * energy_below[-1]) / len(energy_below) * RATE_HZ / 2),
    )

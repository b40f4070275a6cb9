"""Finds clips whose first two seconds rise and fall in loudness alike.

That holds for copies that were re-encoded or resynthesised, but not for those that start over 60 ms apart.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from vishwatch.core.spectrum import FRAMES_PER_S, STEP_SAMPLES, Floats
from vishwatch_training.data import splits
from vishwatch_training.data.clips import TEST, TRAIN, VALIDATION, Clip
from vishwatch_training.data.workers import Workers

_COMPARED_S = 2
_FRAMES = _COMPARED_S * FRAMES_PER_S
_SHIFTS = 13  # A frame apart: codecs delay a copy, and silence is trimmed from it differently.
_PARTS_PER_FRAME = 5
_MIN_CORRELATION = 0.9
_BATCH_SIZE = 256

Envelopes = dict[Clip, Floats]


def compute_envelopes(clips: Sequence[Clip], workers: Workers) -> Envelopes:
    """Of each readable clip."""
    return dict(workers.map_clips(_compute_envelope, clips, "Comparing", _COMPARED_S))


def find_exact_copies(clips: Sequence[Clip], envelopes: Envelopes) -> list[list[Clip]]:
    """Groups of clips that open with the same samples, unless those are silence. A clip listed twice is one too."""
    matches = defaultdict(list)
    for clip in clips:
        if clip in envelopes and np.ptp(envelopes[clip]):
            matches[envelopes[clip].tobytes()].append(clip)
    return [group for group in matches.values() if len(group) > 1]


def find_near_copies(envelopes: Envelopes, originals: Envelopes) -> Iterator[tuple[Clip, Clip]]:
    """Each clip with each original that it sounds like. The time grows with the product of their numbers."""
    clips, original_clips = [*envelopes], [*originals]
    table = np.concatenate([_compute_unit_deltas([*originals.values()], shift) for shift in range(_SHIFTS)])
    for start in range(0, len(clips), _BATCH_SIZE):
        chunk = clips[start : start + _BATCH_SIZE]
        matches = _compute_unit_deltas([envelopes[clip] for clip in chunk], _SHIFTS // 2) @ table.T >= _MIN_CORRELATION
        for row, column in np.argwhere(matches.reshape(len(chunk), _SHIFTS, len(original_clips)).any(axis=1)):
            yield chunk[row], original_clips[column]


def drop_cross_split_copies(clips: Sequence[Clip], workers: Workers) -> list[Clip]:
    """Drop each clip that matches one in a later split: `train` yields to `validation`, and both to `test`."""
    kept: Envelopes = {}
    for split in (TEST, VALIDATION, TRAIN):
        envelopes = compute_envelopes(splits.select_split(clips, split), workers)
        copies = {clip for clip, _ in find_near_copies(envelopes, kept)}
        kept |= {clip: envelope for clip, envelope in envelopes.items() if clip not in copies}
    return [*kept]


def _compute_envelope(audio: Floats, _: Generator) -> Floats:
    part_samples = STEP_SAMPLES // _PARTS_PER_FRAME
    squares = np.square(np.pad(audio, (0, -len(audio) % part_samples))).reshape(-1, part_samples)
    power = ndimage.gaussian_filter1d(squares.mean(axis=1), _PARTS_PER_FRAME)[::_PARTS_PER_FRAME][:_FRAMES]
    # A fall to silence after the end would make all short clips of one length alike.
    envelope: Floats = np.pad(np.log(power / (power.mean() + 1e-12) + 0.01), (0, _FRAMES - len(power)), "edge")
    return envelope


def _compute_unit_deltas(envelopes: list[Floats], shift: int) -> Floats:
    """As [clip, moment]. Rows have length 1 and mean 0, so the product of two is their correlation."""
    shifted = np.array(envelopes, np.float32).reshape(-1, _FRAMES)[:, shift : shift + _FRAMES - _SHIFTS + 1]
    changes: Floats = np.diff(shifted[:, ::2])
    changes -= changes.mean(axis=1, keepdims=True)
    changes /= np.linalg.norm(changes, axis=1, keepdims=True) + 1e-6
    return changes

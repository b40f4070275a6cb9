"""Dividing clips so that no source or speaker is on both sides."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from vishwatch_training.data.clips import HUMAN, NO_SPEECH, SYNTHETIC, TRAIN, Clip, get_synthetic_mask

FOLDS = 5
Fold = tuple[NDArray[np.intp], NDArray[np.intp]]


def make_shuffled_folds(clips: Sequence[Clip], seed: int) -> list[Fold]:
    return list(StratifiedKFold(FOLDS, shuffle=True, random_state=seed).split(clips, get_synthetic_mask(clips)))


def make_grouped_folds(
    clips: Sequence[Clip], seed: int, columns: Sequence[str] = ("source", "speaker")
) -> tuple[str, list[Fold]]:
    """By the first column that leaves both classes to learn from in every fold, or no folds if none does."""
    synthetic = get_synthetic_mask(clips)
    for column in columns:
        # Clips that lack the column are grouped by what they do have, or stand alone.
        keys = [getattr(clip, column) or clip.source or clip.generator or str(clip.path) for clip in clips]
        if (count := len(set(keys))) < 2 or not any(getattr(clip, column) for clip in clips):
            continue
        splitter = StratifiedGroupKFold(min(FOLDS, count), shuffle=True, random_state=seed)
        folds = [fold for fold in splitter.split(keys, synthetic, keys) if len(fold[1])]
        if all(set(synthetic[training_indexes]) == set(synthetic) for training_indexes, _ in folds):
            return column, folds
    return "", []


def hold_out_split(
    clips: Sequence[Clip], split: str, seed: int, columns: Sequence[str] = ("source", "speaker")
) -> list[Clip]:
    """Give about a fifth of the training clips to `split`, unless some clips are in it already."""
    clips = [clip if clip.split else replace(clip, split=TRAIN) for clip in clips]
    if any(clip.split == split for clip in clips):
        return clips
    candidates = [clip for clip in clips if clip.split == TRAIN and clip.label in (HUMAN, SYNTHETIC)]
    synthetic = get_synthetic_mask(candidates)
    folds = [
        fold for fold in make_grouped_folds(candidates, seed, columns)[1] if set(synthetic[fold[1]]) == set(synthetic)
    ]
    _, held_out_indexes = min(
        folds or make_shuffled_folds(candidates, seed), key=lambda fold: abs(len(fold[1]) - len(candidates) / FOLDS)
    )
    chosen = {id(candidates[index]) for index in held_out_indexes}
    return [replace(clip, split=split) if id(clip) in chosen else clip for clip in clips]


def select_split(clips: Sequence[Clip], split: str) -> list[Clip]:
    """Clips with no split count as training."""
    return [clip for clip in clips if (clip.split or TRAIN) == split]


def sample_clips(clips: Sequence[Clip], max_count: int, seed: int) -> list[Clip]:
    """Up to `max_count` clips, in their order."""
    return [clips[index] for index in np.sort(np.random.default_rng(seed).permutation(len(clips))[:max_count])]


def sample_each_label(clips: Sequence[Clip], max_count: int, seed: int) -> list[Clip]:
    """Return up to `max_count` clips of each label, so that a rare class is not thinned further."""
    groups = ([clip for clip in clips if clip.label == label] for label in (HUMAN, SYNTHETIC, NO_SPEECH))
    return [clip for members in groups for clip in sample_clips(members, max_count, seed)]


def sample_balanced(clips: Sequence[Clip], max_count: int, seed: int) -> list[Clip]:
    """As many human clips as synthetic ones."""
    classes = [[clip for clip in clips if clip.label == label] for label in (HUMAN, SYNTHETIC)]
    class_size = min(max_count // 2, *map(len, classes))
    return [clip for members in classes for clip in sample_clips(members, class_size, seed)]

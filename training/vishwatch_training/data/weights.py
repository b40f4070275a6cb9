"""Sampling weights, so that no class, group or large source dominates training."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from vishwatch_training.data.clips import Clip

# Within a class. `studio` humans share speakers and rooms with the fakes, the best guard against shortcuts.
# Good resynthesis cannot be told from its original over a phone, so more of it would only add label noise.
# `edited` speech is spliced or filtered from real recordings. Without a share of its own, it is never learnt.
_GROUP_WEIGHTS = {
    "studio": 0.48,
    "everyday": 0.52,
    "tts": 0.46,
    "commercial": 0.2,
    "conversion": 0.17,
    "resynthesis": 0.17,
    "edited": 0.09,
}
_DEFAULT_GROUP_WEIGHT = 0.3


def compute_sampling_weights(clips: Sequence[Clip]) -> NDArray[np.float64]:
    """Each label's weights sum to 1. A source's generator counts by its size to the power of two thirds."""
    sizes = Counter((clip.label, clip.group, clip.source, clip.generator) for clip in clips)
    weights = np.array([sizes[clip.label, clip.group, clip.source, clip.generator] ** (-1 / 3) for clip in clips])
    groups: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for index, clip in enumerate(clips):
        groups[clip.label, clip.group].append(index)
    for (_, group), members in groups.items():
        weights[members] *= _GROUP_WEIGHTS.get(group, _DEFAULT_GROUP_WEIGHT) / weights[members].sum()
    labels = np.array([clip.label for clip in clips])
    for label in np.unique(labels):
        weights[labels == label] /= weights[labels == label].sum()
    return weights

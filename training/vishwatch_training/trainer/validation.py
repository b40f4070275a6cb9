"""Validation during training: the EER of one window of each clip, in each frozen condition."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from numpy.random import Generator
from torch import nn

from vishwatch.core.features import FeatureSet
from vishwatch.core.spectrum import Floats, compute_mel_power
from vishwatch_training.augment.backgrounds import Backgrounds
from vishwatch_training.data import splits
from vishwatch_training.data.clips import NO_SPEECH, Clip, get_synthetic_mask
from vishwatch_training.data.workers import Workers
from vishwatch_training.evaluation.conditions import CONDITIONS, Condition
from vishwatch_training.evaluation.metrics import compute_eer


class Validator:
    def __init__(self, clips: Sequence[Clip], max_clip_count: int, features: FeatureSet, workers: Workers) -> None:
        backgrounds = Backgrounds.from_clips(
            workers.select_readable([clip for clip in clips if clip.label == NO_SPEECH])
        )
        job, sampled = (
            partial(_extract_windows, features, backgrounds),
            splits.sample_balanced(clips, max_clip_count, 0),
        )
        self._rows = list(workers.map_clips(job, sampled, "Preparing validation", features.window_s))

    @torch.no_grad()
    def __call__(self, network: nn.Module) -> dict[str, float | None]:
        device, synthetic = next(network.parameters()).device, get_synthetic_mask([clip for clip, _ in self._rows])
        logits = np.array([network(torch.from_numpy(windows).to(device)).tolist() for _, windows in self._rows])
        return {name: compute_eer(synthetic, scores) for name, scores in zip(CONDITIONS, logits.T, strict=True)}


def _extract_windows(features: FeatureSet, backgrounds: Backgrounds, audio: Floats, rng: Generator) -> Floats:
    versions = (Condition(name, backgrounds)(audio, rng) for name in CONDITIONS)
    return np.stack([features.extract(version, compute_mel_power(version)) for version in versions])

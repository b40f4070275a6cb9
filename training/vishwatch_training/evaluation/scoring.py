"""Clips through the core that the daemon runs, for many models at once."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from vishwatch.core.decision import Decision, Score
from vishwatch.core.features import FEATURE_SETS
from vishwatch.core.model import Model
from vishwatch.core.scorer import locate_speech
from vishwatch.core.spectrum import RATE_HZ, Floats
from vishwatch.core.summary import VerdictSummary
from vishwatch.core.vad import is_far_field
from vishwatch.core.verdicts import Judgement
from vishwatch.core.windows import WindowBuffer
from vishwatch_training.augment.effects import Effect

Timeline = list[tuple[float, Score]]  # The windows with speech, by the offset at which they end.


@dataclass(frozen=True)
class ClipScorer:
    """Its methods are jobs for `Workers`, so it holds the models as bytes. Each gives a result for every model."""

    model_files: Sequence[bytes]
    effect: Effect | None = None

    @cached_property
    def _models(self) -> list[Model]:
        return [Model(model_bytes) for model_bytes in self.model_files]

    def __reduce__(self) -> tuple[object, ...]:
        return ClipScorer, (self.model_files, self.effect)

    def score_windows(self, audio: Floats, rng: Generator) -> list[Timeline]:
        processed = self.effect(audio, rng) if self.effect else audio
        timelines: list[Timeline] = [[] for _ in self._models]
        models_by_features = defaultdict(list)
        for model, timeline in zip(self._models, timelines, strict=True):
            models_by_features[model.metadata.features.name].append((model, timeline))
        for name, matches in models_by_features.items():
            feature_set = FEATURE_SETS[name]
            windows = WindowBuffer(RATE_HZ, feature_set.window_s, feature_set.hop_s)
            for window in (*windows.push(processed), *windows.flush()):
                if speech := locate_speech(window, feature_set.hop_s):
                    features = feature_set.extract(window.audio, speech.mel_power)
                    far_field = is_far_field(speech.mel_power)
                    for model, timeline in matches:
                        timeline.append((window.end_s, speech.to_score(model.predict_log_odds(features), far_field)))
        return timelines

    def judge_clip(self, audio: Floats, rng: Generator) -> list[Judgement]:
        judgements = []
        for model, timeline in zip(self._models, self.score_windows(audio, rng), strict=True):
            decision, summary = Decision(model.metadata.thresholds), VerdictSummary(model.metadata.thresholds)
            for offset_s, score in timeline:
                summary.add_score(offset_s, score, decision.update(offset_s, score))
            judgements.append(summary.judge_speech())
        return judgements

    def predict_probabilities(self, audio: Floats, rng: Generator) -> Floats:
        return np.array([get_p_synthetic(judgement) for judgement in self.judge_clip(audio, rng)], np.float32)


def get_p_synthetic(judgement: Judgement) -> float:
    """A clip in which the gate found no speech counts as 0.5."""
    return 0.5 if judgement.p_synthetic is None else judgement.p_synthetic

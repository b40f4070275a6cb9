"""Figures from the product's own verdicts, at the thresholds in the model file."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from vishwatch.core.decision import Thresholds
from vishwatch.core.verdicts import Judgement, Verdict
from vishwatch.errors import UsageError
from vishwatch_training.augment.backgrounds import Backgrounds
from vishwatch_training.data.clips import HUMAN, NO_SPEECH, SYNTHETIC, Clip
from vishwatch_training.data.workers import Workers
from vishwatch_training.evaluation.conditions import Condition
from vishwatch_training.evaluation.metrics import Outcomes, Rate
from vishwatch_training.evaluation.scoring import ClipScorer, get_p_synthetic

_VERDICT_RATES = {
    "caught": (SYNTHETIC, Verdict.SYNTHETIC),
    "false_trust": (SYNTHETIC, Verdict.HUMAN),
    "cleared": (HUMAN, Verdict.HUMAN),
    "false_alarms": (HUMAN, Verdict.SYNTHETIC),
    "noise_alarms": (NO_SPEECH, Verdict.SYNTHETIC),
}
_WORST_CLIP_COUNT = 5

JudgedClip = tuple[Clip, Judgement]


@dataclass(frozen=True)
class VerdictOutcomes(Outcomes):
    """A clip is flagged only by the verdict `synthetic`, so `recall` equals `caught`."""

    judged_clips: Sequence[JudgedClip]  # With those of NO_SPEECH.

    @classmethod
    def from_judgements(cls, judged_clips: Sequence[JudgedClip]) -> Self:
        if not (speech := [(clip, judgement) for clip, judgement in judged_clips if clip.label != NO_SPEECH]):
            raise UsageError("no speech clip can be read: check the paths")
        probabilities = np.array([get_p_synthetic(judgement) for _, judgement in speech])
        return cls([clip for clip, _ in speech], probabilities, judged_clips)

    @cached_property
    def judgements(self) -> list[Judgement]:
        """One for each of `clips`."""
        return [judgement for clip, judgement in self.judged_clips if clip.label != NO_SPEECH]

    @cached_property
    def flagged(self) -> NDArray[np.bool_]:
        return np.array([judgement.verdict is Verdict.SYNTHETIC for judgement in self.judgements])

    def compute_rates(self) -> dict[str, Rate]:
        rates = super().compute_rates()
        for name, (label, verdict) in _VERDICT_RATES.items():
            hits = [judgement.verdict is verdict for clip, judgement in self.judged_clips if clip.label == label]
            rates[name] = Rate(sum(hits), len(hits))
        return rates

    def find_worst_clips(self) -> list[dict[str, Any]]:
        """Return the humans with the highest scores, and the synthetic clips with the lowest."""
        order = np.argsort(self.p_synthetic, kind="stable")
        humans, fakes = order[~self.synthetic[order]][::-1], order[self.synthetic[order]]
        return [
            {
                "path": str(self.clips[index].path),
                "label": self.clips[index].label,
                "verdict": str(self.judgements[index].verdict),
                "p_synthetic": float(self.p_synthetic[index]),
            }
            for index in (*humans[:_WORST_CLIP_COUNT], *fakes[:_WORST_CLIP_COUNT])
        ]


def judge_clips(
    model_files: Sequence[bytes], clips: Sequence[Clip], condition: str, max_duration_s: float, workers: Workers
) -> list[VerdictOutcomes]:
    """Return each model's outcomes on the same audio."""
    backgrounds = Backgrounds.from_clips(workers.select_readable([clip for clip in clips if clip.label == NO_SPEECH]))
    job = ClipScorer(model_files, Condition(condition, backgrounds)).judge_clip
    rows = list(workers.map_clips(job, clips, f"Scoring ({condition})", max_duration_s))
    return [
        VerdictOutcomes.from_judgements([(clip, judgements[index]) for clip, judgements in rows])
        for index in range(len(model_files))
    ]


def describe_thresholds(thresholds: Thresholds) -> dict[str, float]:
    """Return the verdicts' thresholds as probabilities, and the levels of a call's statistic."""
    described = {
        "human_below_p": float(special.expit(thresholds.human_below)),
        "synthetic_above_p": float(special.expit(thresholds.synthetic_above)),
    }
    if thresholds.call_rule:
        levels = thresholds.call_rule.levels[thresholds.sensitivity]
        described |= {"caution_level": levels.caution_above, "alert_level": levels.alert_above}
    return described

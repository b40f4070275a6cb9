import numpy as np
import pytest

from support.speech import HUMAN, SYNTHETIC
from vishwatch.core import vad
from vishwatch.core.spectrum import MEL_BANDS, compute_mel_power
from vishwatch_training.augment.backgrounds import Backgrounds
from vishwatch_training.evaluation.conditions import apply_condition


@pytest.mark.parametrize(("logits", "speech"), [([-1, 1, 2], [False] * 3), ([-1, 1, 6], [False, True, True])])
def test_low_confidence_frames_count_only_beside_a_confident_one(monkeypatch, logits, speech):
    monkeypatch.setattr(vad, "_predict_logits", lambda *_: np.array(logits))
    assert vad.find_speech(np.ones((12, MEL_BANDS), np.float32))[::4].tolist() == speech


@pytest.mark.parametrize(("condition", "min_count", "max_count"), [("clean", 0, 2), ("phone", 0, 2), ("room", 28, 40)])
def test_the_far_field_classifier_tells_a_speakerphone_from_a_cable(condition, min_count, max_count):
    rng = np.random.default_rng(0)
    windows = [voice[start:][:32_000] for voice in (HUMAN, SYNTHETIC) for start in range(0, 160_000, 8_000)]
    flags = [
        vad.is_far_field(compute_mel_power(apply_condition(window, condition, Backgrounds(), rng)))
        for window in windows
    ]
    assert min_count <= sum(flags) <= max_count

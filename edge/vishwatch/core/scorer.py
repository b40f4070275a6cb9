"""One window through voice activity detection, feature extraction and the model."""

import math
import time
from typing import NamedTuple

import numpy as np

from vishwatch.core.decision import Score
from vishwatch.core.model import Model
from vishwatch.core.signature import measure_signature
from vishwatch.core.spectrum import FRAMES_PER_S, RATE_HZ, VOICE_BANDS, Floats
from vishwatch.core.vad import find_speech, is_far_field
from vishwatch.core.windows import Window

_MIN_SPEECH_S = 0.4
_MARGIN_FRAMES = 4


class StageTimings(NamedTuple):
    vad_ms: float
    features_ms: float = 0.0
    inference_ms: float = 0.0


class Speech(NamedTuple):
    """The part of a window that contains speech. The fields after the first are those of `Score`."""

    mel_power: Floats
    snr_db: float
    speech_s: float
    weight_s: float

    def to_score(self, log_odds: float, far_field: bool, *, with_signature: bool = True) -> Score:
        score = Score(log_odds, self.snr_db, self.speech_s, self.weight_s, far_field)
        return score._replace(signature=measure_signature(self.mel_power)) if with_signature else score


def estimate_snr_db(mel_power: Floats) -> float:
    """Compare the 90th and the 10th percentile of power over time, in each part of the spectrum."""
    # Single bands of stationary noise fluctuate by 8 dB, so they are pooled in tiles of 4 frames by 6 bands.
    tiles = mel_power[: len(mel_power) // 4 * 4, VOICE_BANDS].reshape(-1, 4, 8, 6)
    ranked = np.sort(tiles.sum(axis=1).sum(axis=2), axis=0)
    decile = len(ranked) // 10
    low, high = ranked[[decile, -1 - decile]].sum(axis=1).tolist()  # Their ratio can overflow a float32.
    return 10 * math.log10((high + 1e-30) / (low + 1e-30) + 1e-6)


def locate_speech(window: Window, hop_s: float) -> Speech | None:
    frames = np.flatnonzero(find_speech(window.mel_power))
    fraction = len(frames) / len(window.mel_power)
    speech_s = fraction * len(window.audio) / RATE_HZ
    if speech_s < _MIN_SPEECH_S:
        return None
    # The network was trained on clips without leading or trailing silence.
    trimmed = window.mel_power[max(0, frames[0] - _MARGIN_FRAMES) : frames[-1] + 1 + _MARGIN_FRAMES]
    new_fraction = int((frames >= len(window.mel_power) - window.new_s * FRAMES_PER_S).sum()) / len(frames)
    weight_s = fraction * min(window.new_s, hop_s)
    return Speech(trimmed, estimate_snr_db(window.mel_power), speech_s * new_fraction, weight_s)


def score_window(window: Window, model: Model) -> tuple[Score | None, StageTimings]:
    feature_set, thresholds, start_s = model.metadata.features, model.metadata.thresholds, time.perf_counter()
    speech = locate_speech(window, feature_set.hop_s)
    vad_end_s = time.perf_counter()
    if speech is None:
        return None, StageTimings(1e3 * (vad_end_s - start_s))
    features = feature_set.extract(window.audio, speech.mel_power)
    features_end_s = time.perf_counter()
    log_odds = model.predict_log_odds(features)
    far_field = thresholds.needs_far_field_check(log_odds) and is_far_field(speech.mel_power)
    features_s, inference_s = window.spectrum_s + features_end_s - vad_end_s, time.perf_counter() - features_end_s
    timings = StageTimings(1e3 * (vad_end_s - start_s), 1e3 * features_s, 1e3 * inference_s)
    return speech.to_score(log_odds, far_field, with_signature=bool(thresholds.call_rule)), timings

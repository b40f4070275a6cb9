"""The feature sets that a model can ask for."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from vishwatch.core import baseline_features as baseline
from vishwatch.core import spectrum
from vishwatch.core.spectrum import Floats


@dataclass(frozen=True)
class FeatureSet:
    name: str
    window_s: float
    hop_s: float
    columns: tuple[str, ...]
    constants: dict[str, float]
    extractors: tuple[Callable[[Floats], Floats], ...] = ()

    @property
    def settings(self) -> dict[str, object]:
        """What a model file records, and must match to be run."""
        timing = {"rate_hz": spectrum.RATE_HZ, "window_s": self.window_s, "hop_s": self.hop_s}
        return {"name": self.name, **timing, **self.constants}

    def extract_baseline(self, audio: Floats) -> Floats:
        """Return the baseline method's values for one window."""
        normalized = baseline.normalize_level(audio)
        return np.concatenate([extract(normalized) for extract in self.extractors])

    def extract(self, audio: Floats, speech_mel_power: Floats) -> Floats:
        """Return a model's input for one window."""
        return self.extract_baseline(audio) if self.extractors else spectrum.compute_log_mel(speech_mel_power)


_FRAMES = {"fft_samples": spectrum.FFT_SAMPLES, "step_samples": spectrum.STEP_SAMPLES}
_MFCC = {
    "pre_emphasis": baseline.PRE_EMPHASIS,
    "frame_samples": baseline.FRAME_SAMPLES,
    "filters": baseline.MFCC_FILTERS,
} | _FRAMES
_FFT = {"rolloff_share": baseline.ROLLOFF_FRACTION}
_LEVEL = {"rms_level": baseline.RMS_LEVEL}
_MEL = {
    "lowest_hz": spectrum.MIN_FREQUENCY_HZ,
    "highest_hz": spectrum.MAX_FREQUENCY_HZ,
    "floor": spectrum.FLOOR,
} | _FRAMES

LOG_MEL = FeatureSet("log_mel", 2.0, 1.5, tuple(f"band_{band}" for band in range(spectrum.MEL_BANDS)), _MEL)
BASELINE_FEATURE_SETS = (
    FeatureSet("mfcc", 1.0, 0.5, baseline.MFCC_NAMES, _LEVEL | _MFCC, (baseline.compute_mfcc,)),
    FeatureSet("fft", 1.0, 0.5, baseline.FFT_NAMES, _LEVEL | _FFT, (baseline.compute_fft_statistics,)),
    FeatureSet(
        "hybrid",
        1.0,
        0.5,
        baseline.MFCC_NAMES + baseline.FFT_NAMES,
        _LEVEL | _MFCC | _FFT,
        (baseline.compute_mfcc, baseline.compute_fft_statistics),
    ),
)
FEATURE_SETS = {features.name: features for features in (LOG_MEL, *BASELINE_FEATURE_SETS)}

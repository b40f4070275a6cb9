import librosa
import numpy as np
import pytest
from scipy import fft, signal

from support.speech import HUMAN, RATE_HZ, SYNTHETIC
from vishwatch.core.features import FEATURE_SETS
from vishwatch.core.spectrum import compute_log_mel, compute_mel_power

WINDOWS = [HUMAN[16_000:32_000], SYNTHETIC[40_000:56_000], np.random.default_rng(0).normal(3, 1, 16_000).astype("f4")]


def normalize_level(window):
    centered = window.astype(float) - window.mean(dtype=float)
    return centered * 0.05 / centered.std()


@pytest.mark.parametrize("window", WINDOWS)
def test_mfcc_match_scipy_and_librosa(window):
    frames = librosa.util.frame(
        signal.lfilter([1, -0.97], 1, normalize_level(window)), frame_length=400, hop_length=160
    ).T
    power = np.abs(fft.rfft(frames * signal.windows.hamming(400), 512)) ** 2 / 512
    filters = librosa.filters.mel(sr=RATE_HZ, n_fft=512, n_mels=26, htk=True, norm=None)
    expected = fft.dct(np.log(power @ filters.T + 1e-10), norm="ortho")[:, 1:14].mean(axis=0)
    np.testing.assert_allclose(FEATURE_SETS["mfcc"].extract_baseline(window), expected, atol=2e-3)


@pytest.mark.parametrize("window", WINDOWS)
def test_spectral_statistics_match_librosa(window):
    magnitude = np.abs(fft.rfft(normalize_level(window)))[:, None]
    expected = [
        librosa.feature.spectral_centroid(S=magnitude, sr=RATE_HZ).item(),
        librosa.feature.spectral_bandwidth(S=magnitude, sr=RATE_HZ).item(),
        librosa.feature.spectral_rolloff(S=magnitude**2, sr=RATE_HZ).item(),
        *(np.log1p(third.mean()) for third in np.split(magnitude, 3)),
    ]
    np.testing.assert_allclose(FEATURE_SETS["fft"].extract_baseline(window), expected, rtol=1e-3)


@pytest.mark.parametrize("samples", [4_000, 4_001, 4_002, 5_120, 15_840])
def test_spectral_statistics_hold_for_a_window_of_any_length(samples):
    window = HUMAN[16_000:][:samples]
    magnitude, bins_hz = np.abs(fft.rfft(normalize_level(window))), fft.rfftfreq(samples, 1 / RATE_HZ)
    centroid_hz, _, rolloff_hz, *_ = FEATURE_SETS["fft"].extract_baseline(window)
    assert centroid_hz == pytest.approx(np.average(bins_hz, weights=magnitude), rel=1e-4)
    assert rolloff_hz == pytest.approx(bins_hz[np.cumsum(magnitude**2).searchsorted(0.85 * magnitude @ magnitude)])


def test_hybrid_is_mfcc_then_fft():
    parts = [FEATURE_SETS[name].extract_baseline(WINDOWS[0]) for name in ("mfcc", "fft")]
    assert [len(part) for part in parts] == [13, 6]
    np.testing.assert_array_equal(FEATURE_SETS["hybrid"].extract_baseline(WINDOWS[0]), np.concatenate(parts))


def test_log_mel_matches_librosa():
    power = np.abs(librosa.stft(HUMAN[:32_000].astype(float), n_fft=512, hop_length=160, center=False)) ** 2
    filters = librosa.filters.mel(sr=RATE_HZ, n_fft=512, n_mels=80, fmin=40, fmax=7_600, htk=True, norm=None)
    filters[:, :2] = 0
    bands = (filters / filters.sum(axis=1, keepdims=True) @ power).T
    np.testing.assert_allclose(
        compute_log_mel(compute_mel_power(HUMAN[:32_000])), np.log(bands / bands.mean() + 5e-7), atol=2e-3
    )

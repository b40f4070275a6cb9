"""The baseline method's features of one window: 13 MFCCs and 6 statistics of the whole spectrum."""

import functools
import math

import numpy as np
from numpy.typing import NDArray

from vishwatch.core.spectrum import (
    FFT_SAMPLES,
    RATE_HZ,
    Floats,
    build_mel_filters,
    compute_power_spectrum,
    split_frames,
)

RMS_LEVEL = 0.05
PRE_EMPHASIS = 0.97
FRAME_SAMPLES = 400
MFCC_FILTERS = 26
ROLLOFF_FRACTION = 0.85

MFCC_NAMES = tuple(f"mfcc_{order}" for order in range(1, 14))
FFT_NAMES = ("centroid_hz", "bandwidth_hz", "rolloff_hz", "low_band", "mid_band", "high_band")

_BLOCK_BINS = 256
_MAX_ROWS = 128
_HAMMING = np.pad(np.hamming(FRAME_SAMPLES), (0, FFT_SAMPLES - FRAME_SAMPLES)).astype(np.float32)
_FILTERS = build_mel_filters(MFCC_FILTERS, 0, RATE_HZ / 2)
_ENERGY_FLOOR = np.float32(1e-10)  # About the quantization noise of 16-bit audio at RMS_LEVEL.
_DCT_ANGLES = np.outer(np.arange(MFCC_FILTERS) + 0.5, np.arange(1, len(MFCC_NAMES) + 1)) * np.pi / MFCC_FILTERS
_DCT = (np.cos(_DCT_ANGLES) * np.sqrt(2 / MFCC_FILTERS)).astype(np.float32)


def normalize_level(window: Floats) -> Floats:
    """Neither the microphone's gain nor its DC offset may matter."""
    centered: Floats = window - window.sum() / len(window)
    centered *= RMS_LEVEL / (np.sqrt(centered @ centered / len(window)) + 1e-20)
    return centered


def compute_mfcc(window: Floats) -> Floats:
    """C1 to C13 of a normalized window, averaged over its frames."""
    emphasized = np.zeros(len(window) + FFT_SAMPLES - FRAME_SAMPLES, np.float32)
    np.multiply(window[:-1], -PRE_EMPHASIS, out=emphasized[1 : len(window)])
    emphasized[: len(window)] += window
    frames = split_frames(emphasized, FFT_SAMPLES) * _HAMMING
    log_energies = np.log(compute_power_spectrum(frames) @ _FILTERS + _ENERGY_FLOOR)
    # The DCT is linear, so one transform of the mean serves for all frames.
    coefficients: Floats = log_energies.sum(axis=0) @ _DCT / len(frames)
    return coefficients


def compute_fft_statistics(window: Floats) -> Floats:
    """The values that FFT_NAMES lists, of a normalized window."""
    magnitude = _compute_magnitude_spectrum(window)
    total, first_moment, second_moment, *band_means = (_build_weights(len(window)) @ magnitude).tolist()
    centroid_hz = first_moment / (total + 1e-20)
    bandwidth_hz = math.sqrt(max(0, second_moment / (total + 1e-20) - centroid_hz**2))
    rolloff_hz = _find_rolloff_bin(np.square(magnitude, out=magnitude)) * RATE_HZ / len(window)
    return np.array([centroid_hz, bandwidth_hz, rolloff_hz, *map(math.log1p, band_means)], np.float32)


@functools.lru_cache(maxsize=2)
def _build_weights(samples: int) -> Floats:
    """As [sum, bin]: three moments of frequency, then the mean of each third."""
    bins_hz = np.fft.rfftfreq(samples, 1 / RATE_HZ)
    third = np.digitize(np.arange(len(bins_hz)), [len(bins_hz) // 3, 2 * len(bins_hz) // 3])
    scale = math.sqrt(samples)  # The method is defined on the unscaled transform.
    means = [scale * (third == band) / np.sum(third == band) for band in range(3)]
    return np.array([np.ones_like(bins_hz), bins_hz, bins_hz**2, *means], np.float32)


def _compute_magnitude_spectrum(window: Floats) -> Floats:
    """One Cooley-Tukey step: NumPy vectorises many short transforms, but not a single long one."""
    rows, twiddles, indexes = _plan_fft(len(window))
    first_stage = np.fft.rfft(window.reshape(rows, -1), axis=0, norm="ortho")
    first_stage *= twiddles
    magnitude: Floats = np.abs(np.fft.fft(first_stage, norm="ortho")).take(indexes, mode="clip")
    return magnitude


@functools.lru_cache(maxsize=2)
def _plan_fft(samples: int) -> tuple[int, NDArray[np.complex64], NDArray[np.intp]]:
    """The rows to fold a window into, the twiddle factors, and the output index of each bin or its mirror."""
    rows = math.gcd(samples, _MAX_ROWS)
    columns, bins = samples // rows, np.arange(samples // 2 + 1)
    twiddles = np.exp(-2j * np.pi * np.outer(np.arange(rows // 2 + 1), np.arange(columns)) / samples)
    computed = np.where(bins % rows <= rows // 2, bins, samples - bins)
    return rows, twiddles.astype(np.complex64), computed % rows * columns + computed // rows


def _find_rolloff_bin(power: Floats) -> int:
    """First the block of bins, then the bin: a running sum over all of them cannot be vectorised."""
    block_sums = np.add.reduceat(power, np.arange(0, len(power), _BLOCK_BINS)).cumsum()
    target_power = ROLLOFF_FRACTION * block_sums[-1]
    block = int(block_sums.searchsorted(target_power))
    bin_sums = power[block * _BLOCK_BINS :][:_BLOCK_BINS].cumsum()
    return block * _BLOCK_BINS + int(bin_sums[:-1].searchsorted(target_power - (block_sums[block] - bin_sums[-1])))

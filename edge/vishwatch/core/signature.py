"""A window's level and coarse spectrum. They tell two parties on one channel apart, and show the line's bandwidth."""

import math
from typing import NamedTuple

import numpy as np

from vishwatch.core.spectrum import MEL_BANDS, VOICE_BANDS, Floats

_BANDS = (VOICE_BANDS, slice(0, 6), slice(6, 30), slice(30, 58), slice(66, 76))
_BAND_MEANS = np.zeros((MEL_BANDS, len(_BANDS)), np.float32)
for _column, _bands in enumerate(_BANDS):
    _BAND_MEANS[_bands, _column] = 1 / (_bands.stop - _bands.start)

_MIN_RELATIVE_POWER = 1e-5  # An empty band holds only the resampler's residue, which varies by tens of decibels.
_MAX_NARROWBAND_TREBLE_DB = -41.0


class Signature(NamedTuple):
    """The bands are relative to `level_db`, the mean power from 300 to 3,500 Hz."""

    level_db: float = 0.0
    bass_db: float = 0.0  # Below 200 Hz.
    low_mid_db: float = 0.0  # Up to 1,100 Hz.
    high_mid_db: float = 0.0  # Up to 3,500 Hz.
    treble_db: float = 0.0  # From 4,700 to 6,600 Hz, which an 8 kHz line lacks.

    @property
    def is_narrowband(self) -> bool:
        return self.treble_db < _MAX_NARROWBAND_TREBLE_DB


def measure_signature(speech_mel_power: Floats) -> Signature:
    level, *bands = (speech_mel_power @ _BAND_MEANS).mean(axis=0).tolist()
    level += 1e-30
    return Signature(10 * math.log10(level), *(10 * math.log10(band / level + _MIN_RELATIVE_POWER) for band in bands))

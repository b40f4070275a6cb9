"""Validation of audio where it enters the core."""

import numpy as np
from numpy.typing import ArrayLike

from vishwatch.core.spectrum import Floats
from vishwatch.errors import AudioError

MIN_RATE_HZ, MAX_RATE_HZ = 4_000, 768_000
MAX_CHANNELS = 64
MAX_AMPLITUDE = 1e12  # Its power still fits a float32.


def validate_samples(samples: ArrayLike, rate_hz: int) -> Floats:
    """Return a copy as [channel, sample], since callers reuse their buffers. onnxruntime would score a NaN."""
    if not MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ:
        raise AudioError(f"its rate of {rate_hz} Hz is outside {MIN_RATE_HZ} to {MAX_RATE_HZ} Hz")
    block = np.array(np.transpose(samples), np.float32, order="C", ndmin=2)
    if block.ndim > 2 or len(block) > MAX_CHANNELS:
        raise AudioError(f"its shape {block.T.shape} is not [sample] or [sample, channel], up to {MAX_CHANNELS} wide")
    if not np.abs(block).max(initial=0) < MAX_AMPLITUDE:
        raise AudioError("it holds samples that are NaN or infinite: export the audio again")
    return block

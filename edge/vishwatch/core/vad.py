"""Two small networks: the voice activity detector (the speech gate) and the far-field classifier (the room gate)."""

import functools
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vishwatch import bundle
from vishwatch.core.runtime import Session, open_session
from vishwatch.core.spectrum import Floats, compute_log_mel

_FRAMES_PER_OUTPUT = 4
_CONFIDENT_LOGIT = 3.0  # Nearly every window of speech reaches it somewhere. Half of the noise that passes 0 does not.
_FAR_FIELD_LOGIT = 2.0  # Passes nine in ten windows from a room, and about one in a hundred from a cable.
_SILENCE_POWER = 1e-16  # Far below the quantization noise of 24-bit audio.


@functools.cache
def _load_sessions() -> dict[Path, Session]:
    """Load both at once, so that a damaged file does not first fail in the middle of a suspect call."""
    return {path: open_session(path.read_bytes()) for path in (bundle.VAD_MODEL, bundle.FAR_FIELD_MODEL)}


def _predict_logits(model_path: Path, mel_power: Floats) -> Floats:
    logits: Floats = _load_sessions()[model_path].run(None, {"features": compute_log_mel(mel_power)[None]})[0][0]
    return logits


def find_speech(mel_power: Floats) -> NDArray[np.bool_]:
    """Return a flag for each frame. Low-confidence frames count only in a window that has a confident one."""
    if mel_power.max() < _SILENCE_POWER:
        return np.zeros(len(mel_power), bool)
    logits = _predict_logits(bundle.VAD_MODEL, mel_power)
    speech: NDArray[np.bool_] = (logits > 0) & (logits.max() > _CONFIDENT_LOGIT)
    return speech.repeat(_FRAMES_PER_OUTPUT)[: len(mel_power)]


def is_far_field(speech_mel_power: Floats) -> bool:
    return bool(_predict_logits(bundle.FAR_FIELD_MODEL, speech_mel_power).mean() > _FAR_FIELD_LOGIT)

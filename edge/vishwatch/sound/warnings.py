"""The audio of each warning: a chime, then speech."""

import wave
from typing import NamedTuple

import numpy as np

from vishwatch import bundle
from vishwatch.audio.pcm import decode_samples
from vishwatch.core.spectrum import RATE_HZ, Floats
from vishwatch.errors import AudioError, UsageError
from vishwatch.settings import expand_user

MAX_RECORDING_S = 30
_PEAK_LEVEL = 0.8
_CAUTION_GAIN = 0.5
_NOTE_S = 0.4


class WarningSounds(NamedTuple):
    alert: Floats
    caution: Floats
    test: Floats


def load_warning_sounds(recording_path: str) -> WarningSounds:
    """`recording_path`, if given, replaces the alert's speech."""
    chime = np.concatenate([_synthesize_note(880), _synthesize_note(660)])
    speech = _read_recording(recording_path) if recording_path else _read_bundled("alert")
    return WarningSounds(
        np.concatenate([chime, speech]),
        _CAUTION_GAIN * np.concatenate([_synthesize_note(660), _read_bundled("caution")]),
        np.concatenate([chime, _read_bundled("test"), np.zeros(RATE_HZ // 2, np.float32), speech]),
    )


def _synthesize_note(pitch_hz: float) -> Floats:
    time_s = np.arange(round(_NOTE_S * RATE_HZ), dtype=np.float32) / RATE_HZ
    envelope = np.minimum(1, time_s / 0.005) * (1 - time_s / _NOTE_S) ** 2
    return np.asarray(_PEAK_LEVEL / 2 * envelope * np.sin(2 * np.pi * pitch_hz * time_s), np.float32)


def _read_bundled(name: str) -> Floats:
    """Without PyAV, whose import costs memory."""
    with wave.open(str(bundle.ROOT / "sounds" / f"{name}.wav")) as file:
        return decode_samples(file.readframes(file.getnframes()), "s16le")


def _read_recording(path: str) -> Floats:
    from vishwatch.audio.files import read_mono

    try:
        audio = read_mono(expand_user(path), MAX_RECORDING_S + 1)
    except AudioError as error:
        raise UsageError(f"warning_file {path}: {error}") from error
    if len(audio) > MAX_RECORDING_S * RATE_HZ or not audio.any():
        raise UsageError(f"warning_file {path} is silent, or longer than {MAX_RECORDING_S} s: record it again")
    return audio * np.float32(_PEAK_LEVEL / np.abs(audio).max())

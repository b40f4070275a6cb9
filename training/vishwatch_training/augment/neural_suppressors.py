"""Real neural noise suppressors. The user supplies each one's model file."""

import ctypes
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numpy as np
import soxr
from numpy.typing import NDArray
from scipy import signal

from vishwatch.core.runtime import open_session
from vishwatch.core.spectrum import RATE_HZ, Floats
from vishwatch.errors import UsageError
from vishwatch_training.augment.effects import apply_ffmpeg_filter

_FRAME_SAMPLES = 512
_open_cached_session = functools.lru_cache(maxsize=4)(open_session)


def _make_recurrent_step(model_path: Path) -> Callable[[NDArray[Any]], Floats]:
    """Return an ONNX model as a function of its first input. Its other inputs and outputs are its state."""
    session = _open_cached_session(model_path.read_bytes())
    first, *others = session.get_inputs()
    state = {port.name: np.zeros(port.shape, np.float32) for port in others}

    def run_step(values: NDArray[Any]) -> Floats:
        result, *next_state = session.run(None, {first.name: values.astype(np.float32).reshape(first.shape), **state})
        state.update(zip([*state], next_state, strict=True))
        return cast(Floats, result.ravel())

    return run_step


def _apply_rnnoise(audio: Floats, library_path: Path) -> Floats:
    rate_hz, frame_samples, delay_samples, full_scale = 48_000, 480, 960, 2**15
    library = ctypes.CDLL(str(library_path.absolute()))
    library.rnnoise_create.restype = ctypes.c_void_p
    state = ctypes.c_void_p(library.rnnoise_create(None))
    upsampled = soxr.resample(audio, RATE_HZ, rate_hz) * full_scale
    upsampled = np.pad(upsampled, (0, -len(upsampled) % frame_samples + delay_samples))
    for frame in upsampled.reshape(-1, frame_samples):
        library.rnnoise_process_frame(state, frame.ctypes, frame.ctypes)
    library.rnnoise_destroy(state)
    return cast(Floats, soxr.resample(upsampled[delay_samples:] / full_scale, rate_hz, RATE_HZ))


def _apply_arnndn(audio: Floats, model_path: Path) -> Floats:
    # The filter reads past the end of a partial 10 ms frame.
    whole_frames = np.pad(audio, (0, -len(audio) % (RATE_HZ // 100)))
    return apply_ffmpeg_filter(whole_frames, "arnndn", model=str(model_path))


def _apply_gtcrn(audio: Floats, model_path: Path) -> Floats:
    window, enhance = np.sqrt(signal.get_window("hann", _FRAME_SAMPLES)), _make_recurrent_step(model_path)
    transform = signal.ShortTimeFFT(window, _FRAME_SAMPLES // 2, RATE_HZ, phase_shift=None)
    frames = [enhance(np.c_[frame.real, frame.imag]).view(np.complex64) for frame in transform.stft(audio).T]
    return cast(Floats, transform.istft(np.transpose(frames)))


def _apply_dtln(audio: Floats, model_directory: Path) -> Floats:
    mask, refine = (_make_recurrent_step(model_directory / f"model_{stage}.onnx") for stage in (1, 2))
    padded = np.pad(audio, _FRAME_SAMPLES)
    cleaned = np.zeros_like(padded)
    for start in range(0, len(padded) - _FRAME_SAMPLES, _FRAME_SAMPLES // 4):
        spectrum = np.fft.rfft(padded[start:][:_FRAME_SAMPLES])
        cleaned[start:][:_FRAME_SAMPLES] += refine(np.fft.irfft(spectrum * mask(np.abs(spectrum))))
    return cleaned[_FRAME_SAMPLES:]


SUPPRESSORS: dict[str, Callable[[Floats, Path], Floats]] = {
    "rnnoise": _apply_rnnoise,
    "arnndn": _apply_arnndn,
    "gtcrn": _apply_gtcrn,
    "dtln": _apply_dtln,
}


def check_suppressor(name: str, model_path: Path) -> None:
    if not model_path.exists():
        raise UsageError(f"{model_path} does not exist: see `vishwatch-train denoise --help` for where to get it")
    try:
        SUPPRESSORS[name](np.zeros(RATE_HZ // 4, np.float32), model_path)
    except Exception as error:  # onnxruntime's errors have no narrower base class.
        raise UsageError(f"{model_path} is not a model for {name}: see `vishwatch-train denoise --help`") from error

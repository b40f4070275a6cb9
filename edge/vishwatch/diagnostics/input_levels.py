"""The speech level and the noise floor of a few seconds of an input."""

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vishwatch.core.model import Model
from vishwatch.health import InputHealth
from vishwatch.scanning import scan_samples
from vishwatch.sources.base import AudioBlock, Source
from vishwatch.sources.level_meter import convert_to_dbfs

_READ_TIMEOUT_S = 3.0
_FRAMES_PER_S = 20


@dataclass(frozen=True)
class InputLevels:
    health: InputHealth
    speech_dbfs: float
    noise_dbfs: float
    speech_s: float


def measure_input_levels(source: Source, duration_s: float, model: Model) -> InputLevels | None:
    """Return None if less than a second of audio arrives."""
    blocks, healths, received_s = [], [], 0.0
    with contextlib.closing(source):
        for block in _read_blocks(source):
            blocks.append(block.samples)
            healths.append(source.check_health())
            if (received_s := received_s + block.duration_s) >= duration_s:
                break
    if received_s < 1:
        return None
    samples, frame_size = np.concatenate(blocks), block.rate_hz // _FRAMES_PER_S
    channel = max(scan_samples(samples, block.rate_hz, model).channels, key=lambda item: item.speech_s)
    frames = samples[: len(samples) // frame_size * frame_size, channel.channel].reshape(-1, frame_size)
    noise_power, speech_power = np.quantile(frames.var(axis=1), [0.05, 0.9]).tolist()
    health = InputHealth.SILENT if healths[-1] is InputHealth.SILENT and not channel.speech_s else InputHealth.OK
    health = InputHealth.CLIPPING if InputHealth.CLIPPING in healths else health
    return InputLevels(health, convert_to_dbfs(speech_power), convert_to_dbfs(noise_power), channel.speech_s)


def _read_blocks(source: Source) -> Iterator[AudioBlock]:
    source.start(wakeup := threading.Event())
    with contextlib.suppress(EOFError):
        while wakeup.wait(_READ_TIMEOUT_S):
            wakeup.clear()
            yield from (item for item in iter(source.read_item, None) if isinstance(item, AudioBlock))

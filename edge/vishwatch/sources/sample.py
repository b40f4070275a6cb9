"""The bundled sample call, as the source of a self-test."""

import subprocess
import sys
import time

from vishwatch.audio.pcm import decode_samples
from vishwatch.core.spectrum import RATE_HZ
from vishwatch.events import generate_id
from vishwatch.sources.base import AudioBlock, CallStarted, Source

_BYTES_PER_S = 2 * RATE_HZ
_BLOCK_BYTES = _BYTES_PER_S // 2  # Short, since live inputs wait for each.
_DECODE_TIMEOUT_S = 30
# In a child process, since PyAV would stay in the daemon's memory.
_DECODE_PROGRAM = """
import sys
from vishwatch import bundle
from vishwatch.audio.files import read_mono
sys.stdout.buffer.write((read_mono(bundle.SAMPLE_CALL) * 32_767).astype("<i2").tobytes())
"""


class SampleSource(Source):
    is_lossless = True

    def __init__(self) -> None:
        super().__init__("selftest", max_queued_items=2)

    def check_health(self) -> None:
        return None

    def _produce_items(self) -> None:
        command = [sys.executable, "-P", "-c", _DECODE_PROGRAM]
        data = subprocess.check_output(command, stdin=subprocess.DEVNULL, timeout=_DECODE_TIMEOUT_S)
        self._emit_item(CallStarted(0, generate_id(), is_test=True))
        for start in range(0, len(data), _BLOCK_BYTES):
            samples = decode_samples(data[start : start + _BLOCK_BYTES], "s16le")[:, None]
            self._emit_item(AudioBlock(0, samples, RATE_HZ, start / _BYTES_PER_S, time.monotonic()))

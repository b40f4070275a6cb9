"""How fast a model runs on this machine, on the sample call."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import numpy as np

from vishwatch import bundle
from vishwatch.audio.files import read_mono
from vishwatch.core.detector import Detector
from vishwatch.core.model import Model
from vishwatch.core.spectrum import RATE_HZ, Floats, compute_mel_power
from vishwatch.daemon.stats import compute_percentiles, summarize_timings

_BLOCK_SAMPLES = RATE_HZ // 10  # As from a microphone.
_PREDICTION_COUNT = 1_000
_MAX_LOAD = 0.5  # Of a hop, and of a core.


def load_sample_speech(duration_s: float) -> Floats:
    return np.resize(read_mono(bundle.SAMPLE_CALL), round(duration_s * RATE_HZ))


def time_stream(model: Model, audio: Floats, *, paced: bool) -> dict[str, Any]:
    """A paced run is slower: between windows the caches go cold and the clock goes down."""
    detector, timings, totals_ms = Detector(model), [], []
    start_s, start_cpu_s = time.monotonic(), time.process_time()
    for end in range(_BLOCK_SAMPLES, len(audio) + 1, _BLOCK_SAMPLES):
        if paced:
            time.sleep(max(0, start_s + end / RATE_HZ - time.monotonic()))
        arrived_s = time.perf_counter()
        readings = detector.feed(audio[end - _BLOCK_SAMPLES : end])
        total_ms = 1e3 * (time.perf_counter() - arrived_s)
        for reading in filter(lambda reading: reading.score, readings):
            timings.append(reading.timings)
            totals_ms.append(total_ms)
    stages = summarize_timings(timings) | {"total_ms": compute_percentiles(totals_ms)}
    return stages | {"core_percent": round(100 * (time.process_time() - start_cpu_s) * RATE_HZ / len(audio), 3)}


def is_real_time(model: Model, timings: dict[str, Any]) -> bool:
    slowest_s = timings["total_ms"]["p99"] / 1e3
    return bool(slowest_s < _MAX_LOAD * model.metadata.features.hop_s and timings["core_percent"] < 100 * _MAX_LOAD)


def time_predictions_ms(model: Model, audio: Floats) -> float:
    """The total for 1,000, one at a time."""
    window = audio[: round(model.metadata.features.window_s * RATE_HZ)]
    features = model.metadata.features.extract(window, compute_mel_power(window))
    start_s = time.perf_counter()
    for _ in range(_PREDICTION_COUNT):
        model.predict_log_odds(features)
    return round(1e3 * (time.perf_counter() - start_s), 1)


@contextlib.contextmanager
def start_daemon(arguments: list[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Start `run --json` without the user's settings or history."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("VISHWATCH_")}
    with tempfile.TemporaryDirectory() as state_directory:
        command = [sys.executable, "-m", "vishwatch", "run", "--json", "--state-dir", state_directory, *arguments]
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment, **options) as daemon:
            try:
                yield daemon
            finally:
                daemon.kill()


def measure_cold_start(name_or_file: str, audio: Floats) -> dict[str, float]:
    """Run the daemon on a pipe, and return its time to the first verdict and its peak memory."""
    pcm, start_time_s = (audio * 32767).astype("<i2").tobytes(), time.time()
    with start_daemon(["--input", "-", "--model", name_or_file], stdin=subprocess.PIPE) as daemon:
        messages = [*map(json.loads, daemon.communicate(pcm)[0].splitlines())]
    first = next(message for message in messages if message["type"] == "verdict")
    start_up_s = datetime.fromisoformat(first["time"]).timestamp() - start_time_s
    return {"start_up_s": round(start_up_s, 2), "peak_memory_mb": messages[-1]["peak_memory_mb"]}

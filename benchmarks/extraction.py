"""Feature extraction for training, on all cores, at two sizes: its speed, and whether time and memory follow the size.

python benchmarks/extraction.py [CLIPS]
"""

import os

os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENBLAS_NUM_THREADS="1")

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

from vishwatch import bundle
from vishwatch.audio.files import read_mono
from vishwatch.core.spectrum import RATE_HZ
from vishwatch.daemon.machine import read_memory_mb
from vishwatch_training.augment.backgrounds import Backgrounds
from vishwatch_training.baseline import boosting
from vishwatch_training.baseline.protocol import extract_first_second_table
from vishwatch_training.data.clips import HUMAN, SYNTHETIC, Clip
from vishwatch_training.data.workers import Workers
from vishwatch_training.evaluation.conditions import Condition

CLIP_S = 5
FILE_COUNT = 500


def main(directory, count=2_000):
    speech, clips = read_mono(bundle.SAMPLE_CALL), []
    for index, start in enumerate(np.linspace(0, 25 * RATE_HZ, FILE_COUNT).astype(int)):
        soundfile.write(path := directory / f"{index}.flac", speech[start:][: CLIP_S * RATE_HZ], RATE_HZ)
        clips.append(Clip(path, (HUMAN, SYNTHETIC)[index % 2]))
    jobs = {
        "every second": (
            CLIP_S,
            lambda clips, workers: boosting.extract_window_table(
                clips, Condition("clean", Backgrounds()), CLIP_S, 0, workers
            ),
        ),
        "first second": (1, extract_first_second_table),
    }
    for _, job in jobs.values():
        job(clips, Workers())  # Starts the workers.
    for title, (seconds, job) in jobs.items():
        for size in (count, 10 * count):
            started_s = time.perf_counter()
            job((clips * size)[:size], Workers(directory / f"cache-{size}"))
            elapsed_s = time.perf_counter() - started_s
            speed = f"{size * seconds / elapsed_s:,.0f} s of audio a second"
            print(
                f"{title} of {size:,} clips: {elapsed_s:.1f} s, {speed}, peak {read_memory_mb('VmHWM')} MB", flush=True
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory), *map(int, sys.argv[1:]))

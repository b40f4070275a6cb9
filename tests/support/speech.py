"""The two voices of the sample call."""

import subprocess

import numpy as np
import soundfile

from vishwatch.bundle import SAMPLE_CALL

RATE_HZ = 16_000
CALL = soundfile.read(SAMPLE_CALL, dtype="float32")[0]
HUMAN = CALL[: int(12.7 * RATE_HZ)]
SYNTHETIC = CALL[13 * RATE_HZ : int(26.2 * RATE_HZ)]


def encode_pcm(audio):
    return (np.clip(audio, -1, 1) * 32767).astype("<i2").tobytes()


def save_audio(path, audio, rate_hz=RATE_HZ, **options):
    soundfile.write(path, audio, rate_hz, **options)
    return path


def run_ffmpeg(*arguments):
    subprocess.run(["ffmpeg", "-v", "error", "-nostdin", *map(str, arguments)], check=True)
    return arguments[-1]

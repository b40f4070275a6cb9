"""The speech gate beside three libraries: how much speech each keeps, how much noise it lets in, and its cost.

    python benchmarks/gates.py MANIFEST silero_vad_16k_sequence.onnx

Needs webrtcvad-wheels and pymicro-vad. Uses the manifest's validation clips, in all three conditions.
"""

import sys
import time
from pathlib import Path

import numpy as np
import webrtcvad
from pymicro_vad import MicroVad

from vishwatch.audio.files import read_mono
from vishwatch.core.runtime import open_session
from vishwatch.core.spectrum import RATE_HZ, compute_mel_power
from vishwatch.core.vad import find_speech
from vishwatch_training.augment.backgrounds import Backgrounds
from vishwatch_training.augment.effects import scale_to_level
from vishwatch_training.data import splits
from vishwatch_training.data.clips import NO_SPEECH, VALIDATION
from vishwatch_training.data.corpora import read_clips
from vishwatch_training.evaluation.conditions import CONDITIONS, Condition

WINDOW_S = 2
MIN_SPEECH_FRACTION = 0.2


def split_chunks(audio, samples):
    return audio[: len(audio) // samples * samples].reshape(-1, samples)


def split_pcm_chunks(audio, samples):
    return [chunk.tobytes() for chunk in split_chunks((audio * 32767).astype("<i2"), samples)]


def run_webrtc(audio):
    gate = webrtcvad.Vad(3)
    return [gate.is_speech(chunk, RATE_HZ) for chunk in split_pcm_chunks(audio, 480)]


def run_micro_vad(audio):
    gate = MicroVad()
    return [p > 0.5 for p in map(gate.process_10ms, split_pcm_chunks(audio, 160)) if p >= 0]


def run_silero(session, audio):
    frames, state = split_chunks(audio, 512), np.zeros((1, 1, 128), np.float32)
    context = np.vstack([np.zeros((1, 64), np.float32), frames[:-1, -64:]])
    return session.run(None, {"input": np.hstack([context, frames]), "h": state, "c": state})[0] > 0.5


def main(manifest, silero_file):
    clips, rng = splits.select_split(read_clips(manifest), VALIDATION), np.random.default_rng(0)
    backgrounds, session = Backgrounds.from_clips(clips), open_session(silero_file.read_bytes())
    kinds = {
        "speech": splits.sample_balanced(clips, 200, 0),
        "noise": [clip for clip in clips if clip.label == NO_SPEECH],
    }
    windows = {
        kind: [
            scale_to_level(
                Condition(name, backgrounds)(np.resize(read_mono(clip.path, WINDOW_S), WINDOW_S * RATE_HZ), rng), -28
            )
            for clip in members
            for name in CONDITIONS
        ]
        for kind, members in kinds.items()
    }
    gates = {
        "vishwatch, with the mel frames": lambda audio: find_speech(compute_mel_power(audio)),
        "Silero": lambda audio: run_silero(session, audio),
        "WebRTC": run_webrtc,
        "microVAD": run_micro_vad,
    }
    for name, gate in gates.items():
        started_s = time.process_time()
        passed = {
            kind: [np.mean(gate(audio)) >= MIN_SPEECH_FRACTION for audio in values] for kind, values in windows.items()
        }
        cost_ms = 1e3 * (time.process_time() - started_s) / WINDOW_S / sum(map(len, windows.values()))
        summary = ", ".join(f"{np.mean(values):.1%} of {len(values)} {kind} windows" for kind, values in passed.items())
        print(f"{name:32}passes {summary}; {cost_ms:.2f} ms a second")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

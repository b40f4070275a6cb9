"""vishwatch beside its peers, in one run, one thread each.

    python benchmarks/peers.py [--peer NAME=FILE.onnx:SAMPLES]... [--audio RECORDING] [--hours 3]

A peer is any ONNX detector that takes SAMPLES samples of 16 kHz audio. Ratios are against the first one.
"""

import os

os.environ.update(ORT_DISABLE_TELEMETRY="1", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import librosa
import numpy as np
import python_speech_features
import soundfile

from vishwatch import Model, bundle, scan_samples
from vishwatch.audio.files import Recording, read_mono
from vishwatch.core.runtime import open_session
from vishwatch.core.spectrum import RATE_HZ, split_frames
from vishwatch_training.baseline import boosting

ROUNDS = 7
SHORT_S, SHORT_FILE_COUNT = 4, 1_000
TALK_S, SEGMENT_S = 1_200, 360
VISHWATCH = [sys.executable, "-m", "vishwatch"]


def read_cpu_time_s():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def time_interleaved(candidates, rounds=ROUNDS, clock=read_cpu_time_s):
    """Median milliseconds per unit. A candidate is a function, how often to call it and the units in a call.
    Interleaving spreads load spikes over all of them."""
    times_ms = {name: [] for name in candidates}
    for _ in range(rounds):
        for name, (function, calls, units) in candidates.items():
            started_s = clock()
            for _ in range(calls):
                function()
            times_ms[name].append(1e3 * (clock() - started_s) / calls / units)
    return {name: float(np.median(samples_ms)) for name, samples_ms in times_ms.items()}


def print_times(title, times_ms, reference=None):
    print(f"\n{title}")
    for name, time_ms in times_ms.items():
        ratio = f"{times_ms[reference] / time_ms:8.2f} times the speed of {reference}" if reference else ""
        print(f"  {name:44}{time_ms:10.4f}{ratio}", flush=True)


def make_command(*arguments):
    return lambda: subprocess.run([*VISHWATCH, *map(str, arguments)], stdout=subprocess.DEVNULL, check=True)


def benchmark_features(speech):
    window = speech[RATE_HZ : 2 * RATE_HZ].copy()
    frames = np.pad(split_frames(window, 400), ((0, 0), (0, 112)))
    mfcc_options = {"sr": RATE_HZ, "n_mfcc": 13, "n_fft": 512, "win_length": 400, "hop_length": 160, "n_mels": 26}
    candidates = {
        "vishwatch, all 19": lambda: boosting.HYBRID.extract_baseline(window),
        "python_speech_features": lambda: python_speech_features.mfcc(window),
        "librosa": lambda: librosa.feature.mfcc(y=window, **mfcc_options),
        "the bare FFTs": lambda: (np.fft.rfft(frames, norm="ortho"), np.fft.rfft(window, norm="ortho")),
    }
    times_ms = time_interleaved({name: (function, 200, 1) for name, function in candidates.items()})
    print_times("Features of one isolated second, ms", times_ms, "python_speech_features")


def benchmark_tree_prediction(speech):
    rows = np.array(
        [boosting.HYBRID.extract_baseline(speech[start:][:RATE_HZ]) for start in range(0, 30 * RATE_HZ, 400)]
    )
    pipeline = boosting.build_classifier().fit(rows, np.random.default_rng(0).integers(2, size=len(rows)))
    model = Model.load("hybrid")
    candidates = {
        "vishwatch": (lambda: model.predict_log_odds(rows[0]), 3_000, 1),
        "scikit-learn": (lambda: pipeline.predict_proba(rows[:1]), 200, 1),
    }
    print_times("One prediction by 200 trees of depth 4, ms", time_interleaved(candidates), "scikit-learn")


def make_peer_candidate(path, samples, speech):
    session = open_session(Path(path).read_bytes())
    (audio,) = session.get_inputs()
    feed = {audio.name: speech[:samples].reshape([1] * (len(audio.shape) - 1) + [-1])}
    return lambda: session.run(None, feed), 5, samples / RATE_HZ


def benchmark_detectors(speech, peers, directory):
    seconds, hybrid = TALK_S, Model.load("hybrid")
    soundfile.write(talk := directory / "talk.wav", np.resize(speech, seconds * RATE_HZ), RATE_HZ)
    soundfile.write(
        room := directory / "room.wav", np.random.default_rng(0).normal(0, 0.001, seconds * RATE_HZ), RATE_HZ
    )
    windows = [speech[start:][:RATE_HZ] for start in range(0, 20 * RATE_HZ, RATE_HZ // 2)]
    candidates = {
        **{name: make_peer_candidate(*peer, speech) for name, peer in peers.items()},
        "cnn, whole scan command": (make_command("scan", talk), 1, seconds),
        "cnn, the same on a quiet room": (make_command("scan", room), 1, seconds),
        "hybrid, whole scan command": (make_command("scan", "--model", "hybrid", talk), 1, seconds),
        "hybrid, features and model only": (
            lambda: [hybrid.predict_log_odds(boosting.HYBRID.extract_baseline(w)) for w in windows],
            10,
            20,
        ),
    }
    print_times("CPU per second of audio, ms", time_interleaved(candidates, 3), next(iter(peers), None))


def decode_files(paths):
    for path in paths:
        with Recording(path) as recording:
            for _ in recording.read_chunks():
                pass


def benchmark_scan_overhead(speech, hours, directory):
    (short := directory / "short").mkdir()
    clips = [
        speech[start:][: SHORT_S * RATE_HZ] for start in np.linspace(0, 30 * RATE_HZ, SHORT_FILE_COUNT).astype(int)
    ]
    for index, clip in enumerate(clips):
        soundfile.write(short / f"{index}.wav", clip, RATE_HZ)
    segment = np.resize(speech, SEGMENT_S * RATE_HZ)
    with soundfile.SoundFile(long := directory / "long.wav", "w", RATE_HZ, 1) as file:
        for _ in range(segment_count := round(hours * 3_600 / SEGMENT_S)):
            file.write(segment)
    candidates = {
        "1,000 short files: scan": (make_command("scan", short), 1, SHORT_S * len(clips)),
        "  the core alone": (lambda: [scan_samples(clip) for clip in clips[::5]], 1, SHORT_S * len(clips[::5])),
        "  decoding alone": (lambda: decode_files(short.iterdir()), 1, SHORT_S * len(clips)),
        f"one file of {hours:g} hours: scan": (make_command("scan", long), 1, SEGMENT_S * segment_count),
        "  the core alone, on 6 minutes": (lambda: scan_samples(segment), 1, SEGMENT_S),
        "  decoding it alone": (lambda: decode_files([long]), 1, SEGMENT_S * segment_count),
    }
    print_times("CPU per second of audio, ms", time_interleaved(candidates, 1))


def benchmark_startup(speech, directory):
    soundfile.write(short := directory / "first.wav", speech[: SHORT_S * RATE_HZ], RATE_HZ)
    candidates = {"--help": (make_command("--help"), 1, 1), "scan of a short file": (make_command("scan", short), 1, 1)}
    print_times("From start to exit, ms", time_interleaved(candidates, clock=time.perf_counter))


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peer", action="append", default=[], metavar="NAME=FILE.onnx:SAMPLES")
    parser.add_argument("--audio", type=Path, default=bundle.SAMPLE_CALL, help="speech to time on; it is repeated")
    parser.add_argument("--hours", type=float, default=3, help="of the long file; 0 leaves that part out")
    options = parser.parse_args(arguments)
    specs = {name: spec.rpartition(":") for name, _, spec in (peer.partition("=") for peer in options.peer)}
    speech = read_mono(options.audio, TALK_S)
    speech = np.resize(speech, max(len(speech), 40 * RATE_HZ))
    benchmark_features(speech)
    benchmark_tree_prediction(speech)
    with tempfile.TemporaryDirectory() as directory:
        benchmark_detectors(
            speech, {name: (path, int(samples)) for name, (path, _, samples) in specs.items()}, Path(directory)
        )
        benchmark_startup(speech, Path(directory))
        if options.hours:
            benchmark_scan_overhead(speech, options.hours, Path(directory))


if __name__ == "__main__":
    main()

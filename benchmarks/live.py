"""The daemon on a PortAudio input at 48 kHz stereo, publishing to mosquitto: latency, memory and each thread's CPU.

    python benchmarks/live.py [CHECKOUT]... [--speech-seconds 120] [--quiet-seconds 30] [--rounds 1]

The checkouts take turns in each round. A duration of 0 skips that audio.
"""

import argparse
import os
import sys
import tempfile
import time
from collections import Counter
from datetime import datetime
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import numpy as np
import pytest

from support import ROOT
from support.broker import Mosquitto, Subscriber
from support.programs import Daemon
from support.sound import SoundServer
from support.speech import CALL, RATE_HZ, save_audio


def read_thread_cpu_s(pid):
    """By thread name. `stat` counts in ticks of 10 ms, which is too coarse for an idle daemon."""
    cpu_s = Counter()
    for task in Path(f"/proc/{pid}/task").iterdir():
        name = "detection" if task.name == str(pid) else (task / "comm").read_text().strip()
        cpu_s[name] += int((task / "schedstat").read_text().split()[0]) / 1e9
    return cpu_s


def measure_daemon(title, checkout, recording, sound, broker):
    latencies_ms = []

    def record_latency(kind, message):
        if kind == "verdict":  # The daemon's own latency, and then the way through the broker to here.
            transit_s = time.time() - datetime.fromisoformat(message["time"]).timestamp()
            latencies_ms.append(message["latency_ms"] + 1e3 * transit_s)

    with tempfile.TemporaryDirectory() as state_directory, Subscriber(broker.port) as subscriber:
        append_message = subscriber.messages.append
        subscriber.messages.append = lambda entry: (record_latency(*entry), append_message(entry))
        arguments = ["--input", "testmic", "--mqtt", broker.url, "--state-dir", state_directory]
        daemon = Daemon("run", *arguments, env=os.environ | {"PYTHONPATH": str(checkout.absolute() / "edge")})
        try:
            subscriber.messages.wait_for("availability", text="online")
            subscriber.messages.clear()  # Retained messages of the previous daemon.
            subscriber.messages.wait_for("state", microphone="silent")
            start_s, start_cpu_s = time.monotonic(), read_thread_cpu_s(daemon.process.pid)
            sound.play_file(recording).wait()
            cpu_s, elapsed_s = read_thread_cpu_s(daemon.process.pid) - start_cpu_s, time.monotonic() - start_s
            peak_mb = daemon.read_status("VmHWM") / 1024
        finally:
            daemon.kill()
        subscriber.messages.wait_for("availability", text="offline")
    print(f"{checkout}, {title}: {100 * cpu_s.total() / elapsed_s:.2f}% of a core, at most {peak_mb:.0f} MB resident")
    print("  " + ", ".join(f"{name} {100 * value / elapsed_s:.2f}%" for name, value in cpu_s.most_common()), flush=True)
    if latencies_ms:
        p50, p99 = np.percentile(latencies_ms, [50, 99])
        print(f"  last sample to a subscriber, {len(latencies_ms)} windows: p50 {p50:.1f} ms, p99 {p99:.1f} ms")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkouts", type=Path, nargs="*", default=[ROOT])
    parser.add_argument("--speech-seconds", type=int, default=120)
    parser.add_argument("--quiet-seconds", type=int, default=30)
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args(arguments)
    signals = {
        "speech": np.resize(CALL, options.speech_seconds * RATE_HZ),
        "a quiet room": np.random.default_rng(0).normal(0, 0.001, options.quiet_seconds * RATE_HZ),
    }
    with (
        tempfile.TemporaryDirectory() as directory,
        pytest.MonkeyPatch.context() as environment,
        SoundServer(Path(directory), environment) as sound,
        Mosquitto(Path(directory)) as broker,
    ):
        sound.plug_microphone()
        for title, audio in signals.items():
            if len(audio):
                recording = save_audio(Path(directory, "played.wav"), audio)
                for checkout in options.checkouts * options.rounds:
                    measure_daemon(title, checkout, recording, sound, broker)


if __name__ == "__main__":
    main()

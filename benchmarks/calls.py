"""Many G.711 calls through `rtp://` to mosquitto, with the daemon on one core, beside `scan` of the same audio.

    python benchmarks/calls.py [CHECKOUT]... [--calls 64] [--seconds 32] [--rounds 1] [--audio RECORDING]

Each call sends its packets at its own phase. Latency is from the `sendto` of a window's last packet to a subscriber.
"""

import argparse
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import numpy as np
import soundfile
import soxr

from support import ROOT, wait_until
from support.broker import Mosquitto, Subscriber, find_free_port
from support.programs import VISHWATCH, Daemon
from vishwatch import bundle
from vishwatch.audio.files import read_mono
from vishwatch.audio.pcm import decode_samples
from vishwatch.core.spectrum import RATE_HZ
from vishwatch.diagnostics.call_load import CALL_RATE_HZ, encode_mulaw, measure_latencies_ms, read_cpu_s, send_calls

CORES = sorted(os.sched_getaffinity(0))
PINNED_VISHWATCH = ["taskset", "-c", str(CORES[-1]), *VISHWATCH]
DRAIN_S = 0.5


def measure_daemon(data, call_count, environment, directory):
    """Return its CPU seconds, the latencies, the calls that it judged and its last stats."""
    address, verdicts = ("127.0.0.1", find_free_port(socket.SOCK_DGRAM)), []

    def record_arrival(kind, message):
        if kind == "verdict":
            verdicts.append((time.monotonic(), message))

    with Mosquitto(directory) as broker, Subscriber(broker.port) as subscriber:
        messages, append_message = subscriber.messages, subscriber.messages.append
        messages.append = lambda entry: (record_arrival(*entry), append_message(entry))
        arguments = ["--input", "rtp://{}:{}".format(*address), "--max-calls", call_count, "--mqtt", broker.url]
        daemon = Daemon("run", *arguments, "--state-dir", directory, program=PINNED_VISHWATCH, env=environment)
        try:
            messages.wait_for("state", microphone="ok")
            start_cpu_s = read_cpu_s(daemon.process.pid)
            sent_at_s = send_calls(address, data, call_count)
            time.sleep(DRAIN_S)
            cpu_s, latencies_ms = (
                read_cpu_s(daemon.process.pid) - start_cpu_s,
                measure_latencies_ms(verdicts, sent_at_s),
            )
            daemon.process.terminate()
            wait_until(lambda: messages.get_payloads("availability")[-1]["text"] == "offline")
        finally:
            daemon.kill()
    calls = [call for call in messages.get_payloads("call") if call["event"] == "ended"]
    return cpu_s, latencies_ms, calls, messages.get_payloads("stats")[-1]


def measure_scan_cpu_s(paths, environment):
    start = os.times()
    subprocess.run([*PINNED_VISHWATCH, "scan", *paths], env=environment, stdout=subprocess.DEVNULL, check=True)
    return sum(os.times()[2:4]) - sum(start[2:4])


def measure_checkout(checkout, data, call_count, directory):
    environment = os.environ | {"PYTHONPATH": str(checkout.absolute() / "edge")}
    soundfile.write(path := directory / "call.wav", decode_samples(data, "mulaw"), CALL_RATE_HZ)
    total_s = call_count * len(data) / CALL_RATE_HZ
    scan_cpu_s = measure_scan_cpu_s([path] * (call_count + 1), environment) - measure_scan_cpu_s([path], environment)
    *_, single_stats = measure_daemon(data[: 3 * CALL_RATE_HZ], 1, environment, directory)
    cpu_s, latencies_ms, calls, stats = measure_daemon(data, call_count, environment, directory)
    call_mb = (stats["peak_memory_mb"] - single_stats["peak_memory_mb"]) / max(call_count - 1, 1)
    p50, p99 = np.percentile(latencies_ms, [50, 99])
    print(
        f"{checkout}: {len(calls)} of {call_count} calls judged, {stats['dropped_audio_s']:g} s dropped, "
        f"{100 * cpu_s * call_count / total_s:.0f}% of a core\n"
        f"  CPU per second of a call: {1e3 * cpu_s / total_s:.2f} ms, "
        f"{cpu_s / max(scan_cpu_s, 0.01):.2f} times the {1e3 * scan_cpu_s / total_s:.2f} ms of scan\n"
        f"  last packet to a subscriber, {len(latencies_ms)} windows: p50 {p50:.1f} ms, p99 {p99:.1f} ms\n"
        f"  at most {stats['peak_memory_mb']} MB resident, {call_mb:.2f} MB for each further call",
        flush=True,
    )


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkouts", type=Path, nargs="*", default=[ROOT])
    parser.add_argument("--calls", type=int, default=64)
    parser.add_argument("--seconds", type=int, default=32, help="2 plus a multiple of 1.5 leaves no partial window")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--audio", type=Path, default=bundle.SAMPLE_CALL, help="each call's speech; it is repeated")
    options = parser.parse_args(arguments)
    speech = np.resize(read_mono(options.audio, options.seconds), options.seconds * RATE_HZ)
    data = encode_mulaw(soxr.resample(speech, RATE_HZ, CALL_RATE_HZ))
    os.sched_setaffinity(0, CORES[:-1] or CORES)  # The sender and the broker use the other cores.
    try:
        for checkout in options.checkouts * options.rounds:
            with tempfile.TemporaryDirectory() as directory:
                measure_checkout(checkout, data, options.calls, Path(directory))
    finally:
        os.sched_setaffinity(0, CORES)


if __name__ == "__main__":
    main()

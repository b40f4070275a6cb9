"""How many calls at once this machine can judge: a daemon in a child process, fed RTP on loopback in real time."""

import json
import os
import socket
import struct
import subprocess
import threading
import time
from pathlib import Path
from typing import Any

import numpy as np
import soxr
from numpy.typing import NDArray

from vishwatch.audio.pcm import decode_samples
from vishwatch.core.spectrum import RATE_HZ, Floats
from vishwatch.daemon.stats import compute_percentiles
from vishwatch.diagnostics.speed import start_daemon
from vishwatch.errors import VishwatchError

CALL_RATE_HZ = 8_000
_PACKET_SAMPLES, _PACKET_S = 160, 0.02
_START_SPREAD_S = 1.5  # One hop. Real calls do not send packets or complete windows at the same moment.
_DRAIN_S = 0.5
_MAX_LATENCY_MS = 750
_MIN_RECEIVED_FRACTION = 0.9


def measure_call_load(model_name: str, call_count: int, speech: Floats) -> dict[str, Any]:
    """Send `speech` as each of `call_count` G.711 calls."""
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        address = probe.getsockname()
    arguments = ["--input", f"rtp://{address[0]}:{address[1]}", "--max-calls", str(call_count), "--model", model_name]
    with start_daemon(arguments, stderr=subprocess.DEVNULL) as daemon:
        assert daemon.stdout is not None
        messages = map(json.loads, daemon.stdout)
        if not (state := next(messages, None)) or state.get("microphone") != "ok":
            raise VishwatchError(f"the daemon did not start listening on UDP port {address[1]}")
        start_cpu_s, arrivals = read_cpu_s(daemon.pid), list[tuple[float, dict[str, Any]]]()
        timed_messages = ((time.monotonic(), message) for message in messages)
        (reader := threading.Thread(target=arrivals.extend, args=[timed_messages])).start()
        sent_at_s = send_calls(address, encode_mulaw(soxr.resample(speech, RATE_HZ, CALL_RATE_HZ)), call_count)
        time.sleep(_DRAIN_S)
        cpu_s = read_cpu_s(daemon.pid) - start_cpu_s
        verdicts = [
            arrival for arrival in arrivals if arrival[1]["type"] == "verdict"
        ]  # Stopping adds partial windows.
        daemon.terminate()
        reader.join()
    stats, duration_s = arrivals[-1][1], len(speech) / RATE_HZ
    latency_ms = compute_percentiles(measure_latencies_ms(verdicts, sent_at_s))
    calls = [payload for _, payload in arrivals if payload.get("event") == "ended"]
    received_s = sum(call["duration_s"] for call in calls)
    return {
        "calls": call_count,
        "calls_judged": len(calls),
        "core_percent": round(100 * cpu_s / duration_s, 1),
        "cpu_ms_per_s": round(1e3 * cpu_s / duration_s / call_count, 2),
        "estimated_max_calls": int(call_count * duration_s / max(cpu_s, 0.01)),
        "latency_ms": latency_ms,
        "dropped_audio_s": stats["dropped_audio_s"],
        "peak_memory_mb": stats["peak_memory_mb"],
        "keeps_up": received_s > _MIN_RECEIVED_FRACTION * call_count * duration_s
        and not stats["dropped_audio_s"]
        and (latency_ms["p99"] or np.inf) < _MAX_LATENCY_MS,
    }


def encode_mulaw(audio: Floats) -> bytes:
    levels = decode_samples(bytes(range(256)), "mulaw")
    codes = levels.argsort()
    return codes[np.searchsorted((levels[codes][1:] + levels[codes][:-1]) / 2, audio)].astype(np.uint8).tobytes()


def send_calls(address: tuple[str, int], data: bytes, call_count: int) -> NDArray[np.float64]:
    """Return the monotonic time at which each packet was sent, as [call, packet]. Calls start in order."""
    offsets_s = np.arange(call_count) * _START_SPREAD_S / call_count
    due_s = offsets_s[:, None] + np.arange(len(data) // _PACKET_SAMPLES) * _PACKET_S
    sent_at_s, order = np.empty(due_s.shape), due_s.argsort(axis=None)
    due_s += time.monotonic()
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for flat_index in order:
            ssrc, index = divmod(int(flat_index), due_s.shape[1])
            if (delay_s := due_s[ssrc, index] - time.monotonic()) > 0:
                time.sleep(delay_s)
            start = index * _PACKET_SAMPLES
            header = struct.pack("!BBHII", 0x80, 0, index % 2**16, start, ssrc)
            sent_at_s[ssrc, index] = time.monotonic()
            sender.sendto(header + data[start : start + _PACKET_SAMPLES], address)
    return sent_at_s


def measure_latencies_ms(verdicts: list[tuple[float, dict[str, Any]]], sent_at_s: NDArray[np.float64]) -> list[float]:
    """From each window's last packet to its verdict. `verdicts` has arrival times and payloads.

    The daemon's own `latency_ms` omits the time in its socket's buffer. All calls have the same audio, so their first
    verdicts are in the order of `sent_at_s`.
    """
    call_indexes: dict[str, int] = {}
    latencies_ms = []
    for arrived_at_s, verdict in verdicts:
        times_s = sent_at_s[call_indexes.setdefault(verdict["call_id"], len(call_indexes)) % len(sent_at_s)]
        packet_count = min(round(verdict["offset_s"] / _PACKET_S), len(times_s))
        latencies_ms.append(1e3 * (arrived_at_s - float(times_s[packet_count - 1])))
    return latencies_ms


def read_cpu_s(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

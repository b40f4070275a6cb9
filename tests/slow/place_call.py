"""Runs inside the emulated machine: sends a synthetic call over loopback, and waits for the warning and the message."""

import cmath
import json
import operator
import socket
import subprocess
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

TIMEOUT_S = 120
CHIME = [cmath.exp(2j * cmath.pi * 880 * index / 44_100) for index in range(2_205)]


def is_alert_chime(samples):
    """A caution comes first, but only an alert starts with a pure tone of 880 Hz."""
    tone_energy = 2 * abs(sum(map(operator.mul, samples, CHIME))) ** 2 / len(CHIME)
    return tone_energy > 0.8 * sum(map(operator.mul, samples, samples)) + 1e6


def wait_for_warning():
    command = f"timeout {TIMEOUT_S} arecord -q -D plughw:0,1 -t raw -f S16_LE -r 44100 -c 2 -F 50000".split()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as recorder:
        while not is_alert_chime(memoryview(recorder.stdout.read(4 * len(CHIME))).cast("h")[::2]):
            pass
        recorder.terminate()
    return time.time()


def wait_for_message():
    with urllib.request.urlopen("http://127.0.0.1:2586/family/json", timeout=TIMEOUT_S) as events:
        assert next(event for event in map(json.loads, events) if "title" in event)["title"] == "Possible scam call"
    return time.time()


time.sleep(15)  # For the self-test's warning to end.
with ThreadPoolExecutor() as executor, socket.socket(type=socket.SOCK_DGRAM) as sender:
    arrivals = {"warning": executor.submit(wait_for_warning), "message": executor.submit(wait_for_message)}
    for packet in Path("/root/call.rtp").read_text().split():
        sender.sendto(bytes.fromhex(packet), ("127.0.0.1", 5004))
        time.sleep(0.02)
call = json.loads(subprocess.check_output(["vishwatch", "history", "--json", "--limit", "1"]))
alert_time_s = datetime.fromisoformat(call["alerts"][0]["time"]).timestamp()
for name, arrival in arrivals.items():
    print(f"the {name} came {arrival.result() - alert_time_s:.2f} s after the alert")

"""How many calls alert through the RTP input, with and without packet loss and jitter."""

import argparse
import math
import os
from pathlib import Path

os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENBLAS_NUM_THREADS="1")

import numpy as np
import soxr

from vishwatch import Model
from vishwatch.audio.directories import find_audio_files
from vishwatch.audio.files import read_mono
from vishwatch.diagnostics.call_load import encode_mulaw
from vishwatch.scanning import ChunkScanner
from vishwatch.voip.rtp import RtpPacket
from vishwatch.voip.rtp_stream import RtpStream

PACKET_BYTES, PACKET_S = 160, 0.02


def raises_alert(model, data, loss_rate, jitter_s, rng):
    scanner, packet_count = ChunkScanner(model), len(data) // PACKET_BYTES
    stream = RtpStream(scanner.add_chunk, {}, 0.0)
    arrivals_s = PACKET_S * np.arange(packet_count) + rng.uniform(0, jitter_s, packet_count)
    for index in arrivals_s.argsort().tolist():
        if rng.random() >= loss_rate:
            start = index * PACKET_BYTES
            packet = RtpPacket(0, False, index % 2**16, start, 1, data[start : start + PACKET_BYTES])
            stream.add_packet(packet, float(arrivals_s[index]))
    stream.release_audio(math.inf)
    return bool(scanner.create_report().alerts)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="+", type=Path, help="each holds recordings of one caller each")
    model, rng = Model.load(), np.random.default_rng(0)
    for directory in parser.parse_args(arguments).directories:
        calls = [encode_mulaw(soxr.resample(read_mono(path), 16_000, 8_000)) for path in find_audio_files(directory)]
        for loss_rate, jitter_s in ((0, 0), (0.03, 0.06)):
            alert_count = sum(raises_alert(model, data, loss_rate, jitter_s, rng) for data in calls)
            print(
                f"{directory}: {loss_rate:.0%} loss, {1e3 * jitter_s:.0f} ms jitter: {alert_count}/{len(calls)} alert"
            )


if __name__ == "__main__":
    main()

"""`scan` of a packet capture of G.711 calls, with both directions, beside the callers' audio as WAV files.

python benchmarks/capture.py [--calls 50] [--seconds 72] [--rounds 3] [--audio RECORDING]
"""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import numpy as np
import soxr
from peers import make_command, print_times, time_interleaved

from support.capture import PHONE, PROVIDER, CallRecorder, save_capture
from support.speech import RATE_HZ, save_audio
from vishwatch import bundle
from vishwatch.audio.files import read_mono
from vishwatch.audio.pcm import decode_samples
from vishwatch.diagnostics.call_load import CALL_RATE_HZ, encode_mulaw

PACKET_BYTES = 160


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--calls", type=int, default=50)
    parser.add_argument("--seconds", type=int, default=72)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--audio", type=Path, default=bundle.SAMPLE_CALL, help="each call's speech; it is repeated")
    options = parser.parse_args(arguments)
    speech = np.resize(read_mono(options.audio, options.seconds), options.seconds * RATE_HZ)
    data = encode_mulaw(soxr.resample(speech, RATE_HZ, CALL_RATE_HZ))
    frames = [(0, data[start : start + PACKET_BYTES]) for start in range(0, len(data), PACKET_BYTES)]
    recorders = [CallRecorder(call_id=str(index), port=10_000 + 4 * index) for index in range(options.calls)]
    for index, recorder in enumerate(recorders):
        recorder.time_s = index * options.seconds
        recorder.record_call({PROVIDER: frames, PHONE: frames})
    with tempfile.TemporaryDirectory() as directory:
        capture = save_capture(Path(directory, "calls.pcap"), *recorders)
        recording = save_audio(Path(directory, "call.wav"), decode_samples(data, "mulaw"), CALL_RATE_HZ)
        inputs = {"WAV files": [recording] * options.calls, "capture": [capture]}
        total_s = options.calls * options.seconds
        candidates = {name: (make_command("scan", *paths), 1, total_s) for name, paths in inputs.items()}
        print_times("CPU per second of a call, ms", time_interleaved(candidates, options.rounds), "WAV files")


if __name__ == "__main__":
    main()

"""Instructions per second of speech on emulated Cortex-A53 and A72. They are not a Pi's seconds.

    python benchmarks/arm.py [NAME=FILE.onnx:SAMPLES]...

Needs qemu-user 7 (Debian 12) and gcc. A short run is subtracted from a longer one, which cancels the start-up.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support import ROOT
from support.arm import CORES, EmulatedArm
from support.speech import RATE_HZ, SYNTHETIC, save_audio

PEER = """
import sys, numpy, pathlib
from vishwatch.core.runtime import open_session
session = open_session(pathlib.Path(sys.argv[1]).read_bytes())
(audio,) = session.get_inputs()
samples = numpy.sin(numpy.arange(int(sys.argv[2]), dtype="f4")).reshape([1] * (len(audio.shape) - 1) + [-1])
for _ in range(int(sys.argv[3])):
    session.run(None, {audio.name: samples})
"""


def main(directory, peers):
    subprocess.run(["gcc", "-shared", "-fPIC", ROOT / "benchmarks/count.c", "-o", directory / "count.so"], check=True)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--outdir", directory, ROOT], check=True, capture_output=True
    )
    arm = EmulatedArm(directory, *directory.glob("*.whl"))
    clips = [save_audio(directory / f"{seconds:02}.wav", SYNTHETIC[: seconds * RATE_HZ]) for seconds in (3, 9)]
    workloads = {
        model: (6, [["-m", "vishwatch", "scan", "--model", model, clip] for clip in clips])
        for model in ("cnn", "hybrid")
    }
    for name, path, samples in (re.fullmatch(r"(.+?)=(.+):(\d+)", peer).groups() for peer in peers):
        workloads[name] = (int(samples) / RATE_HZ, [["-c", PEER, path, samples, runs] for runs in (0, 1)])
    for _, runs in workloads.values():
        arm.run_python(next(iter(CORES)), *runs[0])  # The first run compiles Python's modules.
    for core in CORES:
        for name, (seconds, runs) in workloads.items():
            printed = (
                arm.run_python(core, *run, qemu_flags=["-plugin", directory / "count.so"]).stdout for run in runs
            )
            short, long = (int(re.findall(r"instructions (\d+)", text)[-1]) for text in printed)
            print(f"{core}  {name:12}{(long - short) / seconds / 1e6:9.1f} million instructions a second", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory), sys.argv[1:])

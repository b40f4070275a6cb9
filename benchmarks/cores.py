"""Wall time of `scan` for many files of 4 s on one core and on two, beside two independent processes with half each.

python benchmarks/cores.py [--files 1000] [--rounds 3]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import numpy as np

from support.programs import VISHWATCH
from support.speech import CALL, RATE_HZ, save_audio

FILE_SAMPLES = 4 * RATE_HZ


def time_scans_s(scans):
    """Each scan is a list of cores and a list of paths. They run concurrently."""
    start_s = time.perf_counter()
    commands = [["taskset", "-c", ",".join(map(str, cores)), *VISHWATCH, "scan", *paths] for cores, paths in scans]
    processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in commands]
    if any(statuses := [process.wait() for process in processes]):
        sys.exit(f"scan failed, with the exit statuses {statuses}")
    return time.perf_counter() - start_s


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--files", type=int, default=1_000)
    parser.add_argument("--rounds", type=int, default=3)
    options, cores = parser.parse_args(arguments), sorted(os.sched_getaffinity(0))[:2]
    with tempfile.TemporaryDirectory() as directory:
        starts = np.linspace(0, len(CALL) - FILE_SAMPLES, options.files).astype(int)
        paths = [save_audio(Path(directory, f"{start}.wav"), CALL[start:][:FILE_SAMPLES]) for start in starts]
        candidates = {
            "one core": [(cores[:1], paths)],
            "two cores": [(cores, paths)],
            "two independent processes": [(cores[:1], paths[0::2]), (cores[-1:], paths[1::2])],
        }
        times_s = np.array([[*map(time_scans_s, candidates.values())] for _ in range(options.rounds)])
    for name, column_s in zip(candidates, times_s.T, strict=True):
        speedups = ", ".join(f"{speedup:.2f}" for speedup in times_s[:, 0] / column_s)
        print(f"{name}: median {np.median(column_s):.2f} s; speedup in each round {speedups}")


if __name__ == "__main__":
    main()

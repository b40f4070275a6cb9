"""Windows per second of `vishwatch-train fit` for `cnn`, in one or more checkouts that take turns.

    python benchmarks/training.py MANIFEST CHECKOUT... [--steps 40] [--rounds 3] [--jobs 2]

It times steps in the steady state, including augmentation. CPU time includes the loader's processes.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

BATCH_SIZE = 64
# Runs in the checkout. Every release takes one AdamW step in each training step, so a hook on it marks the steps.
TIMED_FIT = """
import json, sys, time, psutil
from torch.optim.optimizer import register_optimizer_step_post_hook
from vishwatch_training.cli import main

first_step, last_step, *arguments = sys.argv[1:]
timestamps = []

def record_step(*_):
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    timestamps.append((time.perf_counter(), sum(sum(process.cpu_times()[:4]) for process in processes)))
    if len(timestamps) == int(last_step):
        print(json.dumps([end - start for start, end in zip(timestamps[int(first_step) - 1], timestamps[-1])]))
        raise KeyboardInterrupt

register_optimizer_step_post_hook(record_step)
main(arguments)
"""


def time_steps(checkout: Path, manifest: Path, warm_up_steps: int, step_count: int, job_count: int) -> list[float]:
    """Return the wall and CPU seconds of `step_count` steps."""
    search_path = os.pathsep.join(str(checkout.absolute() / package) for package in ("edge", "training"))
    with tempfile.TemporaryDirectory() as directory:
        steps = [str(warm_up_steps), str(warm_up_steps + step_count)]
        command = [
            sys.executable,
            "-c",
            TIMED_FIT,
            *steps,
            "fit",
            str(manifest),
            "--jobs",
            str(job_count),
            "--out",
            f"{directory}/model.onnx",
        ]
        return json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": search_path}))


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("checkouts", type=Path, nargs="+")
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--warm-up-steps", type=int, default=8)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args(arguments)
    for _ in range(options.rounds):
        for checkout in options.checkouts:
            times_s = time_steps(checkout, options.manifest, options.warm_up_steps, options.steps, options.jobs)
            wall_rate, cpu_rate = (BATCH_SIZE * options.steps / time_s for time_s in times_s)
            print(f"{checkout}: {wall_rate:.1f} windows a second, {cpu_rate:.1f} a CPU second", flush=True)


if __name__ == "__main__":
    main()

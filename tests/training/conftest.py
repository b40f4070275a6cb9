import csv

import numpy as np
import onnx
import pytest

from support.speech import HUMAN, RATE_HZ, SYNTHETIC, save_audio
from vishwatch_training.cli import main


@pytest.fixture(scope="session")
def manifest(tmp_path_factory):
    """Excerpts of the sample call's two voices, under made-up sources, and some noise."""
    directory, rng, rows = tmp_path_factory.mktemp("corpus"), np.random.default_rng(0), []
    for index in range(60):
        label, voice = ("synthetic", SYNTHETIC) if index % 2 else ("human", HUMAN)
        excerpt = voice[rng.integers(9 * RATE_HZ) :][: int(rng.uniform(2, 3) * RATE_HZ)]
        save_audio(directory / f"{index}.flac", excerpt / excerpt.std() * rng.uniform(0.01, 0.05))
        rows.append([f"{index}.flac", label, f"source {index // 10}", "<b>=piper" if index % 2 else "", "en", ""])
    rows.append(
        [save_audio(directory / "hiss.wav", rng.normal(0, 0.1, 3 * RATE_HZ)).name, "noise", "", "", "", "noise"]
    )
    with (directory / "clips.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["path", "label", "source", "generator", "language", "group"], *rows])
    return directory / "clips.csv"


@pytest.fixture
def halving_model(tmp_path):
    halving = """<ir_version: 9, opset_import: ["": 18]>
        halving (float[1, 257, 1, 2] frame, float[1] state) => (float[1, 257, 1, 2] half, float[1] later) {
            factor = Constant <value_float = 0.5> ()
            half = Mul(frame, factor)
            later = Identity(state)
        }"""
    onnx.save(onnx.parser.parse_model(halving), tmp_path / "halving.onnx")
    return tmp_path / "halving.onnx"


@pytest.fixture
def train(capsys):
    """Runs `vishwatch-train` in this process, and returns what it printed."""

    def run_command(*arguments, status=0):
        exit_status, printed = main([*map(str, arguments), "--jobs", "1"]), capsys.readouterr()
        assert exit_status == status, printed.err
        return printed

    return run_command

"""Each benchmark runs at a small size. No time is asserted."""

import importlib
import itertools
import os
import re
import shlex
import subprocess
from collections import Counter
from functools import partial
from unittest import mock

import joblib
import numpy as np
import onnx
import pytest

from support import ROOT
from support.programs import VISHWATCH
from support.speech import HUMAN, RATE_HZ, SYNTHETIC, save_audio


@pytest.fixture
def load_benchmark(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    with mock.patch.dict(os.environ):  # The scripts set thread counts.
        yield importlib.import_module


@pytest.fixture
def manifest(tmp_path):
    rng, rows = np.random.default_rng(0), ["path,label,split,source"]
    signals = {"human": HUMAN, "synthetic": SYNTHETIC, "noise": rng.normal(0, 0.1, len(HUMAN))}
    for split, (label, audio) in itertools.product(("train", "dev"), signals.items()):
        path = save_audio(tmp_path / f"{split}-{label}.wav", audio[rng.integers(8 * RATE_HZ) :][: 3 * RATE_HZ])
        rows.append(f"{path.name},{label},{split},{path.stem}")
    (tmp_path / "clips.csv").write_text("\n".join(rows))
    return tmp_path / "clips.csv"


def test_rooms_counts_the_verdicts_of_each_class(load_benchmark, tmp_path, capsys):
    rows = [
        f"{save_audio(tmp_path / f'{label}.wav', voice).name},{label},dev"
        for label, voice in (("real", HUMAN), ("fake", SYNTHETIC))
    ]
    (tmp_path / "clips.csv").write_text("\n".join(["path,label,split", *rows]))
    (responses := tmp_path / "responses").mkdir()
    save_audio(responses / "impulse.wav", np.eye(1, 160)[0] / 2)
    load_benchmark("rooms").main([str(path) for path in (tmp_path / "clips.csv", responses, responses)])
    assert re.search(r"Human called synthetic +0\.0 \(0/1,", capsys.readouterr().out)


def test_peers_interleaves_its_candidates_and_reports_time_per_unit(load_benchmark):
    calls = []
    candidates = {name: (partial(calls.append, name), 2, 4) for name in "ab"}
    times_ms = load_benchmark("peers").time_interleaved(candidates, 2, lambda: len(calls))
    assert ("".join(calls), times_ms) == ("aabbaabb", {"a": 250, "b": 250})


def test_extraction_reports_both_jobs_at_both_sizes(load_benchmark, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(extraction := load_benchmark("extraction"), "FILE_COUNT", 10)
    with joblib.parallel_config("sequential"):
        extraction.main(tmp_path, 10)
    assert re.findall(r"(\w+) second of (\d+) clips", capsys.readouterr().out) == [
        (job, size) for job in ("every", "first") for size in ("10", "100")
    ]


def test_peers_reports_every_section(load_benchmark, monkeypatch, tmp_path, capsys):
    peers = load_benchmark("peers")
    for name, value in {"SHORT_FILE_COUNT": 2, "TALK_S": 3, "SEGMENT_S": 3}.items():
        monkeypatch.setattr(peers, name, value)
    time_interleaved = peers.time_interleaved

    def time_once(candidates, *_, **options):
        return time_interleaved({name: (item[0], 1, item[2]) for name, item in candidates.items()}, 1, **options)

    monkeypatch.setattr(peers, "time_interleaved", time_once)
    text = '<ir_version: 9, opset_import: ["": 18]> peer (float[1, 160] audio) => (float[1, 160] y) { y = Abs(audio) }'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "peer.onnx")
    peers.main(["--peer", f"identity={tmp_path / 'peer.onnx'}:160", "--hours", "0.001"])
    output = capsys.readouterr().out
    references = Counter(re.findall(r"times the speed of (\S+)", output))
    assert references == {"python_speech_features": 4, "scikit-learn": 2, "identity": 5}
    assert "scan of a short file" in output
    assert "one file of 0.001 hours" in output


def test_cores_reports_each_candidate(load_benchmark, capsys):
    load_benchmark("cores").main(["--files", "2", "--rounds", "1"])
    names = re.findall(r"(.+): median [\d.]+ s", capsys.readouterr().out)
    assert names == ["one core", "two cores", "two independent processes"]


def test_calls_reports_the_latency_of_each_window(load_benchmark, capsys):
    load_benchmark("calls").main(["--calls", "2", "--seconds", "2"])
    output = capsys.readouterr().out
    assert "2 of 2 calls judged, 0 s dropped" in output
    assert "last packet to a subscriber, 2 windows" in output


def test_capture_is_timed_beside_wav_files(load_benchmark, capsys):
    load_benchmark("capture").main(["--calls", "2", "--seconds", "2", "--rounds", "1"])
    assert re.search(r"capture +[\d.]+ +[\d.]+ times the speed of WAV files", capsys.readouterr().out)


def test_live_reports_the_cpu_of_each_thread(load_benchmark, capsys):
    load_benchmark("live").main(["--speech-seconds", "4", "--quiet-seconds", "0"])
    assert re.search(
        r"speech: [\d.]+% of a core, at most \d+ MB resident\n.*detection [\d.]+%", capsys.readouterr().out
    )


def test_packet_loss_counts_alerts_with_and_without_loss(load_benchmark, tmp_path, capsys):
    save_audio(tmp_path / "synthetic.wav", SYNTHETIC)
    load_benchmark("packet_loss").main([str(tmp_path)])
    assert re.findall(r"(\d+)% loss.*: (\d/\d) alert", capsys.readouterr().out) == [("0", "1/1"), ("3", "1/1")]


def test_on_a_pi_summarizes_the_json_of_bench(tmp_path):
    """The program that it finds times only `hybrid`."""
    (program := tmp_path / "vishwatch").write_text(f'#!/bin/sh\nexec {shlex.join(VISHWATCH)} "$@" --model hybrid\n')
    program.chmod(0o755)
    environment = os.environ | {"SECONDS_EACH": "3", "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    output = subprocess.check_output([ROOT / "benchmarks/on_a_pi.sh"], cwd=tmp_path, env=environment, timeout=120)
    assert re.fullmatch(rb"hybrid keeps up: (True|False) - [\d.]+ % of a core\n", output)


def test_gates_reports_each_gate(load_benchmark, manifest, tmp_path, capsys):
    """A graph with Silero's interface replaces its model file."""
    for name in ("webrtcvad", "pymicro_vad"):
        pytest.importorskip(name, reason="gates.py needs webrtcvad-wheels and pymicro-vad")
    text = """<ir_version: 9, opset_import: ["": 18]>
        gate (float[N, 576] input, float[1, 1, 128] h, float[1, 1, 128] c) => (float[N, 576] y) { y = Abs(input) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "gate.onnx")
    load_benchmark("gates").main(manifest, tmp_path / "gate.onnx")
    output = capsys.readouterr().out
    assert len(re.findall(r"passes [\d.]+% of \d+ speech windows, [\d.]+% of \d+ noise windows", output)) == 4


@pytest.mark.slow
def test_training_reports_its_rate(load_benchmark, manifest, capsys):
    options = ["--steps", "1", "--warm-up-steps", "1", "--rounds", "1", "--jobs", "1"]
    load_benchmark("training").main([str(manifest), str(ROOT), *options])
    assert re.search(r"[\d.]+ windows a second, [\d.]+ a CPU second", capsys.readouterr().out)


@pytest.mark.slow
def test_arm_counts_instructions_for_each_core_and_model(load_benchmark, tmp_path, capsys):
    load_benchmark("arm").main(tmp_path, [])
    assert len(re.findall(r"cortex-a\d+ +(?:cnn|hybrid) +[\d.]+ million", capsys.readouterr().out)) == 4

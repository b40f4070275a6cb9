import json

import numpy as np
import pytest

from support.broker import find_free_port
from support.programs import run_vishwatch
from support.speech import SYNTHETIC, save_audio
from vishwatch.cli import main
from vishwatch.diagnostics import speed

HISS = np.random.default_rng(0).normal(0, 1, len(SYNTHETIC))


def run_doctor(*arguments):
    result = run_vishwatch("doctor", *arguments)
    findings = {line.split()[1]: line for line in result.stdout.splitlines()}
    assert result.returncode == any(line.startswith("FAIL") for line in findings.values())
    return findings


def test_a_working_installation_passes_every_check(sound, broker, tmp_path):
    sound.plug_microphone()
    sound.play_file(save_audio(tmp_path / "speech.wav", np.tile(SYNTHETIC, 3)))
    findings = run_doctor("--input", "testmic", "--mqtt", broker.url, "--seconds", 5)
    assert {subject: line[:2] for subject, line in findings.items()} == dict.fromkeys(
        ["model", "speed", "PortAudio", "microphone", "placement", "broker"], "ok"
    )
    assert "testmic" in run_vishwatch("devices").stdout


@pytest.mark.parametrize(
    ("audio", "subject", "advice"),
    [
        (SYNTHETIC + 0.02 * HISS, "placement", "against the phone"),
        (0.01 * HISS, "placement", "no speech was heard"),
        (np.clip(SYNTHETIC * 30, -1, 1), "microphone", "gain down"),
        (0 * HISS, "microphone", "unmute"),
    ],
)
def test_each_fault_in_the_audio_gets_its_advice(audio, subject, advice, tmp_path):
    assert advice in run_doctor("--input", save_audio(tmp_path / "heard.wav", audio))[subject]


def test_one_failure_does_not_hide_the_next(sound):
    findings = run_doctor("--model", "absent", "--input", "Yeti", "--mqtt", f"mqtt://127.0.0.1:{find_free_port()}")
    assert [findings[subject][:4] for subject in ("model", "microphone", "broker")] == ["FAIL"] * 3


def test_bench_reports_every_figure():
    figures = json.loads(run_vishwatch("bench", "--json", "--model", "hybrid", "--seconds", 3).stdout)["models"][
        "hybrid"
    ]
    for run in ("tight", "paced"):
        assert 0 < figures[run]["inference_ms"]["p50"] <= figures[run]["inference_ms"]["p99"]
    assert min(figures[name] for name in ("predictions_1000_ms", "peak_memory_mb", "start_up_s", "size_mb")) > 0


@pytest.mark.parametrize(("max_load", "answer"), [(100, "Yes"), (1e-6, "No")])
def test_bench_says_whether_the_board_keeps_up(max_load, answer, monkeypatch, capsys, state_directory):
    monkeypatch.setattr(speed, "_MAX_LOAD", max_load)
    assert main(["bench", "--model", "hybrid", "--seconds", "3"]) == 0
    assert capsys.readouterr().out.endswith(f"Does this board keep up? {answer}.\n")
    assert not state_directory.exists()


def test_bench_judges_calls_through_the_rtp_input():
    results = json.loads(run_vishwatch("bench", "--json", "--calls", 3, "--seconds", 4).stdout)["models"]["cnn"]
    assert (results["calls_judged"], results["dropped_audio_s"]) == (3, 0)
    assert min(results["cpu_ms_per_s"], results["latency_ms"]["p99"], results["estimated_max_calls"]) > 0

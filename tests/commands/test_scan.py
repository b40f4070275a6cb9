import csv
import json
from dataclasses import replace

import numpy as np
import pytest

from support.programs import parse_json_lines, run_vishwatch
from support.speech import HUMAN, SYNTHETIC, save_audio
from vishwatch import scan_file, scan_samples
from vishwatch.bundle import SAMPLE_CALL
from vishwatch.core.verdicts import Reason, Verdict
from vishwatch.terminal.reports import format_report


def test_scan_and_run_raise_the_same_alerts():
    (scanned,) = parse_json_lines(run_vishwatch("scan", "--json", SAMPLE_CALL).stdout)
    messages = parse_json_lines(run_vishwatch("run", "--json", "--input", SAMPLE_CALL).stdout)
    assert scanned["alerts"] == [message["offset_s"] for message in messages if message["type"] == "alert"]
    assert scanned["verdict"] == "synthetic"
    assert 13 < scanned["alerts"][0] < 23
    assert scanned["stretches_s"][0] == pytest.approx([13, 26.2], abs=1.6)


def test_a_stereo_call_names_the_synthetic_channel(tmp_path):
    call = save_audio(tmp_path / "call.wav", np.stack([HUMAN, SYNTHETIC[: len(HUMAN)]], axis=1))
    result = json.loads(run_vishwatch("scan", "--json", call).stdout)
    assert (result["verdict"], result["channel"]) == ("synthetic", 1)
    assert result["channels"][0]["p_synthetic"] < 0.5
    assert run_vishwatch("scan", call).stdout.splitlines()[0].endswith("on the right")


def test_the_plot_marks_the_synthetic_stretch(monkeypatch):
    monkeypatch.setenv("COLUMNS", "38")  # One column per second.
    marks = next(line for line in run_vishwatch("scan", "--plot", SAMPLE_CALL).stdout.splitlines() if "^" in line)[2:]
    assert marks[15:25] == "^" * 10
    assert marks[:11].isspace()


def test_an_unreadable_file_does_not_stop_a_directory_scan(tmp_path):
    (tmp_path / "a.wav").touch()
    (tmp_path / "notes.txt").write_text("not a recording")
    (tmp_path / "subdirectory").mkdir()
    save_audio(tmp_path / "subdirectory" / "B.WAV", SYNTHETIC[:14_000])
    process = run_vishwatch("scan", "--json", tmp_path)
    failure, success = parse_json_lines(process.stdout)
    assert (process.returncode, failure) == (1, {"path": str(tmp_path / "a.wav"), "error": "it is empty"})
    assert (success["verdict"], success["reason"]) == ("uncertain", "too_short")
    assert "too short" in run_vishwatch("scan", tmp_path).stdout


def test_file_names_are_escaped(tmp_path):
    save_audio(tmp_path / "=1+1,\x1b[2J.wav", HUMAN[:32_000])
    (row,) = csv.DictReader(run_vishwatch("scan", "--csv", ".", cwd=tmp_path).stdout.splitlines())
    assert row["path"] == "'=1+1,\\x1b[2J.wav"
    assert "\x1b" not in run_vishwatch("scan", tmp_path).stdout


def test_a_directory_scan_ends_with_counts_in_text_mode_only(tmp_path):
    (tmp_path / "empty.wav").touch()
    save_audio(tmp_path / "silence.wav", np.zeros(16_000))
    path = save_audio(tmp_path / "synthetic.wav", SYNTHETIC)
    expected = "3 files: 1 synthetic, 0 uncertain, 0 human, 1 no speech, 1 unreadable"
    assert run_vishwatch("scan", tmp_path).stdout.splitlines()[-1] == expected
    assert len(run_vishwatch("scan", "--csv", tmp_path).stdout.splitlines()) == 4
    assert "1 file:" not in run_vishwatch("scan", path).stdout


def test_a_truncated_human_recording_is_uncertain_and_states_the_cause(tmp_path):
    path = save_audio(tmp_path / "a.wav", HUMAN)
    assert scan_file(path).verdict == "human"
    path.write_bytes(path.read_bytes()[:-8000])
    report = scan_file(path)
    assert (report.verdict, report.worst.reason) == ("uncertain", "ambiguous")
    assert "why: the file may hold speech that could not be read" in format_report("a.wav", report)


def test_a_truncated_recording_without_speech_is_uncertain(tmp_path):
    path = save_audio(tmp_path / "a.wav", np.concatenate([np.zeros(48_000), SYNTHETIC]))
    path.write_bytes(path.read_bytes()[:64_000])
    report = scan_file(path)
    assert (report.verdict, report.worst.reason, report.p_synthetic) == ("uncertain", "ambiguous", None)
    assert format_report("a.wav", report).startswith("a.wav: not judged\n  warning: it is truncated")


def create_uncertain_report(p_synthetic, reason, stretches_s=(), duration_s=34.0):
    report = scan_samples(np.zeros(16_000))
    channel = replace(
        report.worst,
        verdict=Verdict.UNCERTAIN,
        p_synthetic=p_synthetic,
        reason=reason,
        speech_s=9.0,
        stretches_s=stretches_s,
    )
    return replace(report, duration_s=duration_s, channels=[channel])


@pytest.mark.parametrize(
    ("p_synthetic", "reason", "expected"),
    [
        (0.97, Reason.AMBIGUOUS, "a: uncertain, leaning synthetic (9 s of speech)"),
        (0.97, Reason.TOO_NOISY, "a: uncertain (9 s of speech)"),
        (0.001, Reason.AMBIGUOUS, "a: uncertain (9 s of speech)"),
    ],
)
def test_an_uncertain_verdict_has_no_probability(p_synthetic, reason, expected):
    assert format_report("a", create_uncertain_report(p_synthetic, reason)).splitlines()[0] == expected


def test_an_uncertain_verdict_lists_its_synthetic_stretches():
    _, cause, stretches = format_report("a", create_uncertain_report(0.1, Reason.AMBIGUOUS, [(20, 23)])).splitlines()
    assert "part of the speech sounds synthetic" in cause
    assert stretches == "  sounds synthetic at 0:20-0:23"


@pytest.mark.parametrize(
    ("duration_s", "expected_axis", "expected_labels"),
    [
        (34, "┬─────────┬─────────┬─────────┬───", "0:00      0:10      0:20      0:30"),
        (3 * 3600, "┬──────────┬──────────┬───────────", "0:00       1:00:00    2:00:00"),
        (0.01, "┬" + "─" * 33, "0:00"),
    ],
)
def test_the_plot_has_a_time_axis(duration_s, expected_axis, expected_labels):
    report = create_uncertain_report(0.5, Reason.AMBIGUOUS, duration_s=duration_s)
    assert format_report("a", report, 34).splitlines()[-2:] == [f"  {expected_axis}", f"  {expected_labels}"]

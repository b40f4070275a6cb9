"""Warnings in the room: the speaker, through real PortAudio; a GPIO pin, through gpiozero's mock; and a command."""

import subprocess
import time

import gpiozero
import numpy as np
import pytest
from gpiozero.pins.mock import MockFactory
from scipy import signal

from support.capture import PROVIDER, CallRecorder, save_capture
from support.programs import parse_json_lines, run_vishwatch
from support.rtp import encode_frames
from support.service import create_alert
from support.speech import HUMAN, RATE_HZ, SYNTHETIC, encode_pcm, save_audio
from vishwatch import scan_samples
from vishwatch.bundle import SAMPLE_CALL
from vishwatch.controls import Controls
from vishwatch.core.verdicts import Verdict
from vishwatch.events import CautionEvent, StateEvent
from vishwatch.outputs.gpio import GpioOutput
from vishwatch.outputs.speaker import SpeakerOutput
from vishwatch.settings import Settings
from vishwatch.sound.warnings import load_warning_sounds

ALERT = create_alert(1)
CAUTION = CautionEvent(ALERT.call, ALERT.alert, "cnn")


def measure_similarity(recorded, expected):
    """The best normalized correlation of a second of `expected`, which a dropout elsewhere does not affect."""
    excerpt = expected[RATE_HZ : 2 * RATE_HZ]
    start = signal.correlate(recorded, excerpt, "valid").argmax()
    return np.corrcoef(recorded[start:][:RATE_HZ], excerpt)[0, 1]


@pytest.mark.parametrize("is_custom", [False, True])
def test_an_alert_plays_the_warning(is_custom, sound, tmp_path):
    sound.plug_microphone()
    options = ["--warning-file", save_audio(tmp_path / "son.flac", HUMAN[: 3 * RATE_HZ])] if is_custom else []
    command = ["parec", "-d", "mic.monitor", "--rate", str(RATE_HZ), "--channels", "1", "--format", "float32le"]
    with (tmp_path / "recorded").open("wb") as file, subprocess.Popen(command, stdout=file) as recorder:
        result = run_vishwatch("run", "--input", SAMPLE_CALL, "--warning-output", "loudspeaker", *options)
        recorder.terminate()
    # ALSA reports an underrun whenever the host is too busy to schedule the process in time.
    assert (result.returncode, [line for line in result.stderr.splitlines() if "underrun" not in line]) == (0, [])
    expected = HUMAN if is_custom else load_warning_sounds("").alert
    assert measure_similarity(np.fromfile(tmp_path / "recorded", np.float32), expected) > 0.8


def test_our_own_warning_in_our_microphone_raises_no_alert(sound, start, tmp_path):
    recording = save_audio(tmp_path / "synthetic.wav", SYNTHETIC[: 8 * RATE_HZ])
    assert scan_samples(SYNTHETIC[: 8 * RATE_HZ]).alerts
    sound.plug_microphone()
    warning = ["--warning-output", "loudspeaker", "--warning-file", recording]
    daemon = start("run", "--json", "--input", "testmic", "--input", "-", *warning)
    daemon.messages.wait_for("state", inputs={"stdin": "missing", "testmic": "silent"})
    daemon.write_stdin(encode_pcm(SYNTHETIC))
    daemon.messages.wait_for("state", inputs={"stdin": "missing", "testmic": "ok"})
    daemon.messages.wait_for("state", timeout_s=40, inputs={"stdin": "missing", "testmic": "silent"})
    assert [call["source"] for call in daemon.messages.get_payloads("call")] == ["stdin"]


def test_a_missing_speaker_is_reported_before_any_call(sound, start):
    daemon = start("run", "--json", "--input", "-", "--warning-output", "absent")
    daemon.messages.wait_for("state", outputs={"stdout": "ok", "speaker": "failing", "store": "ok"})
    assert "warning_output 'absent' is not there; speakers seen:" in daemon.log[0]


def test_an_alert_interrupts_a_caution_and_silencing_stops_both(monkeypatch):
    output, played = SpeakerOutput(Settings(warning_output="x"), controls := Controls(lambda: None)), []
    monkeypatch.setattr(output, "_start_playback", lambda: played.append(output._sound))
    sounds = load_warning_sounds("")
    for event in (CAUTION, ALERT, CAUTION):
        output.handle_event(event)
    controls.silence_warnings(3_600)
    output.run_timers()
    output.handle_event(ALERT)
    assert [*map(len, played)] == [len(sounds.caution), len(sounds.alert)]
    assert np.abs(sounds.caution).max() < 0.6 * np.abs(sounds.alert).max()
    assert output._sound is None


def test_the_pin_is_pulsed_for_a_caution_and_high_while_alerting_unless_silenced(monkeypatch):
    now_s = 0.0
    monkeypatch.setattr(time, "monotonic", lambda: now_s)
    monkeypatch.setattr(gpiozero.Device, "pin_factory", MockFactory())
    output, levels = GpioOutput(17, controls := Controls(lambda: None)), []
    alerting, idle = (StateEvent(Verdict.NO_SPEECH, is_alerting, 0, {}, {}) for is_alerting in (True, False))
    for now_s, event in [
        (0, idle),
        (1, CAUTION),
        (2, idle),
        (3, ALERT),
        (20, alerting),
        (30, alerting),
        (99, alerting),
        (100, idle),
    ]:
        if now_s == 30:
            controls.silence_warnings(60)
        output.handle_event(event)
        levels.append(int(gpiozero.Device.pin_factory.pin(17).state))
    assert levels == [0, 1, 0, 1, 1, 0, 1, 0]
    output.close(lambda: True)


def test_exec_runs_for_each_alert_and_an_expected_caller_is_only_stored(tmp_path, state_directory):
    recorder = CallRecorder().record_call({PROVIDER: encode_frames(SYNTHETIC)})
    arguments = [
        "run",
        "--json",
        "--input",
        save_capture(tmp_path / "a.pcap", recorder),
        "--exec",
        "printenv ALERT_CALLER",
    ]
    warned = run_vishwatch(*arguments, "--expected-callers", "5550100")
    assert (warned.stderr, [line["type"] for line in parse_json_lines(warned.stdout)].count("alert")) == (
        "+15550100\n",
        1,
    )
    expected = run_vishwatch(*arguments, "--expected-callers", "+1 (555) 0100")
    messages = parse_json_lines(expected.stdout)
    assert expected.stderr == ""
    assert not any(message["type"] in ("alert", "caution") or message.get("alerting") for message in messages)
    latest = parse_json_lines(run_vishwatch("history", "--json", "--state-dir", state_directory).stdout)[0]
    assert (latest["expected"], len(latest["alerts"])) == (True, 1)

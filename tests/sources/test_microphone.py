"""The daemon on real PortAudio inputs."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from support import wait_until
from support.service import run_service, split_chunks
from support.speech import CALL, RATE_HZ, SYNTHETIC, save_audio
from vishwatch import Model
from vishwatch.controls import Controls
from vishwatch.diagnostics.call_load import read_cpu_s
from vishwatch.sources.base import AudioBlock
from vishwatch.sources.downmix import Downmixer
from vishwatch.sources.microphone import MicrophoneSource


def list_remote_ports(pid):
    """Of the process's TCP and UDP sockets."""
    inodes = {re.sub(r"\D", "", str(link.readlink())) for link in Path(f"/proc/{pid}/fd").iterdir()}
    tables = [path for name in ("tcp", "tcp6", "udp", "udp6") if (path := Path("/proc/net", name)).exists()]
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    return [int(row[2].split(":")[1], 16) for row in rows if row[9] in inodes]


def wait_for_verdict(daemon):
    verdict_count = len(daemon.messages.get_payloads("verdict"))
    wait_until(lambda: len(daemon.messages.get_payloads("verdict")) > verdict_count, timeout_s=40)


@pytest.mark.parametrize(("rate_hz", "gains"), [(44_100, [0, 1]), (48_000, [1, -1])], ids=["dead", "opposite-phase"])
def test_speech_into_portaudio_comes_out_of_mosquitto(rate_hz, gains, sound, broker, subscriber, start, tmp_path):
    sound.plug_microphone(rate_hz)
    daemon, messages = start("run", "--input", "testmic", "--mqtt", broker.url), subscriber.messages
    messages.wait_for("state", microphone="silent")
    sound.play_file(save_audio(tmp_path / "stereo.wav", np.outer(SYNTHETIC, gains)))
    alert = messages.wait_for("alert", model="cnn", test=False)
    messages.wait_for("state", microphone="ok", alerting=True, active_calls=1)
    assert list_remote_ports(daemon.process.pid) == [broker.port]
    assert "libavcodec" not in Path(f"/proc/{daemon.process.pid}/maps").read_text()
    daemon.process.terminate()
    assert daemon.wait_for_exit(timeout_s=5) == 0
    messages.wait_for("availability", text="offline")
    messages.wait_for("call", event="ended", call_id=alert["call_id"], source="testmic", verdict="synthetic")
    stats = messages.get_payloads("stats")[-1]
    assert 0 < stats["inference_ms"]["p50"] < stats["latency_ms"]["p50"] <= stats["latency_ms"]["p99"]
    assert stats["peak_memory_mb"] < 100


def test_a_microphone_that_is_absent_unplugged_or_stuck_is_reported_and_waited_for(sound, start, tmp_path):
    recording = save_audio(tmp_path / "call.wav", CALL)
    daemon = start("run", "--input", "testmic", "--json")
    daemon.messages.wait_for("state", microphone="missing")
    time.sleep(3)
    (line,) = daemon.log
    assert re.search("input 'testmic' .*; inputs seen:", line)

    def assert_recovers():
        sound.play_file(recording)
        daemon.messages.wait_for("state", microphone="ok")
        wait_for_verdict(daemon)

    def assert_missing():
        daemon.messages.wait_for("state", microphone="missing", verdict="no_speech")
        start_cpu_s = read_cpu_s(daemon.process.pid)
        time.sleep(3)
        assert read_cpu_s(daemon.process.pid) - start_cpu_s < 1.5  # A spinning core would take 3.

    sound.plug_microphone()
    assert_recovers()
    sound.unplug_microphone()
    assert_missing()
    sound.plug_microphone(44_100)
    assert_recovers()
    sound.run_pactl("suspend-sink", "mic", "1")
    assert_missing()
    sound.run_pactl("suspend-sink", "mic", "0")
    assert_recovers()
    offsets_s = [verdict["offset_s"] for verdict in daemon.messages.get_payloads("verdict")]
    assert offsets_s == sorted(offsets_s)
    assert len(daemon.log) < 15

    sound.process.send_signal(signal.SIGSTOP)
    assert_missing()
    daemon.process.terminate()
    assert daemon.wait_for_exit(timeout_s=5) == 0


def test_a_second_microphone_is_waited_for_without_stopping_the_first(sound, start, tmp_path):
    sound.plug_microphone()
    sound.play_file(save_audio(tmp_path / "call.wav", np.tile(CALL, 2)))
    daemon = start("run", "--input", "testmic", "--input", "deskmic", "--json")
    daemon.messages.wait_for("state", inputs={"testmic": "ok", "deskmic": "missing"})
    wait_for_verdict(daemon)
    sound.plug_microphone(name="desk")
    sound.play_file(save_audio(tmp_path / "scam.wav", np.tile(SYNTHETIC, 3)), name="desk")
    daemon.messages.wait_for("call", timeout_s=40, source="deskmic")
    assert {state["inputs"].get("testmic", "ok") for state in daemon.messages.get_payloads("state")} == {"ok"}


def test_listening_resumes_after_portaudio_fails_to_initialize(sound, start, tmp_path):
    configuration = Path(os.environ["HOME"], ".asoundrc")
    valid_text = configuration.read_text()
    daemon = None
    for _ in ("at start", "in a rescan"):
        configuration.write_text("pcm.testmic {")
        daemon = daemon or start("run", "--input", "testmic", "--json")
        daemon.messages.wait_for("state", microphone="missing")
        time.sleep(2.5)
        configuration.write_text(valid_text)
        sound.plug_microphone()
        daemon.messages.wait_for("state", microphone="silent")
        sound.unplug_microphone()
    assert "PortAudio cannot start" in daemon.log[0]


def test_a_query_that_matches_two_devices_keeps_its_device_or_says_why(sound, start):
    sound.plug_microphone()
    daemon = start("run", "--input", "MIC", "--json")
    daemon.messages.wait_for("state", microphone="silent")
    sound.plug_microphone(name="desk")
    sound.run_pactl("suspend-sink", "mic", "1")
    ambiguous = start("run", "--input", "MIC", "--json")
    daemon.messages.wait_for("state", microphone="missing")
    time.sleep(3)
    sound.run_pactl("suspend-sink", "mic", "0")
    daemon.messages.wait_for("state", microphone="silent")
    assert not any("deskmic' at" in line for line in daemon.log)
    wait_until(lambda: any("give more of its name. Waiting" in line for line in ambiguous.log))
    assert ambiguous.process.poll() is None


def test_rescanning_again_and_again_takes_no_more_memory(sound):
    program = """
from vishwatch.daemon.machine import read_memory_mb
from vishwatch.sound.portaudio import list_devices
for scan_count in (20, 200):
    for _ in range(scan_count):
        list_devices(reinitialize=True)
    print(read_memory_mb())
"""
    early_mb, late_mb = map(float, subprocess.check_output([sys.executable, "-c", program]).split())
    assert late_mb - early_mb < 1


def test_an_overflow_or_a_short_stall_is_a_gap(monkeypatch):
    source, now_s, blocks = MicrophoneSource(""), 0.0, []
    monkeypatch.setattr(source, "_emit_item", blocks.append)
    monkeypatch.setattr(time, "monotonic", lambda: now_s)
    for interval_s, has_overflowed in [(0.15, False)] * 7 + [(0.1, True), (0.6, False)] + [(0.05, False)] * 4:
        now_s += interval_s
        source._receive_period(np.zeros((1_600, 1), "f4"), RATE_HZ, SimpleNamespace(input_overflow=has_overflowed))
    gaps_s = [later.start_s - earlier.end_s for earlier, later in zip(blocks, blocks[1:], strict=False)]  # noqa: RUF007
    assert gaps_s == pytest.approx([0, 1 / RATE_HZ, 0.5])
    assert [block.duration_s for block in blocks] == [0.5, 0.2, 0.1, 0.5]


def test_a_block_that_starts_during_the_echo_of_our_warning_is_muted(monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 100.0)
    (controls := Controls(lambda: None)).report_playback()
    blocks = [AudioBlock(0, np.zeros((8_000, 1), "f4"), RATE_HZ, 0.0, end_s) for end_s in (101.0, 101.5)]
    assert [controls.is_warning_audible(block.started_at_s) for block in blocks] == [True, False]


def test_a_model_that_takes_twice_the_hop_loses_old_audio():
    class PacedMicrophone(MicrophoneSource):
        def _produce_items(self):
            for chunk in split_chunks(CALL[: 7 * RATE_HZ]):
                time.sleep(0.1)
                self._emit_samples(chunk.samples, chunk.rate_hz)

    model = Model.load("cnn")
    model.predict_log_odds = lambda _: time.sleep(2 * model.metadata.features.hop_s) or 0.0
    messages = run_service(PacedMicrophone(""), model)
    assert messages.get_payloads("stats")[-1]["dropped_audio_s"] > 1
    assert messages.get_payloads("verdict")[-1]["offset_s"] > 5


def test_a_balanced_line_keeps_its_voice_and_loses_its_common_mode_hum():
    hum = 0.2 * np.sin(2 * np.pi * 50 * np.arange(len(SYNTHETIC)) / RATE_HZ, dtype=np.float32)
    downmixer, chunks = Downmixer(2), split_chunks(np.stack([hum + SYNTHETIC, hum - SYNTHETIC], axis=1))
    mono = np.concatenate([downmixer.mix_channels(chunk.samples) for chunk in chunks])[:, 0]
    np.testing.assert_allclose(np.abs(mono[RATE_HZ:]), np.abs(SYNTHETIC[RATE_HZ:]), atol=1e-6)

"""The detection loop: calls, several inputs, health and the watchdog."""

import itertools
import logging
import queue
import socket
import threading
import time
from datetime import datetime

import numpy as np
import pytest

from support import wait_until
from support.programs import parse_json_lines, run_vishwatch
from support.service import ChunkSource, run_service, split_chunks, start_service
from support.speech import CALL, HUMAN, RATE_HZ, SYNTHETIC, encode_pcm, run_ffmpeg, save_audio
from vishwatch import Model, events
from vishwatch.audio.chunk import Chunk
from vishwatch.daemon import machine, service
from vishwatch.settings import Settings
from vishwatch.sources.base import AudioBlock, CallEnded, CallStarted, Source
from vishwatch.sources.line import LineSource


def list_ended_calls(messages):
    return [call for call in messages.get_payloads("call") if call["event"] == "ended"]


def run_on_stdin(data, *arguments):
    result = run_vishwatch("run", "--input", "-", "--json", *arguments, input=data, text=False)
    assert result.returncode == 0
    return parse_json_lines(result.stdout)


def test_thirty_seconds_without_speech_separate_two_calls(cnn):
    silence = np.zeros(33 * RATE_HZ, np.float32)
    audio = np.concatenate([SYNTHETIC, silence, HUMAN, silence, SYNTHETIC, silence[: 20 * RATE_HZ], SYNTHETIC])
    messages = run_service(ChunkSource(split_chunks(audio)), cnn)
    first, second, third = list_ended_calls(messages)
    assert (first["verdict"], third["verdict"]) == ("synthetic", "synthetic")
    assert second["p_synthetic"] < 0.5
    assert (first["duration_s"], third["duration_s"]) == pytest.approx((13.2, 46.4), abs=3)
    assert [alert["call_id"] for alert in messages.get_payloads("alert")] == [first["call_id"], third["call_id"]]
    assert [call["event"] for call in messages.get_payloads("call")] == ["started", "ended"] * 3


@pytest.mark.parametrize(("voice", "verdict", "alert_count"), [(SYNTHETIC, "synthetic", 2), (HUMAN, "human", 1)])
def test_a_stalled_pipe_ends_the_call_so_the_next_caller_starts_afresh(voice, verdict, alert_count, cnn, monkeypatch):
    clock_offset_s, read_monotonic, chunks = 0, time.monotonic, queue.SimpleQueue()
    monkeypatch.setattr(time, "monotonic", lambda: read_monotonic() + clock_offset_s)
    with start_service([ChunkSource(iter(chunks.get, None))], cnn) as messages:
        chunks.put(Chunk(SYNTHETIC[:, None], RATE_HZ))
        messages.wait_for("state", alerting=True, active_calls=1)
        clock_offset_s = 20
        messages.wait_for("state", microphone="missing", alerting=True, active_calls=1)
        clock_offset_s = 45
        messages.wait_for("state", timeout_s=100, alerting=False, active_calls=0)
        chunks.put(Chunk(voice[:, None], RATE_HZ))
        chunks.put(None)
    assert [call["verdict"] for call in list_ended_calls(messages)] == ["synthetic", verdict]
    assert len({alert["call_id"] for alert in messages.get_payloads("alert")}) == alert_count
    offsets_s = [message["offset_s"] for message in messages.get_payloads("verdict")]
    assert offsets_s == sorted(offsets_s)


def test_each_channel_is_a_call_with_its_own_alert(tmp_path):
    audio = np.stack([np.pad(SYNTHETIC, (0, 12 * RATE_HZ)), np.pad(SYNTHETIC, (12 * RATE_HZ, 0))], axis=1)
    lines = parse_json_lines(run_vishwatch("run", "--json", "--input", save_audio(tmp_path / "a.wav", audio)).stdout)
    alerts = [line for line in lines if line["type"] == "alert"]
    assert [alert["channel"] for alert in alerts] == [0, 1]
    assert alerts[0]["call_id"] != alerts[1]["call_id"]


def test_a_caution_comes_once_before_the_alert_and_sensitivity_moves_the_alert():
    def list_warnings(sensitivity):
        lines = run_on_stdin(encode_pcm(CALL), "--sensitivity", sensitivity)
        return [(line["type"], line["offset_s"]) for line in lines if line["type"] in ("caution", "alert")]

    low, high = list_warnings("low"), list_warnings("high")
    assert [kind for kind, _ in low] == ["caution", "alert"]
    assert high[-1] < low[-1]


def test_signalled_calls_keep_their_ids_and_their_own_evidence(cnn):
    class Exchange(Source):
        is_lossless = True

        def check_health(self):
            return None

        def _produce_items(self):
            self._emit_item(CallStarted(1, "scam", "+15550100"))
            self._emit_item(CallStarted(2, "friend", "+15550101"))
            for index, chunks in enumerate(zip(split_chunks(SYNTHETIC), split_chunks(HUMAN), strict=False)):
                for stream_id, chunk in enumerate(chunks, 1):
                    self._emit_item(AudioBlock(stream_id, chunk.samples, RATE_HZ, index / 10, time.monotonic()))
            self._emit_item(CallEnded(2))

    messages = run_service(Exchange("exchange", 4), cnn)
    assert [(alert["call_id"], alert["caller"]) for alert in messages.get_payloads("alert")] == [("scam", "+15550100")]
    outcomes = [(call["call_id"], call["verdict"], call["duration_s"]) for call in list_ended_calls(messages)]
    assert outcomes == [("friend", "human", 12.7), ("scam", "synthetic", 12.7)]


def test_under_overload_every_call_is_judged_less_often_and_the_health_says_so():
    class BusyLine(LineSource):
        block_s = 0.1

        def _produce_items(self):
            self._serve_calls()

        def _serve_calls(self):
            self._report_ready("ready")
            stream_ids = [self.calls.start_call(str(index)) for index in range(4)]
            for chunk in split_chunks(np.tile(SYNTHETIC, 8)):
                time.sleep(0.002)
                for stream_id in stream_ids:
                    self.calls.add_chunk(stream_id, chunk)

    model = Model.load()
    model.predict_log_odds = lambda _: time.sleep(0.03) or 9.0
    messages = run_service(BusyLine("line", Settings(max_calls=4)), model)
    assert sorted(alert["call_id"] for alert in messages.get_payloads("alert")) == ["0", "1", "2", "3"]
    assert messages.get_payloads("stats")[-1]["dropped_audio_s"] > 0
    assert messages.get_payloads("state")[-1]["inputs"] == {"line": "overloaded"}


def test_an_input_that_fails_stops_no_other(start, tmp_path):
    recording = save_audio(tmp_path / "call.wav", SYNTHETIC)
    daemon = start("run", "--json", "--input", "absent.wav", "--input", recording, "--input", "-")
    daemon.messages.wait_for("call", event="ended", source=str(recording))
    daemon.write_stdin(encode_pcm(SYNTHETIC))
    daemon.messages.wait_for("state", microphone="missing", inputs={"absent.wav": "missing", "stdin": "ok"})
    daemon.process.stdin.close()
    assert daemon.wait_for_exit() == 1
    assert len({alert["call_id"] for alert in daemon.messages.get_payloads("alert")}) == 2
    assert daemon.log == ["vishwatch: absent.wav: no such file or directory\n"]


def test_an_unexpected_exception_in_a_source_ends_its_calls_and_is_logged(cnn, caplog):
    chunks = itertools.chain(split_chunks(HUMAN), (1 / 0 for _ in "!"))
    (call,) = list_ended_calls(run_service(ChunkSource(chunks), cnn))
    assert (call["verdict"], call["warning"]) == ("uncertain", "the input failed")
    assert "ZeroDivisionError" in caplog.text


def test_a_wav_on_stdin_is_read_by_its_header(tmp_path):
    wav = run_ffmpeg("-i", save_audio(tmp_path / "a.wav", SYNTHETIC), "-ar", 44_100, "-ac", 2, tmp_path / "b.wav")
    assert [line["type"] for line in run_on_stdin(wav.read_bytes())].count("alert") == 1


@pytest.mark.parametrize("pcm_format", ["mulaw", "alaw"])
def test_g711_on_stdin_is_decoded(pcm_format, tmp_path):
    raw = run_ffmpeg("-i", save_audio(tmp_path / "a.wav", SYNTHETIC), "-ar", 8_000, "-f", pcm_format, tmp_path / "b")
    lines = run_on_stdin(raw.read_bytes(), "--pcm-format", pcm_format, "--pcm-rate-hz", 8_000)
    assert [line["type"] for line in lines].count("alert") == 1


def test_nan_and_infinity_on_stdin_are_counted_gaps():
    audio = SYNTHETIC.copy()
    audio[[0, 40_000, 150_000]] = np.nan, np.inf, np.nan
    lines = run_on_stdin(audio.astype("<f4").tobytes(), "--pcm-format", "f32le")
    assert [line["type"] for line in lines].count("alert") == 1
    assert (lines[-1]["type"], lines[-1]["gaps"]) == ("stats", 3)


def test_a_wall_clock_that_jumps_by_years_changes_only_the_timestamps(cnn, monkeypatch):
    def summarize_run():
        messages = run_service(ChunkSource(split_chunks(CALL)), cnn)
        return [(kind, item.get("offset_s"), item.get("verdict")) for kind, item in messages if kind != "stats"]

    expected, years = summarize_run(), itertools.cycle([1970, 2040])

    class JumpingDatetime(datetime):
        @classmethod
        def now(cls, zone):
            return datetime(next(years), 1, 1, tzinfo=zone)

    monkeypatch.setattr(events, "datetime", JumpingDatetime)
    monkeypatch.setattr(time, "time", lambda: next(years) * 3e7)
    assert summarize_run() == expected


def test_muting_and_clipping_are_transient_states(cnn):
    audio = np.concatenate([HUMAN, 0 * HUMAN[:80_000], HUMAN, np.clip(HUMAN * 40, -1, 1), HUMAN])
    states = run_service(ChunkSource(split_chunks(audio)), cnn).get_payloads("state")
    healths = [health for health, _ in itertools.groupby(state["microphone"] for state in states)]
    assert healths == ["ok", "silent", "ok", "clipping", "ok"]


def test_a_pipe_that_sends_nothing_is_missing_until_it_does(start):
    daemon = start("run", "--input", "-", "--json")
    daemon.messages.wait_for("state", microphone="missing")
    daemon.write_stdin(encode_pcm(HUMAN)[:100_001])  # It may end within a sample.
    daemon.messages.wait_for("state", microphone="ok")
    daemon.messages.wait_for("state", microphone="missing")


def test_an_hour_of_overflows_adds_a_few_lines_to_the_log(cnn, caplog, monkeypatch):
    now_s = time.monotonic()
    monkeypatch.setattr(time, "monotonic", lambda: now_s)

    def generate_chunks():
        nonlocal now_s
        for _ in range(3_600):
            now_s += 1
            source.overflow_count += 10
            yield Chunk(np.zeros((RATE_HZ, 1), np.float32), RATE_HZ)

    source = ChunkSource(generate_chunks())
    with caplog.at_level(logging.INFO, "vishwatch"):
        assert run_service(source, cnn).get_payloads("stats")[-1]["overflows"] == 36_000
    assert 1 <= sum("audio was lost" in message for message in caplog.messages) <= 5
    assert len(caplog.messages) <= 10


def test_the_watchdog_is_fed_only_while_detection_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(service, "_WATCHDOG_INTERVAL_S", 0)
    monkeypatch.setenv("NOTIFY_SOCKET", str(tmp_path / "notify"))
    model, is_hung, is_released = Model.load(), threading.Event(), threading.Event()
    model.predict_log_odds = lambda _: is_hung.set() or float(is_released.wait())
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(tmp_path / "notify"))
        manager.settimeout(1)
        with start_service([ChunkSource(split_chunks(HUMAN))], model):
            wait_until(is_hung.is_set)
            notifications = []
            with pytest.raises(TimeoutError):
                notifications.extend(iter(lambda: manager.recv(100), None))
            is_released.set()
    assert b"WATCHDOG=1" in notifications


@pytest.mark.parametrize(
    ("alarm", "temperature", "expected"), [(0, 50_000, False), (1, 50_000, True), (0, 81_000, True)]
)
def test_throttling_is_read_from_hwmon(alarm, temperature, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "_HWMON_DIRECTORY", tmp_path)
    monkeypatch.setattr(machine, "_TEMPERATURE_PATH", tmp_path / "temp")
    assert machine.is_throttled() is None
    (tmp_path / "hwmon1").mkdir()
    for name, value in {"hwmon1/name": "rpi_volt", "hwmon1/in0_lcrit_alarm": alarm, "temp": temperature}.items():
        (tmp_path / name).write_text(f"{value}\n")
    assert machine.is_throttled() is expected

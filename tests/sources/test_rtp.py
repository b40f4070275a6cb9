"""`rtp://` and `capture://` on loopback, from FFmpeg and from the tests' own sender."""

import os
import socket
import subprocess

import pytest

from support import wait_until
from support.broker import find_free_port
from support.programs import run_vishwatch
from support.rtp import build_packets, encode_frames, send_streams
from support.speech import HUMAN, SYNTHETIC, save_audio
from vishwatch.cli import main

SCAM, TALK = encode_frames(SYNTHETIC), encode_frames(HUMAN)


@pytest.fixture
def port():
    return find_free_port(socket.SOCK_DGRAM)


def start_listening(start, url, *arguments):
    daemon = start("run", "--json", "--input", url, *arguments)
    daemon.messages.wait_for("state", microphone="ok", active_calls=0)
    return daemon


def stop_and_list_calls(daemon):
    daemon.process.terminate()
    assert daemon.wait_for_exit() == 0
    return [call for call in daemon.messages.get_payloads("call") if call["event"] == "ended"]


def test_of_32_calls_at_once_exactly_the_synthetic_ones_alert(port, start):
    daemon = start_listening(start, f"rtp://127.0.0.1:{port}")
    # The human calls are the shorter, which identifies them.
    streams = [build_packets(TALK[:450] if ssrc % 2 else SCAM, ssrc, 65_000 - 2_000 * ssrc) for ssrc in range(32)]
    send_streams(port, streams)
    wait_until(lambda: sum(verdict["offset_s"] > 12 for verdict in daemon.messages.get_payloads("verdict")) >= 16)
    calls = stop_and_list_calls(daemon)
    alerted_ids = sorted(alert["call_id"] for alert in daemon.messages.get_payloads("alert"))
    assert len(calls) == 32
    assert alerted_ids == sorted(call["call_id"] for call in calls if call["duration_s"] > 11)
    assert len(alerted_ids) == 16


def test_opus_from_ffmpeg_alerts_with_its_sdp_and_is_not_judged_without(port, start, tmp_path):
    recording = save_audio(tmp_path / "scam.wav", SYNTHETIC)
    (tmp_path / "call.sdp").write_text("v=0\r\nm=audio 5004 RTP/AVP 97\r\na=rtpmap:97 opus/48000/2\r\n")
    for query, kind, fields in (
        (f"?sdp={tmp_path / 'call.sdp'}", "alert", {"caller": None}),
        ("", "state", {"microphone": "silent"}),
    ):
        daemon = start_listening(start, f"rtp://127.0.0.1:{port}{query}")
        command = ["ffmpeg", "-v", "error", "-readrate", "5", "-i", recording, "-c:a", "libopus", "-f", "rtp"]
        subprocess.run([*command, f"rtp://127.0.0.1:{port}?rtcpport={port}"], check=True, capture_output=True)
        daemon.messages.wait_for(kind, **fields)
        (call,) = stop_and_list_calls(daemon)
    assert call["warning"] == "not judged: its codec (payload type 97) is not supported"


def test_a_sender_that_is_not_allowed_is_refused_and_named(port, start):
    daemon = start_listening(start, url := f"rtp://127.0.0.1:{port}", "--allowed-senders", "192.0.2.0/24")
    send_streams(port, [build_packets(SCAM)], speed=20)
    daemon.messages.wait_for("state", inputs={url: "overloaded"})
    assert stop_and_list_calls(daemon) == []
    assert daemon.messages.get_payloads("stats")[-1]["refusals"] > 0
    assert sum("RTP from 127.0.0.1 was refused" in line for line in daemon.log) == 1


def test_a_port_in_use_is_named_by_doctor_and_waited_for_by_run(port, start):
    with socket.socket(type=socket.SOCK_DGRAM) as other_program:
        other_program.bind(("127.0.0.1", port))
        daemon = start("run", "--json", "--input", url := f"rtp://127.0.0.1:{port}")
        daemon.messages.wait_for("state", microphone="missing")
        assert f"FAIL  input       {url}: Address already in use" in run_vishwatch("doctor", "--input", url).stdout
    daemon.messages.wait_for("state", microphone="ok")


@pytest.mark.skipif(os.geteuid() != 0, reason="capturing needs root")
def test_an_interface_that_does_not_exist_is_named():
    assert "there is no interface absent0" in run_vishwatch("doctor", "--input", "capture://absent0").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("rtp://127.0.0.1", "rtp://HOST:PORT"),
        ("rtp://127.0.0.1:5004?spd=a", "unknown option `spd`"),
        ("rtp://127.0.0.1:5004?sdp=absent.sdp", "absent.sdp cannot be read"),
        ("rtp://127.0.0.1:5004 --allowed-senders pbx", "IP addresses or networks"),
        ("capture://", "capture://INTERFACE"),
        ("rtsp://127.0.0.1/door", "pipe it through ffmpeg"),
    ],
)
def test_an_invalid_input_gets_one_line_and_status_2(arguments, cause, capsys):
    assert main(["run", "--input", *arguments.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line

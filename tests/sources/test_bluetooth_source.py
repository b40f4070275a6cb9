"""bluetooth:// on a real tap, and the call state that the carrier publishes there."""

import contextlib
import socket
import threading

import pytest
import soxr
from hypothesis import given
from hypothesis import strategies as st

from support import wait_until
from support.service import start_service
from support.speech import HUMAN, RATE_HZ, SYNTHETIC, encode_pcm
from vishwatch.bluetooth.call_state import CallState
from vishwatch.bluetooth.tap import MAX_MESSAGE_BYTES, MAX_PCM_BYTES, TapMessage, TapServer
from vishwatch.errors import UsageError
from vishwatch.health import InputHealth
from vishwatch.settings import Settings
from vishwatch.sources import bluetooth, line
from vishwatch.sources.base import CallEnded
from vishwatch.sources.registry import create_source

IDLE = TapMessage("connected to Pixel", is_ready=True)
HANDSHAKE = ('+CIND: ("service",(0-1)),("call",(0,1)),("callsetup",(0-3))', "OK", "+CIND: 1,0,0", "OK")
RING = ("+CIEV: 3,1", "RING", '+CLIP: "+15550100",145')
ANSWER = ("+CIEV: 2,1", "+CIEV: 3,0")


@pytest.fixture
def tap_path(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(bluetooth, "DEFAULT_TAP_PATH", path := tmp_path_factory.mktemp("bt") / "tap")
    monkeypatch.setattr(line, "_RETRY_INTERVAL_S", 0.01)
    return path


@pytest.fixture
def tap(tap_path):
    with contextlib.closing(TapServer(tap_path)) as server:
        yield server


@pytest.fixture
def source(tap_path):
    with contextlib.closing(create_source("bluetooth://", Settings())) as instance:
        yield instance


def send_until_health(tap, source, message, expected):
    wait_until(lambda: tap.send_message(message) or source.check_health() is expected)


def create_call_state(*result_codes):
    state = CallState()
    for code in result_codes:
        state.handle_result_code(f"\r\n{code}\r\n")
    return state


def test_only_the_synthetic_caller_alerts(tap, source, cnn):
    with start_service([source], cnn) as messages:
        send_until_health(tap, source, IDLE, InputHealth.OK)
        for index, (voice, caller) in enumerate(((HUMAN, "+15550100"), (SYNTHETIC, "+15550101"))):
            pcm = encode_pcm(soxr.resample(voice, RATE_HZ, 8_000))
            for offset in range(0, len(pcm), 16_000):
                tap.send_message(TapMessage(*IDLE[:2], index, caller, 8_000, offset / 16_000, pcm[offset:][:16_000]))
            messages.wait_for("call", event="started", caller=caller)
            wait_until(lambda: tap.send_message(IDLE) or messages.get_payloads("call")[-1]["event"] == "ended")
        source.close()
    human, synthetic = messages.get_payloads("call")[1::2]
    assert (human["verdict"], synthetic["verdict"]) == ("human", "synthetic")
    assert human["call_id"] != synthetic["call_id"]
    alerts = messages.get_payloads("alert")
    assert [(alert["call_id"], alert["caller"]) for alert in alerts] == [(synthetic["call_id"], "+15550101")]


def test_lost_messages_are_a_gap_and_a_call_without_audio_has_a_warning(tap, source):
    source.start(threading.Event())
    send_until_health(tap, source, IDLE, InputHealth.OK)
    for start_s in (60, 60.5, 63):
        tap.send_message(TapMessage(*IDLE[:2], 1, None, 16_000, start_s, bytes(16_000)))
    tap.send_message(IDLE._replace(call_index=2))
    tap.send_message(IDLE)
    items = [wait_until(source.read_item) for _ in range(7)]
    assert [block.start_s for block in items[1:4]] == [0, 0.5, 3]
    assert items[4].warning is None
    assert "sent no audio" in items[6].warning


def test_health_follows_the_carrier(tap_path, source):
    source.start(threading.Event())
    wait_until(lambda: source.check_health() is InputHealth.MISSING)
    assert "systemctl status vishwatch-bluetooth" in source.status
    with contextlib.closing(TapServer(tap_path)) as tap:
        send_until_health(tap, source, IDLE, InputHealth.OK)
        send_until_health(tap, source, TapMessage("no phone is paired", is_ready=False), InputHealth.MISSING)
        assert source.status == "no phone is paired"
        send_until_health(tap, source, IDLE._replace(call_index=1), InputHealth.OK)
    wait_until(lambda: isinstance(source.read_item(), CallEnded))
    assert source.check_health() is InputHealth.MISSING


def test_a_hung_carrier_is_missing(tap, source, monkeypatch):
    monkeypatch.setattr(bluetooth, "_TAP_TIMEOUT_S", 0.05)
    source.start(threading.Event())
    assert wait_until(source.check_health) is InputHealth.MISSING


def test_a_reader_that_is_stopped_does_not_block_the_tap(tap, tap_path):
    message = IDLE._replace(pcm=bytes(MAX_PCM_BYTES))
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as reader:
        reader.connect(str(tap_path))
        for _ in range(1_000):
            tap.send_message(message)
        assert TapMessage.decode(reader.recv(MAX_MESSAGE_BYTES)) == message
    tap.send_message(message)
    assert tap_path.stat().st_mode & 0o777 == 0o660


def test_the_url_takes_no_address():
    with pytest.raises(UsageError, match="vishwatch pair"):
        create_source("bluetooth://00:11:22:33:44:55", Settings())


@pytest.mark.parametrize(
    ("result_codes", "expected_caller"),
    [
        ((*RING, *ANSWER), "+15550100"),
        (('+CLIP: "15550100",145,,,"Bank"', *ANSWER), "+15550100"),
        (('+CLIP: "5550100",129', *ANSWER), "5550100"),
        (('+CLIP: "",128', *ANSWER), None),
        ((*RING, "+CIEV: 1,0", *ANSWER), "+15550100"),
        ((*RING, "+CIEV: 3,0", "+CIEV: 3,2", *ANSWER), None),  # A missed call, then an outgoing one.
        ((*RING, *ANSWER, "+CIEV: 3,1", '+CLIP: "+15550199",145'), "+15550100"),  # Call waiting.
        (("+CIND: 1,1,0",), None),  # In progress when the phone connects.
    ],
)
def test_the_caller_is_the_number_that_rang(result_codes, expected_caller):
    message = create_call_state(*HANDSHAKE, *result_codes).pop_message("", True)
    assert message.call_index is not None
    assert message.caller == expected_caller


def test_audio_outside_a_call_is_not_published():
    state = create_call_state(*HANDSHAKE, *RING)
    state.set_audio_rate(8_000)
    state.add_audio(b"ringtone")
    assert state.pop_message("", True).call_index is None
    state.handle_result_code("+CIEV: 2,1")
    for expected_start_s in (0, 0.5):
        state.add_audio(bytes(8_000))
        assert state.pop_message("", True)[-3:] == (8_000, expected_start_s, bytes(8_000))
    state.handle_result_code("+CIEV: 2,0")
    assert state.pop_message("", True).call_index is None


def test_without_indicators_each_audio_link_is_a_call():
    state, indexes = create_call_state("ERROR"), []
    for rate_hz in (8_000, 0, 16_000):
        state.set_audio_rate(rate_hz)
        indexes.append(state.pop_message("", True).call_index)
    assert indexes[1] is None and len(set(indexes)) == 3


@given(st.lists(st.tuples(st.sampled_from(["+CLIP:", '+CLIP: "', "+CIEV:", "+CIEV: 9", "+CIND:"]), st.text())))
def test_any_result_code_gives_a_valid_message(parts):
    message = create_call_state(*HANDSHAKE, *map("".join, parts), *ANSWER).pop_message("", True)
    assert TapMessage.decode(message.encode()) == message

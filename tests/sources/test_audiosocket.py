import contextlib
import random
import socket
import struct
import uuid

import numpy as np
import pytest

from support import wait_until
from support.broker import find_free_port
from support.running_source import RunningSource
from support.speech import HUMAN, SYNTHETIC, encode_pcm
from vishwatch.health import InputHealth
from vishwatch.sources import audiosocket
from vishwatch.sources.base import AudioBlock, CallEnded, CallStarted
from vishwatch.voip.audiosocket import AudioSocketParser, ProtocolError

CALL_ID = uuid.UUID("40325ec2-5efd-4bd3-805f-53576e581d13")
RATES_HZ = (8_000, 12_000, 16_000, 24_000, 32_000, 44_100, 48_000, 96_000, 192_000)


def build_message(message_type, payload=b""):
    return struct.pack("!BH", message_type, len(payload)) + payload


GREETING = build_message(0x01, CALL_ID.bytes)
FRAME = build_message(0x10, b"\x00\x20" * 160)


def parse_pieces(pieces):
    parser = AudioSocketParser()
    return [*(item for piece in pieces for item in parser.parse_bytes(piece)), *parser.flush_audio()]


@pytest.fixture
def port():
    return find_free_port()


@pytest.fixture
def start_source(port):
    with contextlib.ExitStack() as stack:

        def start_audiosocket(**settings):
            running = RunningSource(f"audiosocket://127.0.0.1:{port}", **settings)
            stack.callback(running.source.close)
            return running

        yield start_audiosocket


@pytest.fixture
def connect(port):
    with contextlib.ExitStack() as stack:

        def open_connection(data=b""):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", port), timeout=20))
            connection.sendall(data)
            return connection

        yield open_connection


def is_closed_by_peer(connection):
    try:
        return connection.recv(1) == b""
    except ConnectionResetError:
        return True


@pytest.mark.parametrize(("message_type", "rate_hz"), [*enumerate(RATES_HZ, start=0x10)])
def test_each_rate_gives_chunks_of_a_tenth_of_a_second(message_type, rate_hz):
    frame = build_message(message_type, b"\x00\xc0" * (rate_hz // 50))
    call_id, *chunks = parse_pieces([GREETING + frame * 11])
    assert (call_id, [chunk.duration_s for chunk in chunks]) == (CALL_ID, [0.1, 0.1, 0.02])
    assert {(chunk.rate_hz, *set(chunk.samples.flat)) for chunk in chunks} == {(rate_hz, -0.5)}


def test_other_messages_and_tcp_segmentation_do_not_change_the_audio():
    skipped = build_message(0x03, b"5") + build_message(0x42, b"future") + GREETING
    data = GREETING + FRAME + skipped + FRAME + build_message(0x12, bytes(640)) + build_message(0x00) + FRAME
    _, *chunks = parse_pieces(bytes([value]) for value in data)
    assert [(chunk.rate_hz, chunk.duration_s) for chunk in chunks] == [(8_000, 0.04), (16_000, 0.02)]


def test_fuzzed_input_gives_valid_items_or_a_protocol_error():
    generator, outcomes = random.Random(24), set()
    for _ in range(2_000):
        types = generator.choices([0x00, 0x01, 0x03, 0xFF, *range(0x10, 0x1A)], k=generator.randrange(8))
        data = bytearray(GREETING)
        for message_type in types:
            data += build_message(message_type, generator.randbytes(generator.choice([0, 1, 16, 321, 4_000])))
        for _ in range(generator.randrange(3)):
            data[generator.randrange(min(len(data), 64))] = generator.randrange(256)
        split = generator.randrange(len(data))
        try:
            call_id, *chunks = parse_pieces([data[:split], data[split:]])
        except ProtocolError:
            outcomes.add("refused")
            continue
        outcomes.add("audio" if chunks else "empty")
        assert isinstance(call_id, uuid.UUID)
        assert all(chunk.rate_hz in RATES_HZ and np.abs(chunk.samples).max() <= 1 for chunk in chunks)
        assert sum(chunk.samples.nbytes for chunk in chunks) <= 2 * len(data)
    assert outcomes == {"refused", "audio", "empty"}


def test_of_32_calls_exactly_the_synthetic_half_alerts(start, port, connect):
    daemon = start("run", "--json", "--input", f"audiosocket://127.0.0.1:{port}")
    wait_until(lambda: "listening" in "".join(daemon.log), 60)
    call_ids = [uuid.UUID(int=CALL_ID.int + index) for index in range(32)]
    for call_id, pcm in zip(call_ids, [encode_pcm(SYNTHETIC), encode_pcm(HUMAN)] * 16, strict=True):
        frames = [build_message(0x12, pcm[offset : offset + 640]) for offset in range(0, len(pcm), 640)]
        connect(b"".join([build_message(0x01, call_id.bytes), *frames, build_message(0x00)]))
    wait_until(lambda: len(daemon.messages.get_payloads("call")) == 2 * len(call_ids), 60)
    alerts = daemon.messages.get_payloads("alert")
    assert {(alert["call_id"], alert["caller"]) for alert in alerts} == {(str(item), None) for item in call_ids[::2]}


@pytest.mark.parametrize(("ending", "has_warning"), [(b"", False), (FRAME[:9], False), (b"\xff\x00\x01\x02", True)])
def test_a_call_keeps_its_last_audio_however_it_ends(ending, has_warning, start_source, connect):
    running = start_source()
    connect(GREETING + FRAME * 6 + ending).close()
    assert bool(running.wait_for_items(CallEnded)[0].warning) is has_warning
    assert running.get_items(CallStarted) == [CallStarted(1, str(CALL_ID))]
    assert [block.duration_s for block in running.get_items(AudioBlock)] == [0.1, 0.02]


def test_refusals_are_counted_and_the_call_in_progress_continues(start_source, connect, monkeypatch):
    monkeypatch.setattr(audiosocket, "MAX_PENDING_CONNECTIONS", 2)
    running = start_source(max_calls=1)
    call = connect(GREETING)
    running.wait_for_items(CallStarted)
    for data in (GREETING, FRAME, b"GET / HTTP/1.1\r\n"):
        assert is_closed_by_peer(connect(data))
    assert is_closed_by_peer([connect() for _ in range(3)][-1])
    assert (running.source.refusal_count, running.source.check_health()) == (4, InputHealth.OVERLOADED)
    call.sendall(FRAME * 5)
    assert running.wait_for_items(AudioBlock)[0].stream_id == 1
    assert not running.get_items(CallEnded)


def test_a_sender_that_is_not_allowed_is_refused(start_source, connect):
    running = start_source(allowed_senders=("127.0.0.2",))
    assert is_closed_by_peer(connect())
    assert (running.source.refusal_count, running.get_items(CallStarted)) == (1, [])


@pytest.mark.parametrize(("timeout_name", "data"), [("UUID_TIMEOUT_S", GREETING[:5]), ("IDLE_TIMEOUT_S", GREETING)])
def test_an_idle_connection_is_closed(timeout_name, data, start_source, connect, monkeypatch):
    monkeypatch.setattr(audiosocket, timeout_name, 0.1)
    running = start_source()
    assert is_closed_by_peer(connect(data))
    assert running.source.refusal_count == 1
    assert ["no audio" in item.warning for item in running.get_items(CallEnded)] == [True] * (data == GREETING)


def test_closing_the_source_closes_its_connections(start_source, connect):
    running = start_source()
    connection = connect(GREETING)
    running.wait_for_items(CallStarted)
    running.source.close()
    assert is_closed_by_peer(connection)

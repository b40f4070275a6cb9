import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.capture import build_sdp
from vishwatch.voip.codecs import Codec
from vishwatch.voip.sdp import parse_sdp
from vishwatch.voip.sip import MessageTooLongError, SipStream, parse_sip


def build_invite(headers="From: <sip:100@x>;tag=a", body=""):
    head = f"INVITE sip:2@x SIP/2.0\r\ni: id\r\nCSeq: 1 INVITE\r\n{headers}\r\nContent-Length: {len(body)}"
    return f"{head}\r\n\r\n{body}".encode()


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ("From: sip:100@x;tag=a", "100"),
        ("f:\r\n <sips:%2B15550100;npdi@x>\r\n\t;tag=a", "+15550100"),
        ('FROM: "\\"<sip:911@x>;tag=b" <sip:100@x;tag=c>;tag=a', "100"),
        ("From: sip:911 <sip:100@x>;tag=a", "100"),
        ("From: <sip:anonymous@x>;tag=a\r\nP-Asserted-Identity: <tel:+15550100>", "+15550100"),
        ("From: <urn:unknown>;tag=a", None),
    ],
)
def test_the_caller_is_the_user_part_of_the_asserted_identity_or_of_from(headers, expected):
    message = parse_sip(build_invite(headers))
    assert (message.from_user, message.from_tag, message.call_id) == (expected, "a", "id")


def test_the_first_enabled_audio_stream_is_described():
    sdp = "--part\nv=0\nc=IN IP4 10.0.0.1\nm=video 9 RTP/AVP 96\nc=IN IP4 10.0.0.2\na=inactive\nm=audio 0 RTP/AVP 0\n"
    description = parse_sdp(sdp + "m=audio 4000 RTP/SAVP 111\na=rtpmap:111 OPUS/48000/2\n--part--")
    assert description == (bytes([10, 0, 0, 1]), 4_000, {111: Codec("opus", 48_000)}, True, False)
    assert parse_sdp(build_sdp("0.0.0.0", 2)).is_on_hold


@given(st.lists(st.integers(30, 500), max_size=10), st.randoms(use_true_random=False))
def test_tcp_messages_survive_any_segmentation_reordering_and_retransmission(cuts, rng):
    messages = [build_invite(body="x" * size) for size in (0, 200, 7)]
    data, stream = b"\r\n\r\n".join(messages), SipStream()
    starts = sorted({0, *cuts})
    first, *others = [(start - 50, data[start:end]) for start, end in zip(starts, [*starts[1:], None], strict=True)]
    segments = [first, *rng.sample(others, len(others)), first, *others]
    received = [item for start, part in segments for item in stream.add_segment(start % 2**32, part)]
    assert sorted(received) == sorted(messages)


def test_a_tcp_stream_resumes_after_a_lost_segment_or_an_oversized_message():
    stream, message = SipStream(), build_invite()
    assert stream.add_segment(0, message[:50]) == []
    assert stream.add_segment(1_000, message) == [message]
    with pytest.raises(MessageTooLongError):
        stream.add_segment(2_000, build_invite("l: 70000"))
    assert stream.add_segment(3_000, message) == [message]


def test_fuzzed_messages_raise_nothing():
    rng, parsed_count = random.Random(0), 0
    original = build_invite(body=build_sdp("::1", 4_000, attributes="a=rtpmap:96 opus/48000\r\n"))
    for _ in range(5_000):
        data = bytearray(original)
        for _ in range(rng.randrange(1, 5)):
            start, filler = rng.randrange(len(data)), rng.choice([b"", b"\n", b'"', b"9", b" ", b";", rng.randbytes(1)])
            data[start : start + rng.randrange(4)] = filler * rng.choice([1, 1, 300])
        if message := parse_sip(bytes(data)):
            parsed_count += parse_sdp(message.body) is not None
    assert 500 < parsed_count < 5_000

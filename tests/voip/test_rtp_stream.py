import itertools
import math

import av
import numpy as np
import pytest
import soxr
from hypothesis import given
from hypothesis import strategies as st

from support.rtp import build_packet, build_packets, encode_frames
from support.speech import RATE_HZ, SYNTHETIC
from vishwatch.voip.codecs import Codec
from vishwatch.voip.rtp import parse_rtp
from vishwatch.voip.rtp_stream import RtpStream

SPEECH = SYNTHETIC[RATE_HZ : 3 * RATE_HZ]
FRAMES = encode_frames(SPEECH)


def decode_packets(packets, arrival_times_s=None, codecs=None):
    """Return the stream and its chunks."""
    chunks = []
    stream = RtpStream(chunks.append, codecs or {}, 0.0)
    for packet, time_s in zip(packets, arrival_times_s or itertools.count(0, 0.02), strict=False):
        stream.add_packet(parse_rtp(packet), time_s)
    stream.release_audio(math.inf)
    return stream, chunks


def join_samples(chunks):
    return np.concatenate([chunk.samples[:, 0] for chunk in chunks])


def list_gaps_s(chunks):
    return [round(chunk.gap_s, 2) for chunk in chunks if chunk.gap_s]


def correlate_with_speech(chunks):
    decoded = soxr.resample(join_samples(chunks), chunks[0].rate_hz, RATE_HZ)
    expected = soxr.resample(soxr.resample(SPEECH, RATE_HZ, chunks[0].rate_hz), chunks[0].rate_hz, RATE_HZ)
    return max(np.corrcoef(decoded[lag:][:20_000], expected[:20_000])[0, 1] for lag in range(150))


@pytest.mark.parametrize(("codec", "rate_hz"), [("pcmu", 8_000), ("pcma", 8_000), ("g722", 16_000), ("gsm", 8_000)])
def test_static_payload_types_are_decoded(codec, rate_hz):
    _, chunks = decode_packets(build_packets(encode_frames(SPEECH, codec)))
    assert (chunks[0].rate_hz, len(join_samples(chunks)), list_gaps_s(chunks)) == (rate_hz, 2 * rate_hz, [])
    assert correlate_with_speech(chunks) > 0.9


def test_opus_is_decoded_with_its_dynamic_payload_type():
    encoder = av.CodecContext.create("libopus", "w")
    encoder.layout, encoder.sample_rate, encoder.format = "mono", RATE_HZ, "flt"
    frame = av.AudioFrame.from_ndarray(SPEECH[None], "flt", "mono")
    frame.rate = RATE_HZ
    packets = [build_packet(111, bytes(item), index, 960 * index) for index, item in enumerate(encoder.encode(frame))]
    stream, chunks = decode_packets(packets, codecs={111: Codec("opus", 48_000)})
    assert (stream.problem, list_gaps_s(chunks)) == (None, [])
    assert correlate_with_speech(chunks) > 0.8
    assert decode_packets(packets)[0].problem == "its codec (payload type 111) is not supported"


def test_g729_frames_are_decoded_and_its_comfort_noise_is_ignored():
    payloads = [np.random.default_rng(index).bytes(20) for index in range(50)] + [bytes(22), bytes(2)]
    stream, chunks = decode_packets(build_packets([(18, payload) for payload in payloads]))
    assert (stream.problem, len(join_samples(chunks))) == (None, 51 * 160)


@given(st.integers(0, 2**16), st.integers(2**32 - 20_000, 2**32), st.randoms(use_true_random=False))
def test_reordering_duplicates_and_wrap_around_change_nothing(first_sequence, first_timestamp, rng):
    first, *others = build_packets(FRAMES, 1, first_sequence - 50, first_timestamp)
    delayed = [(0.02 * index + rng.uniform(0, 0.1), packet) for index, packet in enumerate(others) for _ in range(2)]
    times_s, packets = zip((0, first), *sorted(delayed), strict=True)
    _, chunks = decode_packets(packets, times_s)
    assert list_gaps_s(chunks) == []
    np.testing.assert_array_equal(join_samples(chunks), join_samples(decode_packets(build_packets(FRAMES))[1]))


def test_a_short_loss_is_concealed_in_phase_and_a_long_one_is_a_gap():
    tone = 0.3 * np.sin(2 * np.pi * 125 * np.arange(2 * RATE_HZ) / RATE_HZ)
    packets = build_packets(encode_frames(tone))
    _, chunks = decode_packets(packets[:20] + packets[22:60] + packets[80:])
    assert list_gaps_s(chunks) == [0.4]
    np.testing.assert_allclose(join_samples(chunks)[100:9_600], tone[::2][100:9_600], atol=0.02)


@pytest.mark.parametrize("filler", [[], [(13, b"\x40")], [(101, bytes(4))] * 30], ids=["silence", "noise", "dtmf"])
def test_a_pause_in_the_audio_is_a_gap_of_its_duration(filler):
    before, after = build_packets(FRAMES[:50] + filler), build_packets(FRAMES[50:], 1, 50 + len(filler), 32_000)
    stream, chunks = decode_packets(before + after)
    assert (stream.problem, list_gaps_s(chunks), len(join_samples(chunks))) == (None, [3], 16_000)


@pytest.mark.parametrize(
    "later",
    [
        build_packets(FRAMES, 1, 40_000, 2**31),
        build_packets(FRAMES, 2),
        build_packets(encode_frames(SPEECH, "g722"), 1, 100, 16_000),
    ],
)
def test_a_restart_a_new_ssrc_or_a_new_codec_is_a_gap_and_loses_nothing(later):
    times_s = [0.02 * index + 0.5 * (index >= 100) for index in range(200)]
    _, chunks = decode_packets(build_packets(FRAMES) + later, times_s)
    assert list_gaps_s(chunks) == [pytest.approx(0.5, abs=0.03)]
    assert sum(chunk.duration_s for chunk in chunks) == pytest.approx(4)


@pytest.mark.parametrize("packet_samples", [160, 240])
def test_the_packet_that_completes_each_half_second_after_a_gap_ends_a_chunk(packet_samples):
    starts = [index * packet_samples + 8_000 * (index >= 7) for index in range(7 + 16_000 // packet_samples)]
    packets = [build_packet(0, bytes(packet_samples), index, start) for index, start in enumerate(starts)]
    _, (_, *chunks) = decode_packets(packets)
    ends = np.cumsum([len(chunk.samples) for chunk in chunks[:3]]).tolist()
    assert ends == [math.ceil(end / packet_samples) * packet_samples for end in (4_000, 8_000, 12_000)]


@pytest.mark.parametrize("seed", range(5))
def test_decoding_g711_in_groups_changes_no_chunk(seed, monkeypatch):
    rng, packets, timestamp = np.random.default_rng(seed), [], 2**32 - 50_000
    for sequence in range(65_000, 67_000):
        is_irregular = rng.random(4) < 0.02
        payload_type = int(rng.choice([8, 9, 13, 101])) if is_irregular[0] else 0
        timestamp += int(rng.choice([-800, 80, 640, 8_000])) if is_irregular[1] else 160
        payload = rng.bytes(int(rng.choice([0, 4, 240])) if is_irregular[2] else 160)
        packets += [] if is_irregular[3] else [build_packet(payload_type, payload, sequence, timestamp)]

    def list_chunks():
        return [(chunk.samples.tobytes(), chunk.rate_hz, chunk.gap_s) for chunk in decode_packets(packets)[1]]

    grouped = list_chunks()
    monkeypatch.setattr(RtpStream, "_process_packet", RtpStream._decode_packet)
    assert grouped == list_chunks()


def test_srtp_is_recognized_by_its_authentication_tag():
    rng = np.random.default_rng(0)
    stream, _ = decode_packets(build_packets([(0, rng.bytes(170)) for _ in range(100)]))
    assert stream.problem == "its audio is encrypted"


def test_csrcs_an_extension_and_padding_are_stripped_and_rtcp_is_ignored():
    header = b"\xb1" + build_packet(0, b"", 1, 2)[1:] + bytes(4) + b"\xbe\xde\0\x01" + bytes(4)
    assert parse_rtp(header + b"audio\0\0\x03").payload == b"audio"
    assert parse_rtp(b"\x80\xc8" + bytes(26)) is None


def test_fuzzed_packets_raise_nothing_and_yield_finite_audio():
    rng, chunks = np.random.default_rng(0), []
    codecs = {96: Codec("opus", 48_000), 97: Codec("l16", 16_000), 98: Codec("pcmu", 0), 99: Codec("g722", 700_000)}
    stream = RtpStream(chunks.append, codecs, 0.0)
    for index in range(5_000):
        payload_type = [0, 3, 9, 13, 18, 96, 97, 98, 99, 100][index // 25 % 10]
        data = bytearray(build_packet(payload_type, rng.bytes(rng.integers(200)), index, 320 * index))
        data[rng.integers(12)] ^= rng.integers(256) if rng.random() < 0.3 else 0
        if packet := parse_rtp(bytes(data[: rng.integers(1_000)])):
            stream.add_packet(packet, 0.02 * index)
    assert len(chunks) > 100
    assert np.isfinite(join_samples(chunks)).all()
    assert all(0 <= chunk.gap_s < 200 for chunk in chunks)

import io
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile

from support.speech import HUMAN, RATE_HZ, SYNTHETIC, encode_pcm, run_ffmpeg, save_audio
from vishwatch import scan_samples
from vishwatch.audio.byte_reader import ByteReader
from vishwatch.audio.stream import read_stream
from vishwatch.errors import AudioError


def encode_audio(audio, subtype="PCM_16", container="WAV"):
    soundfile.write(buffer := io.BytesIO(), audio, RATE_HZ, subtype, format=container)
    return buffer.getvalue()


def join_chunks(chunks):
    return np.concatenate([chunk.samples for chunk in chunks])


@pytest.fixture
def read_pipe(tmp_path):
    def read(data, pcm_format="s16le", channel_count=1):
        (tmp_path / "data").write_bytes(data)
        with subprocess.Popen(["cat", tmp_path / "data"], stdout=subprocess.PIPE) as process:
            return list(
                read_stream(ByteReader.from_descriptor(process.stdout.fileno()), pcm_format, RATE_HZ, channel_count)
            )

    return read


@pytest.mark.parametrize(
    ("pcm_format", "subtype"),
    [("s16le", "PCM_16"), ("s32le", "PCM_32"), ("f32le", "FLOAT"), ("mulaw", "ULAW"), ("alaw", "ALAW")],
)
def test_raw_pcm_matches_libsndfile(pcm_format, subtype, read_pipe):
    data = encode_audio(np.linspace(-1, 1, 100_000).reshape(-1, 2), subtype, "RAW")
    expected, _ = soundfile.read(io.BytesIO(data), samplerate=RATE_HZ, channels=2, subtype=subtype, format="RAW")
    np.testing.assert_allclose(join_chunks(read_pipe(data + b"\0", pcm_format, 2)), expected, atol=1e-7)


def test_nan_passes_through(read_pipe):
    assert np.isnan(join_chunks(read_pipe(np.float32([0, np.nan]).tobytes(), "f32le"))).tolist() == [[False], [True]]


def test_an_empty_stream_has_no_chunks(read_pipe):
    assert read_pipe(b"") == []


@pytest.mark.parametrize("container", ["WAV", "WAVEX", "RF64"])
@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW"])
def test_a_wav_matches_libsndfile(subtype, container, read_pipe):
    data = encode_audio(np.linspace(-1, 1, 9999).reshape(-1, 3), subtype, container)
    np.testing.assert_allclose(join_chunks(read_pipe(data)), soundfile.read(io.BytesIO(data))[0], atol=1e-7)


def test_a_redirected_wav_raises_an_alert(tmp_path):
    path = run_ffmpeg("-i", save_audio(tmp_path / "a.wav", SYNTHETIC), "-ar", 44_100, "-ac", 2, tmp_path / "b.wav")
    with path.open("rb") as file:
        chunks = list(read_stream(ByteReader.from_descriptor(file.fileno()), "s16le", RATE_HZ, 1))
    assert scan_samples(join_chunks(chunks), chunks[0].rate_hz).alerts


@pytest.mark.parametrize("suffix", ["flac", "ogg", "opus", "mp3", "webm", "aiff", "au", "caf", "w64"])
def test_a_container_is_read_by_its_header(suffix, read_pipe, tmp_path):
    path = run_ffmpeg("-i", save_audio(tmp_path / "a.wav", HUMAN), "-ar", 48_000, tmp_path / f"a.{suffix}")
    chunks = read_pipe(path.read_bytes())
    assert {(chunk.rate_hz, chunk.gap_s) for chunk in chunks} == {(48_000, 0)}
    assert sum(chunk.duration_s for chunk in chunks) == pytest.approx(12.7, abs=0.1)


def test_a_redirected_m4a_may_have_its_index_at_the_end(tmp_path):
    with run_ffmpeg("-i", save_audio(tmp_path / "a.wav", HUMAN), tmp_path / "a.m4a").open("rb") as file:
        chunks = read_stream(ByteReader.from_descriptor(file.fileno()), "s16le", RATE_HZ, 1)
        assert sum(chunk.duration_s for chunk in chunks) == pytest.approx(12.7, abs=0.1)


@pytest.mark.parametrize("stated_size", [0, 2, 3200, 0x7FFF_F000, 0x8000_0000, 0xFFFF_FFFF])
def test_a_wav_does_not_end_at_its_stated_size(stated_size, read_pipe):
    data = encode_audio(HUMAN)[:40] + stated_size.to_bytes(4, "little") + encode_pcm(HUMAN)
    assert encode_pcm(HUMAN) == (join_chunks(read_pipe(data)) * 2**15).astype("<i2").tobytes()


@pytest.mark.parametrize("metadata", [b"LIST\4\0\0\0INFO", b"ID3\3\0" + bytes(500), b"TAG" + b"x" * 125])
@pytest.mark.parametrize("padding", [b"", b"\0"])
def test_metadata_after_a_wav_is_not_audio(metadata, padding, read_pipe):
    data = encode_audio(HUMAN[:1001], "PCM_U8")[:40] + (1001).to_bytes(4, "little") + b"\x80" * 1001
    assert len(join_chunks(read_pipe(data + padding + metadata))) == 1001


@pytest.mark.parametrize(
    ("container", "subtype", "written_s"),
    [("RAW", "PCM_16", 0.1), ("WAV", "PCM_16", 0.1), ("WAV", "PCM_U8", 0.1), ("WAV", "IMA_ADPCM", 1)],
)
def test_a_live_stream_yields_before_eof(container, subtype, written_s):
    data = encode_audio(HUMAN[: 10 * RATE_HZ], subtype, container)
    read_descriptor, write_descriptor = os.pipe()
    chunks = read_stream(ByteReader.from_descriptor(read_descriptor), "s16le", RATE_HZ, 1)
    with ThreadPoolExecutor() as executor, os.fdopen(write_descriptor, "wb", buffering=0) as writer:
        writer.write(data[: int(len(data) * written_s / 10)])
        assert executor.submit(next, chunks).result(timeout=30).duration_s == pytest.approx(0.1, abs=0.01)
    chunks.close()
    os.close(read_descriptor)


@pytest.mark.parametrize("container", ["RAW", "WAV"])
def test_pcm_does_not_import_pyav(container):
    script = """
import sys
from vishwatch.audio.byte_reader import ByteReader
from vishwatch.audio.stream import read_stream
chunks = read_stream(ByteReader.from_descriptor(0), "s16le", 16000, 1)
print(sum(len(chunk.samples) for chunk in chunks), "av" in sys.modules)
"""
    data = encode_audio(HUMAN[:1000], container=container)
    assert subprocess.check_output([sys.executable, "-c", script], input=data) == b"1000 False\n"


def test_a_read_error_is_an_audio_error():
    with pytest.raises(AudioError, match="Bad file descriptor"):
        list(read_stream(ByteReader.from_descriptor(-1), "s16le", RATE_HZ, 1))


@pytest.mark.parametrize("container", ["WAV", "WAVEX", "RF64"])
def test_fuzzed_wav_headers_yield_chunks_or_raise_audio_error(container, tmp_path):
    intact, generator, decoded_count = encode_audio(HUMAN[:500], container=container), np.random.default_rng(0), 0
    for iteration in range(300):
        data = np.frombuffer(intact, np.uint8).copy()
        data[generator.integers(4, 110, 2)] = generator.choice([0, 1, 3, 127, 255], 2)
        (tmp_path / "data").write_bytes(data[: None if iteration % 4 else generator.integers(120)].tobytes())
        with (tmp_path / "data").open("rb") as file:
            try:
                chunks = list(read_stream(ByteReader.from_descriptor(file.fileno()), "s16le", RATE_HZ, 1))
            except AudioError:
                continue
        decoded_count += 1
        assert all(chunk.samples.dtype == np.float32 and chunk.samples.ndim == 2 for chunk in chunks)
        assert all(chunk.duration_s > 0 for chunk in chunks)
    assert decoded_count > 100

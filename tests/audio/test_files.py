import os
import socket
import subprocess
import threading

import av
import numpy as np
import pytest
import soundfile

from support.speech import HUMAN, RATE_HZ, SYNTHETIC, encode_pcm, run_ffmpeg, save_audio
from vishwatch import VishwatchError, scan_file
from vishwatch.audio.files import Recording, read_mono
from vishwatch.errors import AudioError

LOSSLESS_FORMATS = [
    "a.wav -ar 22050",
    "a.wav -ar 44100 -ac 2",
    "a.wav -ar 48000 -c:a pcm_s24le -ac 6",
    "a.wav -ar 96000 -c:a pcm_s32le",
    "a.wav -ar 32000 -c:a pcm_f32le",
    "a.wav -rf64 always",
    "a.wav -write_peak on",
    "a.w64",
    "a.FLAC -ar 48000",
    "a.aiff",
    "a.m4a -c:a alac",
]
LOSSY_FORMATS = [
    "a.wav -ar 8000",
    "a.wav -c:a pcm_u8",
    "a.wav -ar 8000 -c:a pcm_mulaw",
    "a.wav -ar 8000 -c:a pcm_alaw",
    "a.wav -ar 8000 -c:a libgsm_ms",
    "a.wav -c:a adpcm_ima_wav",
    "a.mp3 -ar 44100",
    "mp3.wav -f mp3",
    "a.ogg",
    "a.opus -b:a 16k",
    "a.m4a -ar 44100",
    "a.aac",
    "a.webm",
    "video.mp4 -f lavfi -i color=s=16x16:r=1 -shortest",
]


@pytest.fixture(scope="module", params=["human", "synthetic"])
def original(request, tmp_path_factory):
    path = save_audio(
        tmp_path_factory.mktemp("voice") / "original.wav", HUMAN if request.param == "human" else SYNTHETIC
    )
    return path, scan_file(path)


def convert_file(source, conversion, output_directory):
    name, *flags = conversion.split()
    return run_ffmpeg("-i", source, *flags, output_directory / f"Grüße von Zoé: {name}")


@pytest.mark.parametrize("conversion", LOSSLESS_FORMATS)
def test_lossless_formats_have_the_same_score(original, conversion, tmp_path):
    report = scan_file(convert_file(original[0], conversion, tmp_path))
    assert report.p_synthetic == pytest.approx(original[1].p_synthetic, abs=0.02)
    assert report.warning is None


@pytest.mark.parametrize("conversion", LOSSY_FORMATS)
def test_lossy_formats_keep_their_verdict_or_become_uncertain(original, conversion, tmp_path):
    report = scan_file(convert_file(original[0], conversion, tmp_path))
    assert report.verdict in (original[1].verdict, "uncertain")
    assert report.warning is None


def test_amr_keeps_its_verdict_or_becomes_uncertain(original, tmp_path):
    subprocess.run(["sox", "-V1", original[0], "-r", "8000", "-C", "7", "-t", "amr-nb", tmp_path / "a.amr"], check=True)
    assert scan_file(tmp_path / "a.amr").verdict in (original[1].verdict, "uncertain")


def test_a_second_audio_track_is_judged_too(tmp_path):
    tracks = ["-i", save_audio(tmp_path / "near.wav", HUMAN), "-i", save_audio(tmp_path / "far.wav", SYNTHETIC)]
    report = scan_file(run_ffmpeg(*tracks, "-map", "0", "-map", "1", "-c", "flac", tmp_path / "call.mka"))
    assert (report.verdict, report.worst.channel) == ("synthetic", 1)


def test_concatenated_files_may_change_their_format(tmp_path):
    source = save_audio(tmp_path / "voice.wav", SYNTHETIC)
    parts = [run_ffmpeg("-i", source, "-ar", 22_050 * n, "-ac", n, tmp_path / f"{n}.mp3").read_bytes() for n in (1, 2)]
    (tmp_path / "joined.mp3").write_bytes(b"".join(parts))
    assert scan_file(tmp_path / "joined.mp3").duration_s == pytest.approx(26.4, abs=0.5)


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.mp3"])
def test_a_truncated_file_is_judged_with_a_warning(name, tmp_path):
    path = run_ffmpeg("-i", save_audio(tmp_path / "complete.wav", SYNTHETIC), tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    report = scan_file(path)
    assert report.p_synthetic > 0.5
    assert "truncated" in report.warning


def test_unreadable_files_name_the_cause(tmp_path):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "text.mp3").write_text("Dear Grandma,\n" * 50)
    (tmp_path / "header.wav").write_bytes(save_audio(tmp_path / "complete.wav", HUMAN).read_bytes()[:44])
    save_audio(tmp_path / "nan.wav", np.append(HUMAN, np.float32("nan")), subtype="FLOAT")
    run_ffmpeg("-f", "lavfi", "-i", "color=s=16x16:d=1", tmp_path / "mute.mp4")
    causes = {"empty.wav": "is empty", "text.mp3": "not audio", "header.wav": "truncated", "nan.wav": "NaN"}
    for name, cause in (causes | {"mute.mp4": "no audio track", "absent.wav": "no such file"}).items():
        with pytest.raises(VishwatchError, match=cause):
            scan_file(tmp_path / name)


def test_neither_a_url_nor_a_playlist_opens_a_connection(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/call.ts"
        (tmp_path / "list.m3u8").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\n{url}\n#EXT-X-ENDLIST\n")
        for name in (url, tmp_path / "list.m3u8"):
            with pytest.raises(VishwatchError):
                scan_file(name)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def read_chunks(path):
    with Recording(path) as recording:
        return list(recording.read_chunks()), recording.warning


def corrupt_file(source, path, seed, start, size):
    data = source.read_bytes()
    path.write_bytes(data[:start] + np.random.default_rng(seed).bytes(size) + data[start + size :])
    return path


def test_audio_after_a_stale_wav_size_is_judged(tmp_path):
    path = save_audio(tmp_path / "stale.wav", HUMAN)
    path.write_bytes(path.read_bytes() + encode_pcm(SYNTHETIC))
    report = scan_file(path)
    assert (report.verdict, report.duration_s, report.warning) == ("synthetic", pytest.approx(25.9), None)


@pytest.mark.parametrize(
    "command",
    [
        "ffmpeg -v error -f s16le -ar 16000 -i - -f wav -",
        "ffmpeg -v error -f s16le -ar 16000 -i - -rf64 always -f wav -",
        "ffmpeg -v error -f s16le -ar 16000 -i - -c:a adpcm_ms -f wav -",
        "sox -V0 -t s16 -r 16000 - -t wav -",
        "sox -V0 -t s16 -r 16000 - -b 24 -t wav -",
        "sox -V0 -t s16 -r 16000 - -B -t wav -",
    ],
)
def test_a_wav_written_to_a_pipe_has_no_warning(command, tmp_path):
    process = subprocess.run(command.split(), input=encode_pcm(HUMAN), capture_output=True, check=True)
    (tmp_path / "a.wav").write_bytes(process.stdout)
    report = scan_file(tmp_path / "a.wav")
    assert (report.duration_s, report.warning) == (pytest.approx(12.7, abs=0.15), None)


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.mp3"])
def test_a_fifo_is_read(name, tmp_path):
    data = run_ffmpeg("-i", save_audio(tmp_path / "source.wav", HUMAN), tmp_path / name).read_bytes()
    os.mkfifo(tmp_path / "fifo")
    threading.Thread(target=(tmp_path / "fifo").write_bytes, args=[data], daemon=True).start()
    report = scan_file(tmp_path / "fifo")
    assert (report.duration_s, report.warning) == (pytest.approx(12.7, abs=0.15), None)


def test_damaged_aac_packets_become_gaps(tmp_path):
    source = save_audio(tmp_path / "call.wav", np.concatenate([HUMAN, SYNTHETIC]))
    intact = run_ffmpeg("-i", source, tmp_path / "intact.m4a")
    for seed in range(20):  # With some seeds the decoder raises other errors than InvalidDataError.
        path = corrupt_file(intact, tmp_path / f"{seed}.m4a", seed, 18_000 + 500 * seed, 8000)
        chunks, warning = read_chunks(path)
        assert "damaged" in warning
        assert 0.5 < sum(chunk.gap_s for chunk in chunks) < 1.5
        assert sum(chunk.gap_s + chunk.duration_s for chunk in chunks) == pytest.approx(25.9, abs=0.15)
    report = scan_file(tmp_path / "17.m4a")
    assert report.verdict == "synthetic"
    assert report.alerts == pytest.approx(scan_file(intact).alerts, abs=1)


@pytest.mark.parametrize("name", ["a.m4a", "a.ogg", "a.opus", "a.flac", "a.mp3", "a.aac", "a.webm"])
def test_a_damaged_file_is_not_human(name, tmp_path):
    path = run_ffmpeg("-i", save_audio(tmp_path / "source.wav", HUMAN), tmp_path / name)
    size = path.stat().st_size
    chunks, warning = read_chunks(corrupt_file(path, path, 0, size // 2, size // 8))
    assert "damaged" in warning
    assert any(chunk.gap_s for chunk in chunks)
    assert scan_file(path).verdict == "uncertain"


@pytest.mark.parametrize("name", ["a.wav", "a.m4a", "a.ogg", "a.flac", "a.mp3", "a.aac", "a.webm", "a.aiff"])
def test_fuzzed_files_yield_chunks_or_raise_audio_error(name, tmp_path, capfd):
    intact = run_ffmpeg("-i", save_audio(tmp_path / "source.wav", HUMAN[: 3 * RATE_HZ]), tmp_path / name)
    generator, decoded_count = np.random.default_rng(0), 0
    for seed in range(100):
        start = generator.integers(100 if seed % 2 else intact.stat().st_size)
        path = corrupt_file(intact, tmp_path / f"fuzzed-{name}", seed, start, generator.integers(1, 20))
        try:
            chunks, _ = read_chunks(path)
        except AudioError:
            continue
        decoded_count += 1
        assert len({(chunk.rate_hz, chunk.samples.shape[1]) for chunk in chunks}) == 1
        assert all(chunk.gap_s >= 0 for chunk in chunks)
    assert decoded_count > 10
    assert not capfd.readouterr().err


@pytest.mark.parametrize(("codecs", "track_number"), [(("aac", "alac"), 2), (("alac", "aac"), 1)])
@pytest.mark.parametrize(("audio", "expected"), [(SYNTHETIC, "synthetic"), (HUMAN, "uncertain")], ids=["fake", "real"])
def test_an_unsupported_track_is_named_and_the_other_is_judged(codecs, track_number, audio, expected, tmp_path):
    flags = f"-map 0 -map 0 -c:a:0 {codecs[0]} -c:a:1 {codecs[1]} -f mov".split()
    path = run_ffmpeg("-i", save_audio(tmp_path / "source.wav", audio), *flags, tmp_path / "spatial.qta")
    media, marker, index = path.read_bytes().rpartition(b"moov")
    path.write_bytes(media + marker + index.replace(b"alac", b"apac"))
    report = scan_file(path)
    assert report.verdict == expected
    assert report.warning == f"audio track {track_number} was not judged: FFmpeg has no decoder for its codec"
    with Recording(path) as recording:
        assert recording.track_count == 1


@pytest.mark.parametrize("track", [0, 1])
def test_a_track_whose_packets_all_fail_is_named_and_the_other_is_judged(track, tmp_path):
    source = save_audio(tmp_path / "source.wav", SYNTHETIC)
    path = run_ffmpeg("-i", source, "-map", "0", "-map", "0", tmp_path / "a.m4a")
    data = bytearray(path.read_bytes())
    with av.open(path) as container:
        for packet in container.demux(audio=track):
            if packet.size:
                data[packet.pos : packet.pos + packet.size] = b"\x20" * packet.size
    path.write_bytes(data)
    report = scan_file(path)
    assert report.verdict == "synthetic"
    assert f"audio track {track + 1} was not judged" in report.warning


@pytest.mark.parametrize(
    "conversion",
    [
        *(f"a.{suffix} -ar 8000 -f mulaw" for suffix in ("ul", "ULAW", "ulw", "mu", "mulaw")),
        *(f"a.{suffix} -ar 8000 -f alaw" for suffix in ("al", "alaw", "alw")),
        *(f"a.sln{khz} -ar {khz}000 -f s16le" for khz in (12, 16, 24, 32, 48, 96, 192)),
        *(f"a.g726-{kbps} -ar 8000 -b:a {kbps}k -f g726le" for kbps in (16, 24, 32, 40)),
        "a.sln -ar 8000 -f s16le",
        "a.sln44 -ar 44100 -f s16le",
        "a.gsm -ar 8000",
        "a.g722",
        "wav.ulaw -f wav",
    ],
)
def test_headerless_formats_are_decoded_by_extension(conversion, tmp_path):
    path = convert_file(save_audio(tmp_path / "source.wav", SYNTHETIC), conversion, tmp_path)
    audio = read_mono(path)
    assert len(audio) / RATE_HZ == pytest.approx(13.2, abs=0.02)
    delay = 22 if path.suffix == ".g722" else 0  # In samples, from its filter bank.
    assert np.corrcoef(audio[delay:][:200_000], SYNTHETIC[:200_000])[0, 1] > 0.8
    assert read_chunks(path)[1] is None


def test_g729_has_ten_bytes_per_10_ms(tmp_path):
    (tmp_path / "a.g729").write_bytes(np.random.default_rng(0).bytes(1000))  # FFmpeg has no encoder.
    assert len(read_mono(tmp_path / "a.g729")) == RATE_HZ


def test_the_pcm_extension_states_its_assumed_encoding(tmp_path):
    path = convert_file(save_audio(tmp_path / "source.wav", SYNTHETIC), "a.pcm -ar 8000 -f mulaw", tmp_path)
    report = scan_file(path)
    assert report.duration_s == pytest.approx(13.2)
    assert "mu-law" in report.warning


@pytest.mark.parametrize(
    ("name", "playlist"),
    [
        ("playlist.wav", "ffconcat version 1.0\nfile target.mp3\n"),
        ("playlist.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:13\n#EXTINF:13,\ntarget.mp3\n#EXT-X-ENDLIST\n"),
    ],
)
def test_a_playlist_does_not_open_another_file(name, playlist, tmp_path):
    run_ffmpeg("-i", save_audio(tmp_path / "source.wav", HUMAN), tmp_path / "target.mp3")
    (tmp_path / name).write_text(playlist)
    with pytest.raises(AudioError, match="not audio"):
        scan_file(tmp_path / name)


def test_read_mono_stops_at_max_duration(tmp_path):
    path = save_audio(tmp_path / "a.wav", HUMAN)
    assert np.array_equal(read_mono(path, max_duration_s=5), soundfile.read(path, 5 * RATE_HZ, dtype="float32")[0])

"""Distortions of mono 16 kHz audio. Each takes a generator for its random settings."""

from collections.abc import Callable
from fractions import Fraction

import av.filter
import numpy as np
import soxr
from numpy.random import Generator
from scipy import fft, ndimage, signal

from vishwatch.core.spectrum import RATE_HZ, Floats

Effect = Callable[[Floats, Generator], Floats]


def pad_to_length(audio: Floats, min_sample_count: int) -> Floats:
    return np.pad(audio, (0, max(0, min_sample_count - len(audio))))


def compute_rms(audio: Floats) -> float:
    return float(np.sqrt(np.dot(audio, audio) / len(audio))) + 1e-9


def scale_to_level(audio: Floats, dbfs: float) -> Floats:
    """Scale to an RMS level, or less where that would clip."""
    return audio * float(min(10 ** (dbfs / 20) / compute_rms(audio), 0.98 / (np.abs(audio).max() + 1e-9)))


def mix_at_snr(audio: Floats, other: Floats, snr_db: float) -> Floats:
    return audio + other * float(compute_rms(audio) / compute_rms(other) * 10 ** (-snr_db / 20))


def convolve(audio: Floats, impulse_response: Floats) -> Floats:
    """The result has the input's length."""
    processed: Floats = signal.fftconvolve(audio, impulse_response)[: len(audio)]
    return processed


def change_speed(audio: Floats, factor: float) -> Floats:
    """Resample, which changes tempo and pitch together."""
    changed: Floats = soxr.resample(audio, RATE_HZ * factor, RATE_HZ)
    return changed


def apply_ffmpeg_filter(audio: Floats, name: str, **options: str) -> Floats:
    """A filter that works at another rate has its result resampled back."""
    graph = av.filter.Graph()
    source = graph.add_abuffer(sample_rate=RATE_HZ, format="flt", layout="mono", time_base=Fraction(1, RATE_HZ))
    filters = graph.add(name, **options), graph.add("aresample", str(RATE_HZ)), graph.add("abuffersink")
    graph.link_nodes(source, *filters).configure()
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(audio)[None], format="flt", layout="mono")
    frame.sample_rate = RATE_HZ
    graph.push(frame)
    graph.push(None)
    pieces = [np.zeros(0, np.float32)]
    try:
        while True:
            pieces.append(graph.pull().to_ndarray()[0])
    except av.EOFError:
        return np.concatenate(pieces)


def shape_spectrum(audio: Floats, corners_hz: list[float], gains_db: list[float]) -> Floats:
    size = fft.next_fast_len(len(audio) + 256, real=True)
    gains = np.exp(np.interp(fft.rfftfreq(size, 1 / RATE_HZ), corners_hz, gains_db).astype(np.float32) * 0.1151)
    shaped: Floats = fft.irfft(fft.rfft(audio, size) * gains, size)[: len(audio)]
    return shaped


def equalize(audio: Floats, rng: Generator, spread_db: float = 4) -> Floats:
    """Apply a random frequency response."""
    corners_hz = np.sort(np.exp(rng.uniform(np.log(60), np.log(8000), 8)))
    return shape_spectrum(audio, list(corners_hz), list(rng.normal(0, spread_db, 8)))


def limit_bandwidth(audio: Floats, rng: Generator) -> Floats:
    """A recording of less bandwidth, as old corpora and cheap microphones have."""
    edge_hz = rng.uniform(3400, 7400)
    return shape_spectrum(audio, [edge_hz, edge_hz + rng.uniform(100, 900)], [0, -70])


def simulate_loudspeaker(audio: Floats, rng: Generator) -> Floats:
    """From a desk phone's to a mobile's, which in measurements is 20 dB down at 350 Hz. Its case may ring."""
    corner_hz = np.exp(rng.uniform(np.log(180), np.log(1100)))
    high_pass = signal.butter(rng.integers(1, 4), corner_hz, "highpass", fs=RATE_HZ)
    played: Floats = signal.lfilter(*high_pass, audio).astype(np.float32)
    if rng.random() < 0.3:
        decay = np.geomspace(1, 1e-3, int(rng.uniform(0.004, 0.04) * RATE_HZ))
        ringing = rng.standard_normal(len(decay)) * decay
        played = mix_at_snr(played, convolve(played, ringing.astype(np.float32)), rng.uniform(-3, 9))
    if rng.random() < 0.25:
        played = np.tanh(played * float(rng.uniform(0.1, 0.5) / compute_rms(played)))
    return equalize(played, rng) if rng.random() < 0.5 else played


def clip_peaks(audio: Floats, rng: Generator) -> Floats:
    limit = compute_rms(audio) * float(np.exp(rng.uniform(np.log(0.3), np.log(4))))
    return np.clip(audio, -limit, limit)


def apply_gain_control(audio: Floats, rng: Generator) -> Floats:
    """A phone's automatic gain, which lifts quiet passages; or its noise gate, which lowers them."""
    envelope = np.sqrt(np.abs(ndimage.uniform_filter1d(audio**2, rng.integers(600, 6000)))) / compute_rms(audio)
    gain = (envelope + 0.1) ** -rng.uniform(0.2, 0.7) if rng.random() < 0.5 else np.minimum(envelope * 8, 1) ** 2
    controlled: Floats = audio * gain.astype(np.float32)
    return controlled


def drop_packets(audio: Floats, rng: Generator) -> Floats:
    """Lost 20 ms packets become silence, or a fading repeat of the one before."""
    size, fade, received = RATE_HZ // 50, rng.choice([0, 0.7]), audio.copy()
    for packet in np.flatnonzero(rng.random(len(audio) // size - 1) < rng.uniform(0.01, 0.1)) + 1:
        received[packet * size : (packet + 1) * size] = fade * received[(packet - 1) * size : packet * size]
    return received


def perturb_speed(audio: Floats, rng: Generator) -> Floats:
    return change_speed(audio, float(np.exp(rng.normal(0, 0.07))))


def insert_silence(audio: Floats, rng: Generator) -> Floats:
    """Insert digital silence at the quietest point, as a line that mutes does."""
    quietest_index = int(ndimage.uniform_filter1d(audio**2, 800).argmin())
    return np.insert(audio, quietest_index, np.zeros(rng.integers(1600, 12000), np.float32))


def add_static(audio: Floats, rng: Generator) -> Floats:
    """Short bursts of noise, as from a bad contact."""
    corrupted, size = audio.copy(), int(rng.integers(16, 480))
    for start in rng.integers(len(audio) - size, size=1 + int(len(audio) / RATE_HZ * rng.uniform(0.5, 3))):
        corrupted[start : start + size] += rng.normal(0, compute_rms(audio) * rng.uniform(0.5, 5), size)
    return corrupted

"""Small text-to-speech voices."""

import functools
import subprocess
import tempfile
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any, NamedTuple

import soxr
from numpy.random import Generator

from vishwatch.audio.files import read_mono
from vishwatch.core.spectrum import RATE_HZ, Floats
from vishwatch.errors import UsageError

_PIPER_VOICES = {
    "piper-ljspeech": "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    "piper-cori": "en/en_GB/cori/high/en_GB-cori-high.onnx",
}
TTS_GENERATORS = (*_PIPER_VOICES, "espeak-ng", "flite")
_WORD_COUNT = 12


class Voice(NamedTuple):
    name: str
    language: str = "en"


def choose_voice(generator: str, rng: Generator) -> Voice:
    if generator == "espeak-ng":
        locale = str(rng.choice(["en-us", "en-gb", "de", "es"]))
        return Voice(f"{locale}+{rng.choice(['m1', 'm3', 'f2', 'f4'])}", locale[:2])
    return Voice(str(rng.choice(["kal16", "awb", "rms", "slt"])) if generator == "flite" else generator)


def synthesize_speech(generator: str, voice: Voice, rng: Generator) -> Floats:
    """Every voice reads a random excerpt of Python's English reference manual, by its own language's phonetics."""
    words = _load_words()
    text = " ".join(words[rng.integers(len(words) - _WORD_COUNT) :][:_WORD_COUNT]).capitalize() + "."
    if generator in _PIPER_VOICES:
        (chunk, *_) = _load_piper(generator).synthesize(text)
        audio: Floats = soxr.resample(chunk.audio_float_array, chunk.sample_rate, RATE_HZ)
        return audio
    with tempfile.NamedTemporaryFile(suffix=".wav") as file:
        if generator == "flite":
            command = ["flite", "-voice", voice.name, "-t", text, "-o", file.name]
        else:
            command = ["espeak-ng", "-v", voice.name, "-s", str(rng.integers(130, 190)), "-w", file.name, text]
        try:
            subprocess.run(command, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise UsageError(f"{generator} cannot be run: on Debian, run `apt install {generator}`") from error
        return read_mono(Path(file.name))


@functools.cache
def _load_words() -> list[str]:
    return [word for text in topics.values() for word in text.split() if word.isalpha()]


@functools.cache
def _load_piper(generator: str) -> Any:
    from huggingface_hub import hf_hub_download
    from piper_tts import PiperVoice

    hf_hub_download("rhasspy/piper-voices", _PIPER_VOICES[generator] + ".json")
    return PiperVoice.load(hf_hub_download("rhasspy/piper-voices", _PIPER_VOICES[generator]))

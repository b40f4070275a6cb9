"""Synthetic training clips, from resynthesized human clips and small TTS voices."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
from numpy.random import Generator

from vishwatch.audio.files import read_mono
from vishwatch.core.spectrum import RATE_HZ, Floats
from vishwatch.errors import AudioError, UsageError
from vishwatch_training.augment.effects import pad_to_length, scale_to_level
from vishwatch_training.data import splits
from vishwatch_training.data.clips import HUMAN, SYNTHETIC, TRAIN, Clip
from vishwatch_training.data.corpora import read_clips
from vishwatch_training.data.manifest import write_manifest
from vishwatch_training.data.weights import compute_sampling_weights
from vishwatch_training.preparation.resynthesis import RESYNTHESIZERS
from vishwatch_training.preparation.rules import hash_text
from vishwatch_training.preparation.tts import TTS_GENERATORS, choose_voice, synthesize_speech

log = logging.getLogger(__name__)

_MAX_DURATION_S = 4
_MAX_UNIT_BANK_CLIPS = 5
_EDITING_GENERATORS = ("unit-selection", "spectral-filter")


def check_generator(generator: str) -> None:
    if generator not in (known := (*RESYNTHESIZERS, *TTS_GENERATORS)):
        raise UsageError(f"the generator {generator!r} is unknown: use one of {', '.join(known)}")


def generate_fakes(clips: Sequence[Clip], generator: str, count: int, output_directory: Path) -> list[Clip]:
    """Write the files that are missing, and replace the rows of `generator` in manifest.csv."""
    check_generator(generator)
    humans = [clip for clip in splits.select_split(clips, TRAIN) if clip.label == HUMAN]
    if generator in RESYNTHESIZERS and not humans:
        raise UsageError(f"{generator} copies human clips of the split `train`, and there are none: add some")
    weights, fakes = compute_sampling_weights(humans), []
    output_directory.mkdir(parents=True, exist_ok=True)
    for index in range(count):
        rng = np.random.default_rng([index, *generator.encode()])
        render: Callable[[], Floats]
        if generator in RESYNTHESIZERS:
            original = humans[rng.choice(len(humans), p=weights)]
            group = "edited" if generator in _EDITING_GENERATORS else "resynthesis"
            fake, render = (
                replace(original, group=group, family=""),
                partial(_resynthesize_clip, generator, original, humans, rng),
            )
        else:
            voice = choose_voice(generator, rng)
            fake = Clip(Path(), SYNTHETIC, "generated", "tts", language=voice.language, speaker=voice.name)
            render = partial(synthesize_speech, generator, voice, rng)
        # The name depends on the original, so another input cannot relabel an existing file.
        path = output_directory.absolute() / f"{generator}-{index}-{hash_text(repr(fake))}.flac"
        try:
            if not path.exists():
                audio = scale_to_level(np.trim_zeros(render()), -30)
                soundfile.write(path.with_suffix(".part"), audio, RATE_HZ, format="FLAC")
                path.with_suffix(".part").replace(path)
            fakes.append(replace(fake, path=path, label=SYNTHETIC, generator=generator, split=TRAIN))
        except AudioError as error:
            log.warning("skipped a copy of %s: %s", fake.path, error)
    manifest = output_directory / "manifest.csv"
    others = [clip for clip in read_clips(manifest) if clip.generator != generator] if manifest.exists() else []
    write_manifest(manifest, others + fakes)
    return fakes


def _resynthesize_clip(generator: str, original: Clip, humans: Sequence[Clip], rng: Generator) -> Floats:
    audio = pad_to_length(read_mono(original.path, _MAX_DURATION_S), RATE_HZ // 2)
    if generator != "unit-selection":
        return RESYNTHESIZERS[generator](audio, rng)
    voice = original.source, original.speaker
    bank = [clip for clip in humans if clip.speaker and (clip.source, clip.speaker) == voice and clip != original]
    others = [read_mono(bank[index].path) for index in rng.permutation(len(bank))[:_MAX_UNIT_BANK_CLIPS]]
    return RESYNTHESIZERS[generator](audio, rng, others)

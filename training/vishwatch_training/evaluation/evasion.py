"""What a caller who knows about the detector could do to a synthetic voice."""

import functools
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from vishwatch.core.spectrum import Floats
from vishwatch_training.augment import effects
from vishwatch_training.augment.backgrounds import Backgrounds, sample_excerpt
from vishwatch_training.augment.codecs import transcode
from vishwatch_training.augment.effects import Effect
from vishwatch_training.data.clips import NO_SPEECH, Clip


def _add_white_noise(snr_db: float, audio: Floats, rng: Generator) -> Floats:
    return effects.mix_at_snr(audio, rng.standard_normal(len(audio), np.float32), snr_db)


def _add_recording(backgrounds: Backgrounds, snr_db: float, audio: Floats, rng: Generator) -> Floats:
    return effects.mix_at_snr(audio, sample_excerpt(backgrounds.noise_paths, len(audio), rng), snr_db)


def _change_tempo(factor: float, audio: Floats, _: Generator) -> Floats:
    """The pitch stays."""
    return effects.apply_ffmpeg_filter(audio, "atempo", tempo=str(factor))


def _shift_pitch(semitones: float, audio: Floats, rng: Generator) -> Floats:
    factor = 2 ** (semitones / 12)
    return _change_tempo(1 / factor, effects.change_speed(audio, factor), rng)


def _change_speed(factor: float, audio: Floats, _: Generator) -> Floats:
    return effects.change_speed(audio, factor)


def _transcode_chain(codecs: Sequence[str], audio: Floats, rng: Generator) -> Floats:
    return functools.reduce(lambda coded, codec: transcode(coded, codec, rng), codecs, audio)


def build_signal_attacks(clips: Sequence[Clip]) -> dict[str, Effect]:
    """Recordings of noise and music come from the `no_speech` clips, by their `group`."""
    backgrounds = sorted({clip.group for clip in clips if clip.label == NO_SPEECH})
    return {
        **{f"white noise, {snr_db} dB down": functools.partial(_add_white_noise, snr_db) for snr_db in (30, 20)},
        **{
            f"recorded {group or 'noise'}, 15 dB down": functools.partial(
                _add_recording, Backgrounds.from_clips([clip for clip in clips if clip.group == group]), 15
            )
            for group in backgrounds
        },
        "played 10% faster": functools.partial(_change_speed, 1.1),
        "played 10% slower": functools.partial(_change_speed, 0.9),
        "tempo up 15%": functools.partial(_change_tempo, 1.15),
        "pitch up 2 semitones": functools.partial(_shift_pitch, 2),
        "pitch down 2 semitones": functools.partial(_shift_pitch, -2),
        "MP3": functools.partial(_transcode_chain, ["mp3"]),
        "MP3, then Opus, then GSM": functools.partial(_transcode_chain, ["mp3", "opus", "gsm"]),
    }

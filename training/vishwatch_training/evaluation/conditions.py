"""The conditions of evaluation and calibration.

They are frozen: no run configuration changes them, and a test pins their output, so figures stay comparable.
"""

import subprocess
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from vishwatch.core.spectrum import RATE_HZ, Floats
from vishwatch.errors import UsageError
from vishwatch_training.augment import codecs, effects
from vishwatch_training.augment.backgrounds import Backgrounds
from vishwatch_training.augment.rooms import reverberate

CONDITIONS = ("clean", "phone", "room")
_CODEC_PROBABILITIES = {"g711": 0.34, "gsm": 0.25, "opus": 0.28, "amr": 0.07, "g722": 0.06}
_MICROPHONE_DISTANCE_M = (0.07, 1.5)
_ROOM_SNR_DB = (17, 36)


def apply_condition(audio: Floats, condition: str, backgrounds: Backgrounds, rng: Generator) -> Floats:
    """`phone` applies a call's codec. `room` also plays the result through a loudspeaker into a noisy room."""
    if condition != "clean":
        name = str(rng.choice(list(_CODEC_PROBABILITIES), p=list(_CODEC_PROBABILITIES.values())))
        audio = codecs.apply_codec(audio, _CODECS[name], rng)
    if condition == "room":
        audio = reverberate(effects.simulate_loudspeaker(audio, rng), rng, *_MICROPHONE_DISTANCE_M)
        audio = backgrounds.add_noise(audio, rng, *_ROOM_SNR_DB)
    return audio


@dataclass(frozen=True)
class Condition:
    """One of CONDITIONS as a picklable effect."""

    name: str
    backgrounds: Backgrounds

    def __call__(self, audio: Floats, rng: Generator) -> Floats:
        return apply_condition(effects.pad_to_length(audio, RATE_HZ // 4), self.name, self.backgrounds, rng)


def _transcode_sox_amr(audio: Floats, rng: Generator) -> Floats:
    """SoX dithers, so training's faster in-process AMR would change the published figures."""
    raw, amr = f"-t f32 -r {codecs.NARROWBAND_HZ} -c 1 -".split(), ["-t", "amr-nb", "-"]
    encode = ["sox", "-V1", "-R", *raw, "-C", str(rng.integers(2, 8)), *amr]
    try:
        coded = subprocess.check_output(encode, input=audio.tobytes())
        return np.frombuffer(subprocess.check_output(["sox", "-V1", *amr, *raw], input=coded), np.float32)
    except (OSError, subprocess.CalledProcessError) as error:
        raise UsageError("the AMR codec needs SoX: install it, on Debian with `apt install sox`") from error


_CODECS = codecs.CODECS | {"amr": codecs.make_narrowband_codec(_transcode_sox_amr)}

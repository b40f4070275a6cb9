"""A labelled recording, with what is known of where it came from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vishwatch.errors import UsageError

HUMAN, SYNTHETIC, NO_SPEECH = "human", "synthetic", "no_speech"
TRAIN, VALIDATION, TEST = "train", "validation", "test"
DENOISED = "denoised"  # The `group` of calls that passed through a noise suppressor.

LABELS = {
    **dict.fromkeys(("human", "real", "bonafide", "genuine"), HUMAN),
    **dict.fromkeys(("synthetic", "fake", "spoof", "spoofed"), SYNTHETIC),
    **dict.fromkeys(("nospeech", "noise", "music"), NO_SPEECH),
}
SPLITS = {
    "": "",
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("validation", "valid", "val", "dev"), VALIDATION),
    **dict.fromkeys(("test", "testing", "eval"), TEST),
}


@dataclass(frozen=True, slots=True)
class Clip:
    path: Path
    label: str
    source: str = ""
    group: str = ""
    generator: str = ""
    family: str = ""
    language: str = ""
    speaker: str = ""
    split: str = ""


def select_speech(clips: Sequence[Clip]) -> list[Clip]:
    return [clip for clip in clips if clip.label != NO_SPEECH]


def get_synthetic_mask(clips: Sequence[Clip]) -> NDArray[np.bool_]:
    return np.array([clip.label == SYNTHETIC for clip in clips], bool)


def require_both_classes(clips: Sequence[Clip], description: str, min_count: int = 1) -> None:
    for label in (HUMAN, SYNTHETIC):
        if (count := sum(clip.label == label for clip in clips)) < min_count:
            needed = f"at least {min_count} of each class" if count else "both classes"
            raise UsageError(f"{description} has {count or 'no'} {label} rows, and this needs {needed}: add some")

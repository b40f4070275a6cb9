"""Verdicts on calls that are heard through measured loudspeakers and rooms, which training only simulates.

    python benchmarks/rooms.py MANIFEST LOUDSPEAKERS ROOMS [--model NAME_OR_FILE]

Each directory holds impulse responses as audio files. It uses the first 4 s of the manifest's validation clips.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

from vishwatch import bundle
from vishwatch.audio.directories import find_audio_files
from vishwatch.audio.files import read_mono
from vishwatch.core.decision import RECENT_SPEECH_S
from vishwatch_training.augment.backgrounds import Backgrounds
from vishwatch_training.augment.effects import convolve
from vishwatch_training.commands.shared import read_model_bytes
from vishwatch_training.data import splits
from vishwatch_training.data.clips import VALIDATION, select_speech
from vishwatch_training.data.corpora import read_clips
from vishwatch_training.data.workers import Workers
from vishwatch_training.evaluation.conditions import Condition
from vishwatch_training.evaluation.scoring import ClipScorer
from vishwatch_training.evaluation.verdicts import VerdictOutcomes
from vishwatch_training.report.tables import build_figure_table
from vishwatch_training.report.terminal import print_table

SNR_RANGE_DB = (20, 30)


@dataclass(frozen=True)
class MeasuredRoom:
    backgrounds: Backgrounds
    loudspeakers: list[Path]
    rooms: list[Path]

    def __call__(self, audio, rng):
        audio = Condition("phone", self.backgrounds)(audio, rng)
        for responses in (self.loudspeakers, self.rooms):
            audio = convolve(audio, read_mono(responses[rng.integers(len(responses))]))
        return self.backgrounds.add_noise(audio, rng, *SNR_RANGE_DB)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("manifest", "loudspeakers", "rooms"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--model", default=bundle.DEFAULT_MODEL)
    options = parser.parse_args(arguments)
    clips = splits.select_split(read_clips(options.manifest), VALIDATION)
    room = MeasuredRoom(
        Backgrounds.from_clips(clips), find_audio_files(options.loudspeakers), find_audio_files(options.rooms)
    )
    job = ClipScorer([read_model_bytes(options.model)], room).judge_clip
    judged = [
        (clip, judgement)
        for clip, (judgement,) in Workers().map_clips(job, select_speech(clips), "Scoring", RECENT_SPEECH_S)
    ]
    figures = VerdictOutcomes.from_judgements(judged).compute_figures()
    print_table(*build_figure_table("Verdicts", {"measured rooms": figures}))


if __name__ == "__main__":
    main()

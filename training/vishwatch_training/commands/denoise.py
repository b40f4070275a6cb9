import shutil
from argparse import Namespace
from dataclasses import replace

import soundfile

from vishwatch.core.spectrum import RATE_HZ
from vishwatch.errors import UsageError
from vishwatch_training.augment.backgrounds import Backgrounds
from vishwatch_training.augment.neural_suppressors import check_suppressor
from vishwatch_training.commands.shared import create_workers
from vishwatch_training.data import splits
from vishwatch_training.data.clips import Clip, select_speech
from vishwatch_training.data.corpora import read_clips
from vishwatch_training.data.manifest import write_manifest
from vishwatch_training.preparation.denoise import Denoiser


def main(options: Namespace) -> None:
    check_suppressor(options.suppressor, options.model)
    clips = splits.select_split(read_clips(options.input), options.split)
    if not select_speech(clips):
        raise UsageError(f"{options.input} has no speech in the split {options.split}: choose another with --split")
    backgrounds = Backgrounds(Backgrounds.from_clips(clips).noise_paths)
    denoiser = Denoiser(options.suppressor, options.model, backgrounds, *sorted(options.snr_db))
    denoise = denoiser.denoise_callers if options.callers else denoiser.denoise_clips
    copies: list[Clip] = []
    for clip, audio in denoise(
        clips, options.clips, options.seed, create_workers(options, options.out / "denoise.work")
    ):
        copies.append(replace(clip, path=options.out / f"{len(copies)}.flac"))
        soundfile.write(copies[-1].path, audio, RATE_HZ)
    write_manifest(options.out / "manifest.csv", copies)
    shutil.rmtree(options.out / "denoise.work", ignore_errors=True)  # It holds a second copy of the audio.

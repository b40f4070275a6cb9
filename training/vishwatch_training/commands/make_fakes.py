from argparse import Namespace

from vishwatch_training.data.corpora import read_clips
from vishwatch_training.preparation.fakes import generate_fakes


def main(options: Namespace) -> None:
    clips = generate_fakes(read_clips(options.input), options.generator, options.count, options.out)
    print(f"Wrote {options.out / 'manifest.csv'} with {len(clips)} clips of {options.generator}.")

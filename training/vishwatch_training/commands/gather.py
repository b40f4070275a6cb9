from argparse import Namespace

from vishwatch_training.commands.shared import create_workers
from vishwatch_training.preparation.gather import gather_clips


def main(options: Namespace) -> None:
    clips = gather_clips(options.clones, options.rules, options.out, create_workers(options, options.out))
    print(f"Wrote {options.out / 'manifest.csv'} with {len(clips)} clips.")

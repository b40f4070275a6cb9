from argparse import Namespace

from vishwatch_training.commands.shared import create_workers
from vishwatch_training.preparation.pipeline import prepare_clips


def main(options: Namespace) -> None:
    workers = create_workers(options, options.out)
    clips = prepare_clips(options.clones, options.rules, dict(options.fakes), [], options.out, workers)
    print(f"Wrote {options.out / 'manifest.csv'} with {len(clips)} clips.")

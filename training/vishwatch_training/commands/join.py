from argparse import Namespace

from vishwatch_training.data.copies import drop_cross_split_copies
from vishwatch_training.data.corpora import read_clips
from vishwatch_training.data.manifest import write_manifest
from vishwatch_training.data.workers import Workers


def main(options: Namespace) -> None:
    clips = [clip for path in options.inputs for clip in read_clips(path)]
    kept = drop_cross_split_copies(clips, Workers(options.cache, options.jobs))
    write_manifest(options.out, kept)
    print(f"Wrote {options.out} with {len(kept)} of {len(clips)} clips.")

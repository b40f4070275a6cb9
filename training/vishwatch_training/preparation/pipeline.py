"""From clones and label rules to one manifest."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from vishwatch_training.data.clips import Clip
from vishwatch_training.data.copies import drop_cross_split_copies
from vishwatch_training.data.manifest import write_manifest
from vishwatch_training.data.workers import Workers
from vishwatch_training.preparation.fakes import check_generator, generate_fakes
from vishwatch_training.preparation.gather import gather_clips


def prepare_clips(
    clones_directory: Path,
    rule_paths: Sequence[Path],
    fake_counts: Mapping[str, int],
    other_clips: Sequence[Clip],
    output_directory: Path,
    workers: Workers,
) -> list[Clip]:
    """Gather clips, generate fakes, drop copies across splits, and write manifest.csv."""
    for generator in fake_counts:
        check_generator(generator)
    clips = [*gather_clips(clones_directory, rule_paths, output_directory / "clips", workers), *other_clips]
    fakes = [
        fake
        for generator, count in fake_counts.items()
        for fake in generate_fakes(clips, generator, count, output_directory / "fakes")
    ]
    clips = drop_cross_split_copies(clips + fakes, workers)
    write_manifest(output_directory / "manifest.csv", clips)
    return clips

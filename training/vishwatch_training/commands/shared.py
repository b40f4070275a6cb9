"""What the commands have in common."""

from argparse import Namespace
from pathlib import Path

from vishwatch import bundle
from vishwatch.core.model import Model
from vishwatch.errors import UsageError
from vishwatch_training.data import splits
from vishwatch_training.data.clips import SPLITS, Clip
from vishwatch_training.data.corpora import read_clips
from vishwatch_training.data.workers import Workers


def create_workers(options: Namespace, directory: Path) -> Workers:
    directory.mkdir(parents=True, exist_ok=True)
    return Workers(options.cache or directory / "cache", options.jobs)


def read_model_bytes(name_or_file: str) -> bytes:
    Model.load(name_or_file)
    return bundle.get_model_path(name_or_file).read_bytes()


def select_clips(options: Namespace, default_split: str) -> list[Clip]:
    """The split asked for; else the default one, if the input marks it; else all."""
    clips = read_clips(options.input)
    chosen = (
        splits.select_split(clips, SPLITS[options.split])
        if options.split
        else splits.select_split(clips, default_split) or clips
    )
    if not chosen:
        raise UsageError(f"{options.input} has no clips" + (f" in the split {options.split}" if options.split else ""))
    return chosen


def get_work_directory(model_path: Path) -> Path:
    if model_path.is_dir():
        raise UsageError(f"--out {model_path} is a directory: name a file, such as {model_path / 'model.onnx'}")
    return model_path.with_name(f"{model_path.name}.work")

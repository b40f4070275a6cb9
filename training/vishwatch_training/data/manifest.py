"""A manifest is a CSV file with a row for each clip."""

import csv
import logging
import os
import sys
from collections.abc import Iterable
from dataclasses import asdict, fields, replace
from pathlib import Path

from vishwatch.errors import UsageError
from vishwatch_training.data.clips import LABELS, SPLITS, Clip
from vishwatch_training.data.csv_reader import CsvReader, normalize_name

log = logging.getLogger(__name__)

_ORIGIN_COLUMNS = ("source", "group", "generator", "family", "language", "speaker")


def parse_clip(reader: CsvReader, row: dict[str, str], path: Path) -> Clip:
    origin = (sys.intern(row.get(column, "")) for column in _ORIGIN_COLUMNS)
    return Clip(
        path, reader.parse_choice(row, "label", LABELS), *origin, split=reader.parse_choice(row, "split", SPLITS)
    )  # type: ignore[misc]


def read_manifest(reader: CsvReader) -> list[Clip]:
    """Paths are relative to the manifest."""
    if "path" not in reader.columns:
        raise UsageError(f"{reader.path} has no `path` column: add one that names each clip's audio file")
    clips, directory = [], reader.path.absolute().parent
    subsets = []
    for row in reader:
        subsets.append(SPLITS.get(normalize_name(row.get("subset", ""))))
        if not row["path"]:
            raise reader.make_error("has an empty path: name the clip's audio file, or remove the row")
        clips.append(parse_clip(reader, row, directory / row["path"].replace("\\", "/")))
    read_columns = {"", *(field.name for field in fields(Clip))}
    # Some corpora use `subset` for other things than splits, such as `train-clean-100`.
    if "subset" in reader.columns and "split" not in reader.columns and None not in subsets:
        clips = [replace(clip, split=split or "") for clip, split in zip(clips, subsets, strict=True)]
        read_columns.add("subset")
    if unread_columns := [column for column in reader.columns if column not in read_columns]:
        log.warning("%s: these columns are not read: %s", reader.path, ", ".join(unread_columns))
    return clips


def write_manifest(path: Path, clips: Iterable[Clip]) -> None:
    """Write atomically, since an existing manifest marks finished work."""
    partial_path = path.with_name(f"{path.name}.part")
    with partial_path.open("w", newline="", encoding="utf-8") as file:
        manifest = csv.DictWriter(file, [field.name for field in fields(Clip)])
        manifest.writeheader()
        manifest.writerows(asdict(clip) | {"path": os.path.relpath(clip.path, path.parent)} for clip in clips)
    partial_path.replace(path)

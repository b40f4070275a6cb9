"""Features with a row for each clip: ours, computed from audio, or someone else's, read from a file."""

import contextlib
import logging
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vishwatch.core.features import BASELINE_FEATURE_SETS
from vishwatch.errors import UsageError
from vishwatch_training.data.clips import NO_SPEECH, Clip
from vishwatch_training.data.csv_reader import CsvReader, normalize_name
from vishwatch_training.data.manifest import parse_clip

log = logging.getLogger(__name__)

_METADATA_COLUMNS = {"", "id", "index", "unnamed0", "path", "label", "split", "seconds", "duration"}
_METADATA_COLUMNS |= {"source", "group", "generator", "family", "language", "speaker", "corpus"}
_BASELINE_COLUMNS = {
    normalize_name(column): column for features in BASELINE_FEATURE_SETS for column in features.columns
}
_STARTS_LIKE_A_NUMBER = re.compile(r"\W*\d")
_MAX_VALUE = 1e30  # The trees compute in float32.


@dataclass(frozen=True)
class Table:
    clips: list[Clip]
    columns: list[str]
    values: NDArray[np.floating]
    feature_ms: dict[str, float] = field(default_factory=dict)  # For one row of each feature set, if computed here.

    def select_columns(self, columns: list[str]) -> NDArray[np.floating]:
        return self.values[:, [self.columns.index(column) for column in columns]]

    @property
    def feature_sets(self) -> dict[str, list[str]]:
        """`fft` and `hybrid` are only called so if the table has their very columns."""
        baseline_sets = {features.name: list(features.columns) for features in BASELINE_FEATURE_SETS}
        if set(self.columns) == set(baseline_sets["hybrid"]):
            return baseline_sets
        mfcc = [column for column in self.columns if column.startswith("mfcc_")]
        others = [column for column in self.columns if column not in mfcc]
        if mfcc and others:
            return {"mfcc": mfcc, "other_columns": others, "all_columns": self.columns}
        return {"mfcc" if mfcc else "all_columns": self.columns}


def has_feature_columns(reader: CsvReader) -> bool:
    return any(column.startswith("mfcc") for column in reader.columns) or (
        "path" not in reader.columns and not _METADATA_COLUMNS.issuperset(reader.columns)
    )


def read_table(reader: CsvReader) -> Table:
    """A column without a single number is skipped as a comment."""
    values = {column: list[float]() for column in reader.columns if column not in _METADATA_COLUMNS}
    clips, separators, errors = [], set[str](), dict[str, UsageError]()
    for row_number, row in enumerate(reader, 1):
        clip = parse_clip(reader, row, Path(row.get("path") or f"row {row_number}"))
        if clip.label == NO_SPEECH:
            continue
        clips.append(clip)
        for column, numbers in values.items():
            if _STARTS_LIKE_A_NUMBER.match(row[column]):
                numbers.append(_parse_number(reader, column, row[column], separators))
            elif column not in errors:
                errors[column] = _make_number_error(reader, column, row[column])
    if not clips:
        raise UsageError(f"{reader.path} has no rows below its header")
    for column, error in errors.items():
        if values.pop(column) or column.startswith("mfcc") or not values:
            raise error
        log.info("%s: `%s` holds no numbers, so it is not used", reader.path, column)
    named = dict(zip(_normalize_column_names([*values]), values.values(), strict=True))
    columns = sorted(
        named, key=lambda name: (not name.startswith("mfcc_"), len(name), name)
    )  # The trees depend on the order.
    return Table(clips, columns, np.array([named[column] for column in columns]).T)


def _parse_number(reader: CsvReader, column: str, cell: str, separators: set[str]) -> float:
    """A table may use the decimal point or the decimal comma. With both, one might be marking thousands."""
    separators.update(separator for separator in ".," if separator in cell)
    if len(separators) > 1:
        raise reader.make_error(
            f"has {cell!r} in `{column}`, so the table mixes points and commas: write numbers as 1234.5"
        )
    with contextlib.suppress(ValueError):
        if abs(value := float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))) < _MAX_VALUE:
            return value
    raise _make_number_error(reader, column, cell)


def _make_number_error(reader: CsvReader, column: str, cell: str) -> UsageError:
    return reader.make_error(f"has {cell!r} in `{column}`, which is not a number: correct it, or remove the column")


def _normalize_column_names(columns: list[str]) -> list[str]:
    """Tables number their MFCCs from 0 or from 1, whichever they hold. Here they are counted from 1."""
    first = 0 if "mfcc0" in columns else 1
    return [
        f"mfcc_{int(order[1]) - first + 1}"
        if (order := re.fullmatch(r"mfcc(\d+)", column))
        else _BASELINE_COLUMNS.get(column, column.removeprefix("spectral"))
        for column in columns
    ]

"""CSV files as people and spreadsheets save them."""

import csv
import functools
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import charset_normalizer

from vishwatch.errors import UsageError

_MAX_FILE_BYTES = 2**30
_MAX_HEADER_LINE = 50
_DELIMITERS = ",;\t|"
_SINGLE_LINE_COLUMNS = ("path", "label")
_SYNONYMS = {"file": "path", "filename": "path", "filepath": "path", "repo": "source", "class": "label"}
_SYNONYMS |= {"dataset": "source", "speakerid": "speaker"}


@functools.lru_cache(maxsize=1024)
def normalize_name(word: str) -> str:
    """Without case, spaces or punctuation: `Bona-fide ` is `bonafide`."""
    return re.sub(r"[\W_]", "", word.casefold())


def _resolve_synonyms(names: list[str]) -> list[str]:
    """A column's own name has priority, and then its first synonym in _SYNONYMS."""
    for synonym, column in _SYNONYMS.items():
        if column not in names:
            names = [column if name == synonym else name for name in names]
    return names


class CsvReader:
    """The header is the first line that names a `label` column. Column names are normalized."""

    def __init__(self, path: Path) -> None:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise UsageError(f"{path} is over 1 GB: split it")
        readings = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1)
        # Bytes are hardly ever valid UTF-8 by chance, though a few Chinese names look more orderly as cp1252.
        decoded = min(readings, key=lambda reading: "utf_8" not in reading.could_be_from_charset, default=None)
        self.path, self._text = path, io.StringIO(str(decoded or ""), newline=None)
        for line_number, line in enumerate(itertools.islice(self._text, _MAX_HEADER_LINE), 1):
            for delimiter in _DELIMITERS:
                self._header_line, self._line, self._delimiter = line_number, line_number, delimiter
                names = [
                    normalize_name(cell) for cell in next(self._parse_lines([line[:65_536].replace("\0", "")]), [])
                ]
                self.columns = _resolve_synonyms(names)
                if "label" in self.columns and len(names) > 1:
                    if repeated := [name for name in self.columns if name and self.columns.count(name) > 1]:
                        raise UsageError(f"{path} has the column {repeated[0]!r} twice: remove one")
                    return
        raise UsageError(f"{path} has no `label` column: give a CSV file with a header such as `path,label`")

    def __iter__(self) -> Iterator[dict[str, str]]:
        rows = self._parse_lines(self._text)
        try:
            for row in rows:
                self._line = self._header_line + rows.line_num
                cells = [cell.strip() for cell in row]
                if any(cells[len(self.columns) :]):
                    raise self.make_error(f"has more cells than the header: quote any that hold {self._delimiter!r}")
                if any(
                    "\n" in cell for name, cell in zip(self.columns, row, strict=False) if name in _SINGLE_LINE_COLUMNS
                ):
                    raise self.make_error("ends a path or a label that spans lines: look for an unclosed quote")
                if any(cells):
                    yield dict(itertools.zip_longest(self.columns, cells[: len(self.columns)], fillvalue=""))
        except csv.Error as error:
            raise UsageError(f"{self.path} is not valid CSV ({error}): look for an unclosed quote") from error

    def parse_choice(self, row: dict[str, str], column: str, known: Mapping[str, str]) -> str:
        if (value := known.get(normalize_name(row.get(column, "")))) is None:
            raise self.make_error(
                f"has the unknown {column} {row[column]!r}: use one of {', '.join(filter(None, known))}"
            )
        return value

    def make_error(self, message: str) -> UsageError:
        """Return an error that names the last row's line."""
        return UsageError(f"{self.path} line {self._line} {message}")

    def _parse_lines(self, lines: Iterable[str]) -> Any:
        return csv.reader(lines, delimiter=self._delimiter, skipinitialspace=self._delimiter != "\t")

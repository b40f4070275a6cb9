"""`vishwatch scan`: a report on each recording."""

import csv
import functools
import json
import logging
import shutil
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from vishwatch.audio.directories import find_audio_files
from vishwatch.audio.formats import is_capture_file
from vishwatch.core.verdicts import Verdict
from vishwatch.errors import AudioError
from vishwatch.parallel import map_with_progress
from vishwatch.scanning import Report, load_cached_model, scan_file
from vishwatch.terminal import reports
from vishwatch.terminal.text import escape_control_characters, escape_spreadsheet_formula

log = logging.getLogger(__name__)

_CSV_COLUMNS = (
    "path",
    "verdict",
    "p_synthetic",
    "reason",
    "speech_s",
    "duration_s",
    "channel",
    "alerts",
    "warning",
    "error",
    "call_id",
    "caller",
    "cautions",
)
_MIN_PLOT_COLUMNS, _MAX_PLOT_COLUMNS = 20, 100


def main(options: Namespace) -> int:
    load_cached_model(options.model, options.sensitivity)  # Fails early, and forked workers share it.
    paths = [path for argument in options.paths for path in _expand_path(argument)]
    verdict_counts: Counter[Verdict] = Counter()
    error_count = 0
    if options.csv:
        csv.writer(sys.stdout).writerow(_CSV_COLUMNS)
    scan_path = functools.partial(_scan_path, options.model, options.sensitivity, options.local_phones)
    with map_with_progress(scan_path, [*map(Path, paths)], "Scanning") as all_results:
        for path, results in zip(paths, all_results, strict=True):
            if isinstance(results, Exception):
                error_count += 1
            else:
                verdict_counts[max((item.verdict for item in results), key=lambda verdict: verdict.severity)] += 1
            for result in [results] if isinstance(results, Exception) else results:
                _print_result(options, path, result)
    has_expanded_directory = paths != options.paths
    if has_expanded_directory and not (options.json or options.csv):
        print(f"\n{reports.format_verdict_counts(verdict_counts, error_count)}")
    return int(error_count > 0)


def _scan_path(
    model_name: str, sensitivity: str, local_phones: list[str], path: Path, on_progress: Callable[[float], None]
) -> list[Report] | Exception:
    model = load_cached_model(model_name, sensitivity)
    try:
        if path.is_dir():
            raise AudioError("it is a directory with no readable recordings")
        if not is_capture_file(path):
            return [scan_file(path, model, on_progress)]
        from vishwatch.capture_scanning import scan_capture

        return scan_capture(path, model, local_phones, on_progress)
    except (AudioError, OSError) as error:
        return error


def _expand_path(path: str) -> list[str]:
    try:
        return [*map(str, find_audio_files(Path(path)))] or [path] if Path(path).is_dir() else [path]
    except OSError:  # Scanning `path` reports it.
        return [path]


def _print_result(options: Namespace, path: str, result: Report | Exception) -> None:
    fields = reports.serialize_report(result) if isinstance(result, Report) else {"error": str(result)}
    record = {"path": path, **fields}
    if options.json:
        print(json.dumps(record))
    elif options.csv:
        csv.writer(sys.stdout).writerow(_format_csv_cell(record.get(column)) for column in _CSV_COLUMNS)
    elif isinstance(result, Report):
        column_count = min(max(shutil.get_terminal_size().columns - 4, _MIN_PLOT_COLUMNS), _MAX_PLOT_COLUMNS)
        print(reports.format_report(escape_control_characters(path), result, column_count if options.plot else 0))
    else:
        log.error("%s: %s", path, result)
    sys.stdout.flush()


def _format_csv_cell(value: Any) -> Any:
    if isinstance(value, list):
        return " ".join(map(str, value))
    return escape_spreadsheet_formula(escape_control_characters(value)) if isinstance(value, str) else value

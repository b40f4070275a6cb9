"""Results as JSON and CSV files."""

import csv
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from vishwatch.terminal.text import escape_spreadsheet_formula
from vishwatch_training.evaluation.verdicts import VerdictOutcomes
from vishwatch_training.report.tables import Figures


def write_results(directory: Path, results: dict[str, Any]) -> None:
    (directory / "results.json").write_text(json.dumps(results, indent=1) + "\n")


def write_figures(directory: Path, figures: Figures) -> None:
    """Write figures.csv, with a row for each rate."""
    interval_keys = ("count", "total", "low", "high")
    rows = (
        [
            escape_spreadsheet_formula(subject),
            name,
            column[name],
            *map(column["intervals"].get(name, {}).get, interval_keys),
        ]
        for subject, column in figures.items()
        for name in (*column["intervals"], "f1")
    )
    _write_csv(directory / "figures.csv", ["subject", "figure", "value", *interval_keys], rows)


def write_scores(directory: Path, condition: str, outcomes: VerdictOutcomes) -> None:
    """In ASVspoof's format, fields are separated by spaces and a higher score means bona fide."""
    rows = (
        [
            *map(escape_spreadsheet_formula, (str(clip.path), clip.label, clip.generator)),
            judgement.verdict,
            judgement.p_synthetic,
        ]
        for clip, judgement in zip(outcomes.clips, outcomes.judgements, strict=True)
    )
    _write_csv(directory / f"scores-{condition}.csv", ["path", "label", "generator", "verdict", "p_synthetic"], rows)
    lines = (
        f"{'_'.join(clip.path.stem.split())} {np.log((1 - p_synthetic) / p_synthetic):.6f}\n"
        for clip, p_synthetic in zip(outcomes.clips, outcomes.p_synthetic.clip(1e-12, 1 - 1e-12), strict=True)
    )
    (directory / f"scores-{condition}.txt").write_text("".join(lines), encoding="utf-8", errors="replace")


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8", errors="replace") as file:
        csv.writer(file).writerows([header, *rows])

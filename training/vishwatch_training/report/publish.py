"""Sends one set of results to every output."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from vishwatch_training.evaluation.metrics import Outcomes
from vishwatch_training.report.files import write_figures, write_results
from vishwatch_training.report.page import write_page
from vishwatch_training.report.tables import ReportTable
from vishwatch_training.report.terminal import print_table


def publish_report(
    directory: Path,
    title: str,
    results: dict[str, Any],
    outcomes: Mapping[str, Outcomes],
    tables: Sequence[ReportTable],
) -> None:
    """Print `tables`, and write results.json, figures.csv and report.html."""
    write_results(directory, results)
    write_figures(directory, {name: outcome.compute_figures() for name, outcome in outcomes.items()})
    write_page(directory / "report.html", title, results, outcomes, tables)
    for table in tables:
        print_table(*table)

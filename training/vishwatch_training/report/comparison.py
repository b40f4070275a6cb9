"""The report that ends a run: the new model beside its base, on the same validation audio."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vishwatch.core.decision import RECENT_SPEECH_S
from vishwatch.core.model import Model
from vishwatch_training.data.clips import Clip
from vishwatch_training.data.workers import Workers
from vishwatch_training.evaluation.conditions import CONDITIONS
from vishwatch_training.evaluation.verdicts import VerdictOutcomes, describe_thresholds, judge_clips
from vishwatch_training.report.publish import publish_report
from vishwatch_training.report.tables import build_figure_table, build_threshold_table


def report_comparison(
    model_bytes: bytes,
    base_bytes: bytes | None,
    clips: Sequence[Clip],
    results: dict[str, Any],
    directory: Path,
    workers: Workers,
) -> None:
    """Publish `results`, extended with `thresholds` and `conditions`."""
    models = {"new": model_bytes} | ({"base": base_bytes} if base_bytes else {})
    thresholds = {name: describe_thresholds(Model(stored).metadata.thresholds) for name, stored in models.items()}
    tables, outcomes, figures = [build_threshold_table(thresholds)], dict[str, VerdictOutcomes](), {}
    for condition in CONDITIONS:
        by_model = dict(
            zip(models, judge_clips([*models.values()], clips, condition, RECENT_SPEECH_S, workers), strict=True)
        )
        outcomes |= {f"{name}, {condition}": outcome for name, outcome in by_model.items()}
        figures[condition] = {
            name: outcome.compute_figures() | {"worst_clips": outcome.find_worst_clips()}
            for name, outcome in by_model.items()
        }
        tables.append(build_figure_table(f"Validation clips, {condition}", figures[condition]))
    publish_report(
        directory, "Validation", results | {"thresholds": thresholds, "conditions": figures}, outcomes, tables
    )

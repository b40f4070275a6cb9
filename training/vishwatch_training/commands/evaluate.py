from argparse import Namespace
from pathlib import Path
from typing import Any

from vishwatch.core.model import Model
from vishwatch_training.commands.shared import create_workers, read_model_bytes, select_clips
from vishwatch_training.data.clips import TEST
from vishwatch_training.evaluation.verdicts import describe_thresholds, judge_clips
from vishwatch_training.report.files import write_scores
from vishwatch_training.report.publish import publish_report
from vishwatch_training.report.tables import build_figure_table, build_threshold_table, build_worst_clip_table


def main(options: Namespace) -> None:
    model_bytes, clips = read_model_bytes(options.model), select_clips(options, TEST)
    workers, model_name = create_workers(options, options.out), Path(options.model).name
    outcomes, figures = {}, dict[str, dict[str, Any]]()
    for condition in options.conditions:
        (outcome,) = judge_clips([model_bytes], clips, condition, options.seconds, workers)
        outcomes[condition] = outcome
        figures[condition] = outcome.compute_figures() | outcome.compute_breakdowns()
        figures[condition]["worst_clips"] = outcome.find_worst_clips()
        write_scores(options.out, condition, outcome)
    thresholds = describe_thresholds(Model(model_bytes).metadata.thresholds)
    tables = [
        *(build_worst_clip_table(condition, column["worst_clips"]) for condition, column in figures.items()),
        build_threshold_table({model_name: thresholds}),
        build_figure_table("Verdicts", figures),
    ]
    results = {"thresholds": thresholds, "conditions": figures}
    publish_report(options.out, f"{model_name} on {options.input.name}", results, outcomes, tables)

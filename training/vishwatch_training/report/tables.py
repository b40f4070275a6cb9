"""Tables of results. They are built from the contents of results.json, so no output can disagree with it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

Figures = dict[str, dict[str, Any]]  # By the name of a condition or a model.

_FIGURE_TITLES = {
    "eer": "EER",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "false_trust": "Synthetic called human",
    "cleared": "Human called human",
    "false_alarms": "Human called synthetic",
    "noise_alarms": "Noise called synthetic",
}


class ReportTable(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def transpose(self) -> "ReportTable":
        header, *rows = zip(self.header, *self.rows, strict=True)
        return ReportTable(self.title, header, rows)


def format_percent(rate: float | None) -> str:
    return "-" if rate is None else f"{100 * rate:.1f}"


def format_mean_and_std(figure: dict[str, float]) -> str:
    return f"{format_percent(figure['mean'])} ± {format_percent(figure['std'])}"


def format_figure(figures: dict[str, Any], name: str) -> str:
    """For example, `24.0 (96/400, 19.9-28.5)`."""
    if not (interval := figures["intervals"].get(name)):
        return format_percent(figures[name])
    bounds = f"{format_percent(interval['low'])}-{format_percent(interval['high'])}"
    return f"{format_percent(figures[name])} ({interval['count']}/{interval['total']}, {bounds})"


def build_figure_table(subject: str, figures: Figures) -> ReportTable:
    rows = [
        [title, *(format_figure(column, name) for column in figures.values())]
        for name, title in _FIGURE_TITLES.items()
        if any(column.get(name) is not None for column in figures.values())
    ]
    return ReportTable(f"{subject}: percent (count/total, 95% interval)", ["", *figures], rows)


def build_threshold_table(thresholds_by_model: Figures) -> ReportTable:
    columns = thresholds_by_model.values()
    names = dict.fromkeys(name for column in columns for name in column)
    rows = [[name, *(f"{column[name]:.3f}" if name in column else "-" for column in columns)] for name in names]
    return ReportTable("Thresholds in use", ["", *thresholds_by_model], rows)


def build_worst_clip_table(condition: str, clips: Sequence[dict[str, Any]]) -> ReportTable:
    rows = [[clip["path"], clip["label"], clip["verdict"], f"{clip['p_synthetic']:.3f}"] for clip in clips]
    return ReportTable(f"Worst clips, {condition}", ["", "Label", "Verdict", "p_synthetic"], rows)

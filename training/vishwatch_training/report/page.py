"""One HTML file that needs no network. All text goes through `escape`."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

from vishwatch_training.evaluation.metrics import Outcomes
from vishwatch_training.report.plots import render_curves
from vishwatch_training.report.tables import ReportTable, format_figure, format_mean_and_std, format_percent

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem; color: #222 }
table { border-collapse: collapse; margin: 0 2rem 1.5rem 0; display: inline-table; vertical-align: top }
caption { text-align: left; font-weight: 600; white-space: nowrap }
th, td { padding: .25rem .7rem; border-bottom: 1px solid #ddd; text-align: right }
th:first-child { text-align: left; overflow-wrap: anywhere }
th { font-weight: 500 } svg { max-width: 100%; height: auto }
"""


Cell = str | tuple[str, float]  # Text, or text on a colour from red at 0.5 to green at 1.


def write_page(
    path: Path, title: str, results: dict[str, Any], outcomes: Mapping[str, Outcomes], tables: Sequence[ReportTable]
) -> None:
    figures = {name: outcome.compute_figures() for name, outcome in outcomes.items()}
    two_classes = {name: outcome for name, outcome in outcomes.items() if figures[name]["eer"] is not None}
    sections = {
        "Shortcut audit": "".join(f"<p>{escape(finding)}</p>" for finding in results.get("audit", ())),
        "Across corpora": "".join(_render_heat_map(*entry) for entry in results.get("cross_dataset", {}).items()),
        "Figures": "".join(_render_table(*table) for table in tables),
        "Curves": render_curves(two_classes) if two_classes else "",
        "Confusion matrices": "".join(
            _render_confusion(name, values["confusion_matrix"]) for name, values in figures.items()
        ),
        "Feature importances": _render_importances(results.get("models", {})),
        "By generator": _render_breakdown("generator", outcomes),
        "By language": _render_breakdown("language", outcomes),
    }
    body = "".join(f"<h2>{heading}</h2>{content}\n" for heading, content in sections.items() if content)
    head = f'<meta charset="utf-8"><title>{escape(title)}</title><style>{_STYLE}</style>'
    page = f'<!doctype html><html lang="en">{head}<h1>{escape(title)}</h1>\n{body}</html>\n'
    path.write_text(page, encoding="utf-8", errors="replace")


def _render_table(caption: str, header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> str:
    def render_cell(content: Cell) -> str:
        if isinstance(content, str):
            return f"<td>{escape(content)}</td>"
        return f'<td style="background: hsl({max(0, content[1] - 0.5) * 240:.0f} 65% 82%)">{escape(content[0])}</td>'

    body = "".join(f"<tr><th>{escape(str(name))}</th>{''.join(map(render_cell, cells))}</tr>" for name, *cells in rows)
    heads = "".join(f"<th>{escape(name)}</th>" for name in header)
    return f"<table><caption>{escape(caption)}</caption><tr>{heads}</tr>{body}</table>" if body else ""


def _render_heat_map(model: str, by_corpus: dict[str, Any]) -> str:
    rows: list[list[Cell]] = [
        [corpus, *((format_mean_and_std(cell["accuracy"]), cell["accuracy"]["mean"]) for cell in tests.values())]
        for corpus, tests in by_corpus.items()
    ]
    return _render_table(
        f"{model}: accuracy in percent", ["Trained on ↓, tested on →", *next(iter(by_corpus.values()))], rows
    )


def _render_confusion(name: str, matrix: list[list[int]]) -> str:
    rows = ([label, *map(str, counts)] for label, counts in zip(("Human", "Synthetic"), matrix, strict=True))
    return _render_table(name, ["Is ↓, called →", "not synthetic", "synthetic"], rows)


def _render_importances(models: dict[str, Any]) -> str:
    importances = {
        name: values["feature_importances"] for name, values in models.items() if "feature_importances" in values
    }
    columns = dict.fromkeys(column for values in importances.values() for column in values)
    rows = ([column, *(format_percent(values.get(column)) for values in importances.values())] for column in columns)
    return _render_table("In percent", ["", *importances], rows)


def _render_breakdown(column: str, outcomes: Mapping[str, Outcomes]) -> str:
    breakdowns = [outcome.compute_breakdown(column) for outcome in outcomes.values()]

    def build_cell(figures: dict[str, Any] | None) -> Cell:
        return (format_figure(figures, "accuracy"), figures["accuracy"]) if figures else "-"

    rows: list[list[Cell]] = [
        [value, *(build_cell(breakdown.get(value)) for breakdown in breakdowns)]
        for value in sorted({value for breakdown in breakdowns for value in breakdown})
    ]
    return _render_table("Accuracy: percent (count/total, 95% interval)", ["", *outcomes], rows)

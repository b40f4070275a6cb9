from argparse import Namespace
from pathlib import Path

from vishwatch_training import model_files
from vishwatch_training.baseline import protocol
from vishwatch_training.commands.shared import create_workers
from vishwatch_training.data import splits
from vishwatch_training.data.audit import audit_clips
from vishwatch_training.data.clips import Clip, require_both_classes, select_speech
from vishwatch_training.data.corpora import read_clips
from vishwatch_training.data.csv_reader import CsvReader
from vishwatch_training.data.manifest import read_manifest
from vishwatch_training.data.tables import Table, has_feature_columns, read_table
from vishwatch_training.data.workers import Workers
from vishwatch_training.report.publish import publish_report
from vishwatch_training.report.tables import build_figure_table
from vishwatch_training.trainer import pipeline
from vishwatch_training.trainer.config import FORMAT_VERSION, NetworkConfig, RunConfig


def main(options: Namespace) -> None:
    dataset = _read_input(options.input)
    require_both_classes(dataset.clips if isinstance(dataset, Table) else dataset, str(options.input), splits.FOLDS)
    test_dataset = _read_input(options.test) if options.test else None
    workers = create_workers(options, options.out)
    table = _extract_table(dataset, workers)
    findings = audit_clips(table.clips, None if isinstance(dataset, Table) else workers)
    results, outcomes = protocol.compare_feature_sets(
        table, None if test_dataset is None else _extract_table(test_dataset, workers), options.jobs
    )
    results["audit"] = findings
    figures = {title: outcome.compute_figures() for title, outcome in outcomes.items()}
    tables = [build_figure_table("Five folds", figures).transpose()]
    publish_report(options.out, f"The seed protocol on {options.input.name}", results, outcomes, tables)
    selected, grouped_by = results["selected"], results["grouped_by"]
    print(f"Selected by F1: {selected}. Shuffled folds are optimistic:", end=" ")
    print(
        f"trust those grouped by {grouped_by}."
        if grouped_by
        else "add a `source` or `speaker` column for grouped ones."
    )
    if isinstance(dataset, Table):
        print("No model is exported from a table: the daemon could not compute its features.")
    elif options.export:
        config = RunConfig(FORMAT_VERSION, network=NetworkConfig(selected))
        trained = pipeline.train_model(
            pipeline.assign_validation_split(dataset, config.seed), config, options.out, workers
        )
        model_files.save_model(trained.model_bytes, options.out / f"{selected}.onnx")
        print(f"Wrote {options.out / selected}.onnx")


def _read_input(path: Path) -> Table | list[Clip]:
    if path.is_dir():
        return read_clips(path)
    reader = CsvReader(path)
    return read_table(reader) if has_feature_columns(reader) else read_manifest(reader)


def _extract_table(dataset: Table | list[Clip], workers: Workers) -> Table:
    return (
        dataset if isinstance(dataset, Table) else protocol.extract_first_second_table(select_speech(dataset), workers)
    )

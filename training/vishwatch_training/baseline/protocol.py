"""The seed method's protocol: a row for each clip's first second, and five-fold cross-validation."""

import time
from collections.abc import Sequence
from typing import Any

import joblib
import numpy as np
from numpy.random import Generator
from sklearn.model_selection import cross_val_predict

from vishwatch.audio.files import read_mono
from vishwatch.core.features import BASELINE_FEATURE_SETS
from vishwatch.core.runtime import open_session
from vishwatch.core.spectrum import Floats
from vishwatch.errors import UsageError
from vishwatch_training.baseline import boosting
from vishwatch_training.baseline.export import export_pipeline
from vishwatch_training.data import splits
from vishwatch_training.data.clips import Clip, get_synthetic_mask, require_both_classes
from vishwatch_training.data.tables import Table
from vishwatch_training.data.workers import Workers
from vishwatch_training.evaluation.metrics import Outcomes

_SEED = 42
_TIMED_CLIPS = 100
_TIMED_PREDICTIONS = 1_000


def extract_first_second_table(clips: Sequence[Clip], workers: Workers) -> Table:
    rows = list(workers.map_clips(_extract_first_second, clips, "Extracting", boosting.HYBRID.window_s))
    readable = [clip for clip, _ in rows]
    require_both_classes(readable, "the readable audio", splits.FOLDS)
    timed = [_pad_to_window(read_mono(clip.path, boosting.HYBRID.window_s)) for clip in readable[:_TIMED_CLIPS]]
    feature_ms = {
        features.name: _measure_total_ms(features.extract_baseline, timed) / len(timed)
        for features in BASELINE_FEATURE_SETS
    }
    return Table(readable, list(boosting.HYBRID.columns), np.array([row for _, row in rows], float), feature_ms)


def compare_feature_sets(table: Table, other: Table | None, jobs: int) -> tuple[dict[str, Any], dict[str, Outcomes]]:
    """The results, and the outcomes behind them by title. Models fitted to all of `table` are tried on `other`."""
    require_both_classes(table.clips, "the input", splits.FOLDS)
    synthetic = get_synthetic_mask(table.clips).astype(int)
    grouped_by, grouped = splits.make_grouped_folds(table.clips, _SEED)
    folds_by_kind = {"shuffled": splits.make_shuffled_folds(table.clips, _SEED)} | (
        {"grouped": grouped} if grouped else {}
    )
    if other and (missing := [column for column in table.columns if column not in other.columns]):
        raise UsageError(f"the test input lacks the column {missing[0]!r}: give two inputs of one kind")
    sets = table.feature_sets
    fitted = joblib.Parallel(jobs)(
        joblib.delayed(boosting.build_classifier().fit)(table.select_columns(columns), synthetic)
        for columns in sets.values()
    )

    models, outcomes = {}, dict[str, Outcomes]()
    for (name, columns), pipeline in zip(sets.items(), fitted, strict=True):
        rows, by_kind = table.select_columns(columns), {}
        for kind, folds in folds_by_kind.items():
            predicted = cross_val_predict(pipeline, rows, synthetic, cv=folds, method="predict_proba", n_jobs=jobs)
            by_kind[kind] = Outcomes(table.clips, predicted[:, 1])
        if other:
            by_kind["test"] = Outcomes(other.clips, pipeline.predict_proba(other.select_columns(columns))[:, 1])
        outcomes |= {f"{name}, {kind}": outcome for kind, outcome in by_kind.items()}
        models[name] = {
            "columns": columns,
            **by_kind.pop("shuffled").compute_figures(),
            **{kind: outcome.compute_figures() | outcome.compute_breakdowns() for kind, outcome in by_kind.items()},
            "feature_ms_per_sample": table.feature_ms.get(name),
            **_time_predictions(pipeline, rows.astype(np.float32)),
            "feature_importances": dict(zip(columns, pipeline[-1].feature_importances_.tolist(), strict=True)),
        }
    selected = max(models, key=lambda name: models[name]["f1"])
    return {"selected": selected, "grouped_by": grouped_by or None, "models": models}, outcomes


def _pad_to_window(audio: Floats) -> Floats:
    return np.pad(audio, (0, boosting.WINDOW_SAMPLES - len(audio)))


def _extract_first_second(audio: Floats, _: Generator) -> Floats:
    return boosting.HYBRID.extract_baseline(_pad_to_window(audio))


def _time_predictions(pipeline: Any, rows: Floats) -> dict[str, float]:
    session = open_session(export_pipeline(pipeline, rows).SerializeToString())
    single_rows = list(np.resize(rows, (_TIMED_PREDICTIONS, 1, rows.shape[1])))
    return {
        "predictions_1000_ms": _measure_total_ms(pipeline.predict_proba, single_rows),
        "predictions_1000_onnx_ms": _measure_total_ms(
            lambda row: session.run(["probabilities"], {"features": row}), single_rows
        ),
    }


def _measure_total_ms(function: Any, inputs: list[Floats]) -> float:
    started_s = time.perf_counter()
    for value in inputs:
        function(value)
    return 1e3 * (time.perf_counter() - started_s)

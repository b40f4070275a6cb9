"""The baseline classifier and its training rows."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
import onnx
from numpy.random import Generator
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

from vishwatch.core.features import FEATURE_SETS, FeatureSet
from vishwatch.core.spectrum import RATE_HZ, Floats
from vishwatch_training.baseline.export import export_pipeline
from vishwatch_training.data.clips import Clip, get_synthetic_mask, require_both_classes
from vishwatch_training.data.tables import Table
from vishwatch_training.data.workers import Workers

HYBRID = FEATURE_SETS["hybrid"]
WINDOW_SAMPLES = round(HYBRID.window_s * RATE_HZ)


def build_classifier(seed: int = 42) -> Pipeline:
    trees = GradientBoostingClassifier(
        n_estimators=200, max_depth=4, learning_rate=0.1, subsample=0.8, random_state=seed
    )
    return make_pipeline(StandardScaler(), trees)


def extract_window_table(
    clips: Sequence[Clip],
    effect: Callable[[Floats, Generator], Floats],
    max_duration_s: float,
    seed: int,
    workers: Workers,
) -> Table:
    """All 19 features of each whole second of the clips, after `effect`."""
    seeds = range(seed * len(clips), (seed + 1) * len(clips))
    rows = list(
        workers.map_clips(functools.partial(_extract_windows, effect), clips, "Extracting", max_duration_s, seeds)
    )
    require_both_classes([clip for clip, _ in rows], "the readable training audio")
    row_clips = [clip for clip, clip_values in rows for _ in clip_values]
    return Table(row_clips, list(HYBRID.columns), np.concatenate([clip_values for _, clip_values in rows]))


def _extract_windows(effect: Callable[[Floats, Generator], Floats], audio: Floats, rng: Generator) -> Floats:
    processed = effect(np.pad(audio, (0, max(0, WINDOW_SAMPLES - len(audio)))), rng)
    count = max(1, len(processed) // WINDOW_SAMPLES)
    return np.stack([HYBRID.extract_baseline(window) for window in np.resize(processed, (count, WINDOW_SAMPLES))])


def fit_model(table: Table, features: FeatureSet, seed: int = 42) -> onnx.ModelProto:
    rows, synthetic = table.select_columns(list(features.columns)).astype(np.float32), get_synthetic_mask(table.clips)
    # One class may have the longer clips, and so more rows.
    weights = {"gradientboostingclassifier__sample_weight": compute_sample_weight("balanced", synthetic)}
    return export_pipeline(build_classifier(seed).fit(rows.astype(float), synthetic.astype(int), **weights), rows)

"""From labelled clips to a calibrated model file."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

from vishwatch.core.decision import Thresholds
from vishwatch.core.features import BASELINE_FEATURE_SETS
from vishwatch.core.metadata import Calibration, Metadata
from vishwatch.core.model import Model
from vishwatch.errors import UsageError
from vishwatch_training import model_files
from vishwatch_training.augment.backgrounds import Backgrounds
from vishwatch_training.augment.neural_suppressors import check_suppressor
from vishwatch_training.augment.pipeline import Augmenter
from vishwatch_training.baseline import boosting
from vishwatch_training.data import splits
from vishwatch_training.data.callers import MIN_CALL_S, group_callers, measure_durations
from vishwatch_training.data.clips import (
    HUMAN,
    NO_SPEECH,
    SYNTHETIC,
    TRAIN,
    VALIDATION,
    Clip,
    require_both_classes,
    select_speech,
)
from vishwatch_training.data.weights import compute_sampling_weights
from vishwatch_training.data.workers import Workers
from vishwatch_training.evaluation import calibration
from vishwatch_training.evaluation.calls import score_calls
from vishwatch_training.trainer.config import RunConfig
from vishwatch_training.trainer.run_key import compute_run_key

log = logging.getLogger(__name__)

_BASELINES = {features.name: features for features in BASELINE_FEATURE_SETS}
_MAX_BASELINE_CLIPS = 8_000  # scikit-learn's boosting uses one core, and more rows gain little.
_BASELINE_CLIP_S = 3.0
# The default sensitivity allows an alert in one human call of 200, which fewer callers cannot measure.
MIN_CALIBRATION_CALLERS = {HUMAN: 200, SYNTHETIC: 50}


class TrainedModel(NamedTuple):
    model_bytes: bytes
    history: Sequence[dict[str, float | None]] = ()
    is_detector: bool = True  # A gate has no metadata and no thresholds.


def check_config(config: RunConfig) -> None:
    """Raise for what would otherwise fail only after the data has been prepared."""
    name, base, optimizer = config.network.name, config.network.base, config.optimizer
    if base and (name in _BASELINES or Model.load(base).metadata.name != name):
        raise UsageError(f"{name} cannot be fine-tuned from {base}: both must be the same network, such as cnn")
    if optimizer.keep and not base:
        raise UsageError("`keep` is a fraction of the base model: give `--from cnn`, or `base` in [network]")
    for suppressor, model_path in config.augmentation.suppressors.items():
        check_suppressor(suppressor, model_path)
    if name not in _BASELINES:
        from vishwatch_training.trainer.network_training import build_network, load_teachers

        build_network(config)
        load_teachers(config)
    elif optimizer.steps or optimizer.learning_rate or optimizer.sharpness_aware:
        log.warning(
            "the steps, the learning rate and sharpness-aware steps are for networks, and do not change %s", name
        )


def assign_validation_split(clips: Sequence[Clip], seed: int) -> list[Clip]:
    require_both_classes(splits.select_split(clips, TRAIN), "the training part", splits.FOLDS)
    return splits.hold_out_split(clips, VALIDATION, seed)


def train_model(clips: Sequence[Clip], config: RunConfig, work_directory: Path, workers: Workers) -> TrainedModel:
    """Train on the split `train`, and calibrate on `validation`."""
    name, base, history = config.network.name, config.network.base, list[dict[str, float | None]]()
    training_clips, validation_clips = (splits.select_split(clips, split) for split in (TRAIN, VALIDATION))
    if name in _BASELINES:
        require_both_classes(validation_clips, "the validation part")
        features, graph = _BASELINES[name], _fit_baseline(training_clips, config, workers)
    else:
        from vishwatch_training.networks.registry import NETWORKS
        from vishwatch_training.trainer.network_training import train_network

        features, (graph, history) = NETWORKS[name].features, train_network(clips, config, work_directory, workers)
        if NETWORKS[name].task != "voice":
            return TrainedModel(graph.SerializeToString(), history, is_detector=False)
    provenance = {"seed": config.seed, "fine_tuned": bool(base), "run_key": compute_run_key(clips, config)}
    metadata = Metadata(name, features, Calibration(), Thresholds(), _count_clips(training_clips) | provenance)
    if base and (shortfall := describe_caller_shortfall(validation_clips, workers)):
        log.warning("keeping the calibration and thresholds of %s: %s", base, shortfall)
        stored = Model.load(base).metadata
        metadata = replace(metadata, calibration=stored.calibration, thresholds=stored.thresholds)
        return TrainedModel(model_files.serialize_model(graph, metadata), history)
    return TrainedModel(calibrate_model(graph, metadata, validation_clips, workers), history)


def calibrate_model(graph: onnx.ModelProto, metadata: Metadata, clips: Sequence[Clip], workers: Workers) -> bytes:
    """Return the model file with a new calibration and new thresholds."""
    if shortfall := describe_caller_shortfall(clips, workers):
        log.warning("the thresholds are unreliable: %s", shortfall)
    calls = score_calls(model_files.serialize_uncalibrated(graph, metadata.features), clips, workers)
    platt, thresholds, alert_rates = calibration.calibrate(calls)
    for condition, rate in alert_rates.items():
        log.info("%s: %d of %d synthetic callers alert", condition, rate.hits, rate.total)
    return model_files.serialize_model(graph, replace(metadata, calibration=platt, thresholds=thresholds))


def describe_caller_shortfall(clips: Sequence[Clip], workers: Workers) -> str | None:
    """Return None if `clips` have MIN_CALIBRATION_CALLERS."""
    callers = group_callers(measure_durations(clips, workers))
    counts = Counter(caller.label for caller in callers if caller.duration_s >= MIN_CALL_S)
    if all(counts[label] >= min_count for label, min_count in MIN_CALIBRATION_CALLERS.items()):
        return None
    return (
        f"validation has {counts[HUMAN]} human and {counts[SYNTHETIC]} synthetic callers of {MIN_CALL_S:g} s or more, "
        f"and calibration needs {MIN_CALIBRATION_CALLERS[HUMAN]} and {MIN_CALIBRATION_CALLERS[SYNTHETIC]}"
    )


def _count_clips(clips: Sequence[Clip]) -> dict[str, Any]:
    """Counts only: model files are shared, and names of files or speakers may be private."""
    return {
        "clips": dict(Counter(clip.label for clip in clips)),
        **{f"{column}s": len({getattr(clip, column) for clip in clips} - {""}) for column in ("source", "generator")},
    }


def _fit_baseline(clips: list[Clip], config: RunConfig, workers: Workers) -> onnx.ModelProto:
    speech = select_speech(clips)
    if len(speech) > _MAX_BASELINE_CLIPS:
        rng, probabilities = np.random.default_rng(config.seed), compute_sampling_weights(speech) / 2
        speech = [speech[index] for index in rng.choice(len(speech), _MAX_BASELINE_CLIPS, False, probabilities)]
    noises = workers.select_readable([clip for clip in clips if clip.label == NO_SPEECH])
    augmenter = Augmenter(Backgrounds.from_clips(noises), config.augmentation)
    workers = replace(workers, cache=workers.cache and workers.cache / compute_run_key(clips, config))
    table = boosting.extract_window_table(speech, augmenter, _BASELINE_CLIP_S, config.seed, workers)
    return boosting.fit_model(table, _BASELINES[config.network.name])

"""The cross-dataset protocol of Müller et al., MLAAD, arXiv:2401.09512: train on one corpus, test on all."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from numpy.random import Generator

from vishwatch.core.features import FEATURE_SETS, LOG_MEL
from vishwatch.core.spectrum import Floats
from vishwatch.errors import UsageError
from vishwatch_training import model_files
from vishwatch_training.augment.backgrounds import Backgrounds
from vishwatch_training.augment.codecs import transcode
from vishwatch_training.baseline import boosting
from vishwatch_training.data import splits
from vishwatch_training.data.clips import TEST, TRAIN, Clip, require_both_classes, select_speech
from vishwatch_training.data.workers import Workers, compute_code_digest
from vishwatch_training.evaluation.metrics import Outcomes
from vishwatch_training.evaluation.scoring import ClipScorer
from vishwatch_training.trainer.config import FORMAT_VERSION, OptimizerConfig, RunConfig

CLIP_S = 5.0
_CODEC_NAMES = ("g711", "gsm", "amr", "g722", "opus", "mp3", "aac")


@dataclass(frozen=True)
class Protocol:
    models: Sequence[str]
    trials: int
    max_clip_count: int
    steps: int
    seed: int
    backgrounds: Backgrounds
    workers: Workers
    directory: Path

    def run_trials(
        self, trained_on: dict[str, list[Clip]], tests: dict[str, list[Clip]]
    ) -> tuple[dict[str, Any], dict[str, Outcomes]]:
        """Figures as [model][training corpus][test corpus], and each model's outcomes on the corpora it never saw."""
        files = {
            (model, corpus, trial): model_bytes
            for corpus, clips in trained_on.items()
            for trial in range(self.trials)
            for model, model_bytes in self._train_models(
                corpus, splits.select_split(clips, TRAIN), self.seed + trial
            ).items()
        }
        columns = {key: index for index, key in enumerate(files)}
        table: dict[str, Any] = {model: {corpus: {} for corpus in trained_on} for model in self.models}
        unseen: dict[str, list[Outcomes]] = {model: [] for model in self.models}
        for test, clips in tests.items():
            scored = list(
                self.workers.map_clips(
                    ClipScorer([*files.values()]).predict_probabilities, clips, f"Testing {test}", CLIP_S
                )
            )
            if not scored:
                raise UsageError(f"no clip of {test} can be read: check its paths")
            readable, scores = [clip for clip, _ in scored], np.array([clip_values for _, clip_values in scored])
            for model, corpus in ((model, corpus) for model in self.models for corpus in trained_on):
                trials = [Outcomes(readable, scores[:, columns[model, corpus, trial]]) for trial in range(self.trials)]
                table[model][corpus][test] = _summarize_trials(trials)
                unseen[model] += trials[:1] if corpus != test else []
        return table, {
            f"{model}, on other corpora": _pool_outcomes(outcomes) for model, outcomes in unseen.items() if outcomes
        }

    def _train_models(self, corpus: str, clips: list[Clip], seed: int) -> dict[str, bytes]:
        require_both_classes(clips, f"the training part of {corpus}")
        sampled, effect, files = (
            splits.sample_balanced(clips, self.max_clip_count, seed),
            partial(_augment_audio, self.backgrounds),
            {},
        )
        if feature_sets := [FEATURE_SETS[model] for model in self.models if model != "cnn"]:
            table = boosting.extract_window_table(sampled, effect, CLIP_S, seed, self.workers)
            cache_directory = self.workers.cache and self.workers.cache / compute_code_digest()
            fit = joblib.Memory(cache_directory, verbose=0).cache(boosting.fit_model)
            graphs = joblib.Parallel(self.workers.jobs)(
                joblib.delayed(fit)(table, features, seed) for features in feature_sets
            )
            files = {
                features.name: model_files.serialize_uncalibrated(graph, features)
                for features, graph in zip(feature_sets, graphs, strict=True)
            }
        if "cnn" in self.models:
            from vishwatch_training.trainer.network_training import train_network

            config = RunConfig(FORMAT_VERSION, seed, optimizer=OptimizerConfig(steps=self.steps))
            graph, _ = train_network(sampled, config, self.directory, self.workers, effect)
            files["cnn"] = model_files.serialize_uncalibrated(graph, LOG_MEL)
        return files


def _augment_audio(backgrounds: Backgrounds, audio: Floats, rng: Generator) -> Floats:
    """The protocol's augmentation: noise or music with probability 0.05, and a codec with probability 0.2."""
    if rng.random() < 0.05:
        audio = backgrounds.add_noise(audio, rng, 5, 30)
    return transcode(audio, str(rng.choice(_CODEC_NAMES)), rng) if rng.random() < 0.2 else audio


def assign_test_split(clips: Sequence[Clip], seed: int) -> list[Clip]:
    """A corpus with no official split gets a seeded one that keeps speakers apart."""
    return splits.hold_out_split(select_speech(clips), TEST, seed, columns=("speaker", "source"))


def select_test_clips(clips: Sequence[Clip]) -> list[Clip]:
    """The test part, or everything if none is marked."""
    return select_speech(splits.select_split(clips, TEST) or clips)


def _compute_mean_and_std(values: list[float]) -> dict[str, float]:
    return {"mean": float(np.mean(values)), "std": float(np.std(values, ddof=len(values) > 1))}


def _summarize_trials(trials: list[Outcomes]) -> dict[str, Any]:
    eers = [eer for trial in trials if (eer := trial.eer) is not None]
    summary: dict[str, Any] = {
        "rows": len(trials[0].clips),
        "accuracy": _compute_mean_and_std([float(trial.correct.mean()) for trial in trials]),
        "eer": _compute_mean_and_std(eers) if eers else None,
    }
    for column in ("generator", "language"):
        values = np.array([getattr(clip, column) for clip in trials[0].clips])
        summary[f"by_{column}"] = {
            str(value): _compute_mean_and_std([float(trial.correct[values == value].mean()) for trial in trials])
            for value in np.unique(values[values != ""])
        }
    return summary


def _pool_outcomes(outcomes: list[Outcomes]) -> Outcomes:
    return Outcomes(
        [clip for part in outcomes for clip in part.clips], np.concatenate([part.p_synthetic for part in outcomes])
    )

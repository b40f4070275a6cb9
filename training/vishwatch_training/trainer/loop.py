"""The training loop. A resumed or lengthened run gives the same weights as an uninterrupted one."""

import copy
import logging
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, update_bn
from torch.utils.data import DataLoader, Dataset

from vishwatch.core.spectrum import FRAMES_PER_S
from vishwatch.errors import VishwatchError
from vishwatch_training.trainer.checkpoints import CheckpointStore
from vishwatch_training.trainer.config import RunConfig
from vishwatch_training.trainer.distillation import Teachers, compute_distillation_loss
from vishwatch_training.trainer.examples import Example, Examples
from vishwatch_training.trainer.optimizer import MuonAdamW
from vishwatch_training.trainer.replay import ReplayBuffer
from vishwatch_training.trainer.sam import perturb_weights

log = logging.getLogger(__name__)

_WINDOW_FRACTIONS = (0.35, 0.6, 0.8, 0.985, 0.985, 0.985)  # The speech gate trims windows, so lengths vary.
_CHECKPOINT_STEPS = 250
_INITIAL_BATCHES = 4  # Of examples, before the first step.
_MIN_INITIAL_EXAMPLES = 64
_MAX_STORED_EXAMPLES = 64  # At once, and so at most the smallest `replay_examples`.
_WARM_UP_STEPS = 100
_DECAY_FRACTION = 0.6
_BATCH_NORM_BATCHES = 40
_AVERAGED_FRACTION = 0.03  # The averaging horizon, as a fraction of the steps so far.

Tensors = tuple[Tensor, ...] | list[Tensor]
Validate = Callable[[nn.Module], dict[str, float | None]]


class Trainer:
    """`config.optimizer` must have its `steps` and `learning_rate` set."""

    def __init__(
        self,
        network: nn.Module,
        examples: Examples,
        config: RunConfig,
        directory: Path,
        teachers: Teachers | None = None,
    ) -> None:
        assert config.optimizer.steps and config.optimizer.learning_rate
        self.total_steps, self._peak_learning_rate = config.optimizer.steps, config.optimizer.learning_rate
        self._config, self._examples = config, examples
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._network = network.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._teachers = teachers and teachers.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._initial_weights = copy.deepcopy(self._network.state_dict())
        self._average = AveragedModel(self._network, multi_avg_fn=_update_averages, use_buffers=True).eval()
        self._optimizer = MuonAdamW(self._network, config.optimizer.weight_decay)
        self._replay = ReplayBuffer(
            config.optimizer.replay_examples, examples.max_frame_count, len(examples.features.columns), self._device
        )
        self._stateful_parts: list[Any] = [self._network, self._average, *self._optimizer.stateful_parts]
        self._decay_start_step = int(self.total_steps * (1 - _DECAY_FRACTION))
        self._checkpoints = CheckpointStore(directory, self.total_steps, self._decay_start_step)
        self.step, self._losses = 0, list[float]()
        self.history: list[dict[str, float | None]] = []
        if state := self._checkpoints.load_state():
            self.step, self._losses, self.history = state["step"], state["losses"], state["history"]
            for part, part_state in zip(self._stateful_parts, state["parts"], strict=True):
                part.load_state_dict(part_state)
            log.info("resuming at step %d of %d", self.step, self.total_steps)

    def run_steps(self, worker_count: int = 0, validate: Validate | None = None) -> Iterator[float]:
        """Yield each remaining step's loss."""
        if self.step == self.total_steps and not self._config.optimizer.keep:
            return
        # Examples are deterministic, so a resumed run renders the buffer's contents again.
        next_index = max(0, self._count_examples(self.step) - self._config.optimizer.replay_examples)
        new_examples = self._load_examples(range(next_index, self._count_examples(self.total_steps)), worker_count)
        while True:
            while next_index < (end_index := self._count_examples(self.step)):
                indexes = range(next_index, next_index := min(end_index, next_index + _MAX_STORED_EXAMPLES))
                self._replay.store_examples(indexes, [next(new_examples) for _ in indexes])
            if self.step == self.total_steps:
                return
            self._losses.append(loss := self._run_step())
            if self.step % self._config.validation.interval_steps == 0 or self.step == self.total_steps:
                self._record_progress(validate)
            if self.step % _CHECKPOINT_STEPS == 0 or self.step in (self._decay_start_step, self.total_steps):
                parts = [part.state_dict() for part in self._stateful_parts]
                self._checkpoints.save_state(
                    {"step": self.step, "losses": self._losses, "history": self.history, "parts": parts}
                )
            yield loss

    def build_result(self) -> nn.Module:
        """Return the averaged network, interpolated towards the initial weights by `keep`."""
        network: nn.Module = copy.deepcopy(self._average.module)
        if keep := self._config.optimizer.keep:
            for name, weight in network.named_parameters():
                if self._initial_weights[name].any():  # A zero-initialized block has nothing to keep.
                    weight.data.lerp_(self._initial_weights[name], keep)
            rng = np.random.default_rng(self._config.seed)
            batches = (self._sample_batch(rng)[0] for _ in range(_BATCH_NORM_BATCHES))
            update_bn(batches, network, self._device)
        return network

    def _count_examples(self, step: int) -> int:
        """Return how many examples have been rendered before `step`."""
        optimizer = self._config.optimizer
        return (
            max(_MIN_INITIAL_EXAMPLES, _INITIAL_BATCHES * optimizer.batch_size) + step * optimizer.new_examples_per_step
        )

    def _load_examples(self, indexes: range, worker_count: int) -> Iterator[Example]:
        loader = DataLoader(
            cast(Dataset[Example], self._examples),
            batch_size=None,
            sampler=indexes,
            num_workers=worker_count,
            collate_fn=copy.copy,  # Keeps the arrays from becoming tensors.
            prefetch_factor=64 if worker_count else None,
            worker_init_fn=_lower_priority,
        )
        return iter(loader)

    def _sample_batch(self, rng: Generator) -> tuple[Tensor, Tensor]:
        frame_count = round(rng.choice(_WINDOW_FRACTIONS) * self._examples.features.window_s * FRAMES_PER_S)
        return self._replay.sample_batch(self._config.optimizer.batch_size, frame_count, rng)

    def _run_step(self) -> float:
        rng = np.random.default_rng([self._config.seed, self.step, 1])
        features, targets = self._sample_batch(rng)
        batch = _mask_bands(features, rng), targets
        torch.manual_seed(int(rng.integers(2**63)))  # Makes dropout independent of where a run resumed.
        loss = self._compute_gradients(*batch)
        if not np.isfinite(loss):
            raise VishwatchError(f"the loss is {loss} at step {self.step}: lower `learning_rate`")
        if self._config.optimizer.sharpness_aware:
            with perturb_weights(self._network):
                self._compute_gradients(*batch)
        # Warm-up, stable, decay: steps before the decay do not depend on `total_steps`.
        factor = min((self.step + 1) / _WARM_UP_STEPS, 1, (1 - self.step / self.total_steps) / _DECAY_FRACTION)
        self._optimizer.step(self._peak_learning_rate * factor)
        self._average.update_parameters(self._network)
        self.step += 1
        return loss

    def _compute_gradients(self, features: Tensor, targets: Tensor) -> float:
        has_fast_bfloat16 = self._device.type == "cuda" or torch.cpu._is_avx512_bf16_supported()
        with torch.autocast(self._device.type, torch.bfloat16, enabled=has_fast_bfloat16):
            logits = self._network(features).float().reshape(len(features), -1)
            teacher_logits = self._teachers(features) if self._teachers else None
        pooled = nn.functional.adaptive_avg_pool1d(targets, logits.shape[1])
        smoothed = pooled + self._config.loss.label_smoothing * (0.5 - pooled)
        loss = nn.functional.binary_cross_entropy_with_logits(logits, smoothed)
        if teacher_logits is not None:
            loss = loss.lerp(compute_distillation_loss(logits, teacher_logits), self._config.loss.teacher_fraction)
        loss.backward()  # type: ignore[no-untyped-call]
        return loss.item()

    def _record_progress(self, validate: Validate | None) -> None:
        loss, eers = float(np.mean(self._losses)), validate(self._average.module) if validate else {}
        self.history.append({"step": self.step, "loss": loss, **{f"eer_{name}": eer for name, eer in eers.items()}})
        self._losses = []
        summary = "".join(f", {name} EER {eer:.1%}" for name, eer in eers.items() if eer is not None)
        log.info("step %d of %d: loss %.3f%s", self.step, self.total_steps, loss, summary)


def _update_averages(averages: Tensors, latest: Tensors, count: Tensor | int) -> None:
    if averages[0].is_floating_point():  # The tensors come grouped by type. Batch norms count their batches.
        torch._foreach_lerp_(averages, latest, 1 / (1 + _AVERAGED_FRACTION * (int(count) + 1)))


def _lower_priority(_worker_id: int) -> None:
    """Torch's threads synchronize at each operator, so one that shares its core with a worker stalls them all."""
    if sys.platform != "win32":
        os.nice(19)


def _mask_bands(features: Tensor, rng: Generator) -> Tensor:
    """Frequency masking, as in SpecAugment: adjacent bands of some windows are replaced by their mean."""
    window_count, _, band_count = features.shape
    offsets = np.arange(band_count) - rng.integers(band_count, size=(window_count, 1, 1))
    widths = rng.integers(1, 12, (window_count, 1, 1)) * (rng.random((window_count, 1, 1)) < 0.3)
    is_masked = torch.from_numpy((offsets >= 0) & (offsets < widths)).to(features.device)
    return torch.where(is_masked, features.mean(dim=1, keepdim=True), features)

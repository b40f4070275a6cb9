"""A ring buffer of recent examples. Augmentation is expensive, so each example gives several windows."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from vishwatch_training.trainer.examples import Example


class ReplayBuffer:
    """It stays on the training device, since a CPU cannot assemble batches as fast as a GPU consumes them."""

    def __init__(self, capacity: int, max_frame_count: int, column_count: int, device: torch.device) -> None:
        # The last column holds the targets.
        self._frames = torch.empty((capacity, max_frame_count, column_count + 1), dtype=torch.float16, device=device)
        self._frame_counts, self._is_positive = np.zeros(capacity, int), np.zeros(capacity, bool)

    def store_examples(self, indexes: Sequence[int], examples: Sequence[Example]) -> None:
        """One transfer for all, since each waits for the device."""
        slots = np.array(indexes) % len(self._frames)
        padded = np.zeros((len(slots), *self._frames.shape[1:]), np.float16)
        for frames, (features, targets) in zip(padded, examples, strict=True):
            frames[: len(targets), :-1], frames[: len(targets), -1] = features, targets
        self._frames[torch.from_numpy(slots)] = torch.from_numpy(padded).to(self._frames.device)
        self._frame_counts[slots] = [len(example.targets) for example in examples]
        self._is_positive[slots] = [example.targets.max() > 0.5 for example in examples]

    def sample_batch(self, batch_size: int, max_frame_count: int, rng: Generator) -> tuple[Tensor, Tensor]:
        """Return windows of one length and their targets. Half are positive, whichever class has longer clips."""
        classes = self._is_positive, ~self._is_positive
        frame_count = min(max_frame_count, *(self._frame_counts[members].max() for members in classes))
        is_long_enough = self._frame_counts >= frame_count
        slots = np.concatenate(
            [rng.choice(np.flatnonzero(members & is_long_enough), batch_size // 2) for members in classes]
        )
        starts = rng.integers(self._frame_counts[slots] - frame_count + 1)
        rows = (slots * self._frames.shape[1] + starts)[:, None] + np.arange(frame_count)
        windows = self._frames.flatten(0, 1)[torch.from_numpy(rows).to(self._frames.device)]
        return windows[..., :-1].float(), windows[..., -1].float()

"""Checkpoints of one run key. Runs that differ only in their length share the steps before the decay."""

from pathlib import Path
from typing import Any

import torch

from vishwatch.errors import UsageError

FORMAT_VERSION = 1


class CheckpointStore:
    def __init__(self, directory: Path, total_steps: int, decay_start_step: int) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self._shared_path, self._decay_path = directory / "stable.pt", directory / f"decay-{total_steps}.pt"
        self._decay_start_step = decay_start_step

    def save_state(self, state: dict[str, Any]) -> None:
        path = self._shared_path if state["step"] <= self._decay_start_step else self._decay_path
        torch.save({"format_version": FORMAT_VERSION, **state}, path.with_suffix(".part"))
        path.with_suffix(".part").replace(path)

    def load_state(self) -> dict[str, Any] | None:
        """Return the latest state that a run of `total_steps` passes through."""
        for path in filter(Path.exists, (self._decay_path, self._shared_path)):
            try:
                state: dict[str, Any] = torch.load(path, "cpu", weights_only=True)
            except Exception as error:  # Torch raises many unrelated types for a corrupt file.
                raise UsageError(f"checkpoint {path} is corrupt: delete it") from error
            if state.get("format_version") != FORMAT_VERSION:
                raise UsageError(f"checkpoint {path} does not have format version {FORMAT_VERSION}: delete it")
            if path == self._decay_path or state["step"] <= self._decay_start_step:
                return state
        return None

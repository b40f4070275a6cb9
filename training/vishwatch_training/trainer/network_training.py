"""From clips and a run configuration to a network's ONNX graph."""

import ctypes
import platform
from collections.abc import Sequence
from pathlib import Path

import joblib
import onnx
import torch
from msgspec.structs import replace

from vishwatch import bundle
from vishwatch.core.model import Model
from vishwatch.errors import UsageError
from vishwatch.terminal.progress import show_progress
from vishwatch_training.augment.effects import Effect
from vishwatch_training.data import splits
from vishwatch_training.data.clips import NO_SPEECH, TRAIN, VALIDATION, Clip, require_both_classes
from vishwatch_training.data.workers import Workers
from vishwatch_training.networks.export import estimate_file_bytes, export_network, load_weights
from vishwatch_training.networks.registry import NETWORKS
from vishwatch_training.trainer.config import RunConfig
from vishwatch_training.trainer.distillation import Teachers
from vishwatch_training.trainer.examples import EXAMPLES_BY_TASK
from vishwatch_training.trainer.loop import Trainer
from vishwatch_training.trainer.run_key import compute_run_key
from vishwatch_training.trainer.validation import Validator

_FINE_TUNE_STEPS = 500
_MAX_LOADER_WORKERS = 12
_MAX_GRAPH_BYTES = 200_000
_METADATA_BYTES = 2_000
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # From malloc.h.


def build_network(config: RunConfig) -> torch.nn.Module:
    """Return the network with its initial weights. Raise if its file would exceed `max_bytes`."""
    if (name := config.network.name) not in NETWORKS:
        raise UsageError(f"the model {name!r} is unknown: use one of {', '.join([*NETWORKS, *bundle.MODEL_NAMES[1:]])}")
    torch.manual_seed(config.seed)
    network = NETWORKS[name].build_network()
    if config.network.base:
        load_weights(network, bundle.get_model_path(config.network.base))
    elif load_pretrained := NETWORKS[name].load_pretrained:
        load_pretrained(network)
    for module_name in config.network.frozen:
        if not config.network.base or module_name not in dict(network.named_modules()) or not module_name:
            raise UsageError(f"`frozen` names {module_name!r}, which is not a submodule of a `base` network")
        network.get_submodule(module_name).requires_grad_(False).eval()
    # An export costs seconds, so it is made only if the graph's own size, or a layer left in floats, could matter.
    is_quantized = config.network.quantized
    byte_count = estimate_file_bytes(network, is_quantized=is_quantized)
    if byte_count <= config.network.max_bytes < estimate_file_bytes(network) + _MAX_GRAPH_BYTES:
        byte_count = export_network(network, NETWORKS[name], is_quantized=is_quantized).ByteSize() + _METADATA_BYTES
    if byte_count > config.network.max_bytes:
        raise UsageError(
            f"{name} needs {byte_count:,} bytes, over `max_bytes` = {config.network.max_bytes:,}: make it smaller"
        )
    return network


def load_teachers(config: RunConfig) -> Teachers | None:
    networks, student = [], NETWORKS[config.network.name]
    for teacher in config.loss.teachers:
        architecture = NETWORKS.get(Model.load(teacher).metadata.name)
        if not architecture or (architecture.features, architecture.task) != (student.features, student.task):
            raise UsageError(f"the teacher {teacher} is not a network with the features and the task of the student")
        networks.append(architecture.build_network())
        load_weights(networks[-1], bundle.get_model_path(teacher))
    return Teachers(networks, [*config.loss.teachers.values()]) if networks else None


def train_network(
    clips: Sequence[Clip], config: RunConfig, work_directory: Path, workers: Workers, effect: Effect | None = None
) -> tuple[onnx.ModelProto, list[dict[str, float | None]]]:
    """Train on the split `train`, resuming from a checkpoint. Return the graph and the validation history."""
    network, architecture = build_network(config), NETWORKS[config.network.name]
    config = _apply_defaults(config)
    training_clips = workers.select_readable(splits.select_split(clips, TRAIN))
    require_both_classes(training_clips, "the readable training audio")
    if architecture.task == "speech" and not any(clip.label == NO_SPEECH for clip in training_clips):
        raise UsageError("the speech gate also trains on noise and music: add clips with the label no_speech")
    validator = None
    if architecture.task == "voice" and (validation_clips := splits.select_split(clips, VALIDATION)):
        require_both_classes(workers.select_readable(validation_clips), "the readable validation audio")
        validator = Validator(validation_clips, config.validation.clips, architecture.features, workers)
    core_count = joblib.effective_n_jobs(workers.jobs)
    _retain_freed_memory()
    torch.set_num_threads(core_count)
    examples = EXAMPLES_BY_TASK[architecture.task](training_clips, config, architecture.features, effect)
    trainer = Trainer(
        network, examples, config, work_directory / compute_run_key(clips, config, effect), load_teachers(config)
    )
    with show_progress("Training", trainer.total_steps, trainer.step) as advance:
        for _ in trainer.run_steps(min(core_count, _MAX_LOADER_WORKERS) if core_count > 1 else 0, validator):
            advance(1)
    return export_network(trainer.build_result(), architecture, is_quantized=config.network.quantized), trainer.history


def _retain_freed_memory() -> None:
    """By default glibc returns each freed activation to the kernel, and the next step page-faults it in again."""
    if platform.libc_ver()[0] == "glibc":
        for parameter in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(parameter, 2**30)


def _apply_defaults(config: RunConfig) -> RunConfig:
    architecture, optimizer = NETWORKS[config.network.name], config.optimizer
    steps, learning_rate = architecture.default_steps, architecture.default_learning_rate
    if config.network.base:
        steps, learning_rate = _FINE_TUNE_STEPS, learning_rate / 10
    optimizer = replace(
        optimizer, steps=optimizer.steps or steps, learning_rate=optimizer.learning_rate or learning_rate
    )
    return replace(config, optimizer=optimizer)

"""The run file: everything that determines a trained model, as TOML."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, field
from msgspec.structs import replace

from vishwatch import bundle
from vishwatch.errors import UsageError
from vishwatch_training.augment.config import AugmentationConfig
from vishwatch_training.model_files import MAX_MODEL_BYTES
from vishwatch_training.preparation.rules import SHIPPED_RULES
from vishwatch_training.schema import Config, Count, Probability

FORMAT_VERSION = 1


class DataConfig(Config, frozen=True):
    inputs: tuple[Path, ...] = ()  # Manifests or corpora.
    clones: Path | None = None
    rules: tuple[Path, ...] = ()  # For `clones`. By default, the shipped ones.
    fakes: dict[str, Count] = field(default_factory=dict)  # Clips to generate from `clones`, by generator.


class NetworkConfig(Config, frozen=True):
    name: str = "cnn"
    base: str | None = None  # The name or the file of a model to fine-tune.
    frozen: tuple[str, ...] = ()  # Submodules that keep the base's weights, such as "body.0".
    quantized: bool = True  # A detector computes its large layers in 8 bits.
    max_bytes: Count = MAX_MODEL_BYTES


class OptimizerConfig(Config, frozen=True):
    steps: Count | None = None  # This and `learning_rate` have defaults that depend on the network.
    learning_rate: Annotated[float, Meta(gt=0, le=0.1)] | None = None
    batch_size: Annotated[int, Meta(ge=2, le=4_096, multiple_of=2)] = 64
    new_examples_per_step: Annotated[int, Meta(ge=1, le=4_096)] = 24
    replay_examples: Annotated[int, Meta(ge=64, le=10**6)] = 8_000  # Batches are drawn from this many of the latest.
    weight_decay: Probability = 0.08
    sharpness_aware: bool = False
    keep: Probability = 0.0  # The fraction of the base's weights in the result.


class LossConfig(Config, frozen=True):
    label_smoothing: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    no_speech_target: Annotated[float, Meta(ge=0, le=0.5)] = 0.4  # Neither alerts nor clears.
    teachers: dict[str, Annotated[float, Meta(gt=0, le=1e6)]] = field(default_factory=dict)  # Models, with weights.
    teacher_fraction: Probability = 0.9  # Of the loss, if there are teachers. The labels give the rest.


class ValidationConfig(Config, frozen=True):
    interval_steps: Count = 1_000
    clips: Annotated[int, Meta(ge=2)] = 1_000


class RunConfig(Config, frozen=True):
    format_version: int
    seed: Annotated[int, Meta(ge=0, le=10**9)] = 0
    data: DataConfig = field(default_factory=DataConfig)
    network: NetworkConfig = NetworkConfig()
    augmentation: AugmentationConfig = field(default_factory=AugmentationConfig)
    optimizer: OptimizerConfig = OptimizerConfig()
    loss: LossConfig = field(default_factory=LossConfig)
    validation: ValidationConfig = ValidationConfig()

    def to_dict(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self, enc_hook=str))


def read_run_file(path: Path) -> RunConfig:
    """Paths in the file are relative to it."""

    def resolve_path(_type: type, text: str) -> Path:
        return path.absolute().parent / Path(text).expanduser()

    def resolve_model(name_or_file: str) -> str:
        return name_or_file if name_or_file in bundle.MODEL_NAMES else str(resolve_path(Path, name_or_file))

    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        if document.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
            raise UsageError(
                f"{path} has format_version {document['format_version']!r}: expected the integer {FORMAT_VERSION}"
            )
        config = msgspec.convert(document, RunConfig, dec_hook=resolve_path)
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text: save it as UTF-8") from error
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise UsageError(f"{path} is not a valid run file: {str(error).replace('`$.', '`')}") from error
    if not config.data.inputs and not config.data.clones:
        raise UsageError(f"{path} names no data: set `inputs` or `clones` in [data]")
    if (config.data.rules or config.data.fakes) and not config.data.clones:
        raise UsageError(f"{path} has `rules` or `fakes` without `clones`: set it in [data]")
    rules = (Path(rule.name) if rule.name in SHIPPED_RULES else rule for rule in config.data.rules)
    config = replace(config, data=replace(config.data, rules=tuple(rules)))
    network = replace(config.network, base=config.network.base and resolve_model(config.network.base))
    teachers = {resolve_model(teacher): weight for teacher, weight in config.loss.teachers.items()}
    return replace(config, network=network, loss=replace(config.loss, teachers=teachers))

"""The networks that `vishwatch-train` can train. A new one is a module, and an entry here."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from torch import nn

from vishwatch.core.features import LOG_MEL, FeatureSet
from vishwatch_training.networks.cnn import VoiceNetwork
from vishwatch_training.networks.gate import GateNetwork
from vishwatch_training.networks.whisper import WhisperNetwork, load_pretrained_encoder


@dataclass(frozen=True)
class Architecture:
    """A network takes `features` as [window, frame, column], at 100 frames a second, and returns logits.

    For the task `voice` it returns one for each window. For `speech` and `room` it returns a sequence.
    """

    build_network: Callable[[], nn.Module]
    features: FeatureSet = LOG_MEL
    task: Literal["voice", "speech", "room"] = "voice"
    default_steps: int = 40_000
    default_learning_rate: float = 2e-3
    load_pretrained: Callable[[nn.Module], None] | None = None  # Sets the initial weights of a run without a base.


def _define_whisper(size: str, width: int, layer_count: int) -> Architecture:
    return Architecture(
        partial(WhisperNetwork, width, layer_count),
        default_steps=10_000,
        default_learning_rate=1e-4,
        load_pretrained=partial(load_pretrained_encoder, f"openai/whisper-{size}"),
    )


# A detector's model file stores its key as `name`.
NETWORKS = {
    "cnn": Architecture(VoiceNetwork),
    "whisper-tiny": _define_whisper("tiny", width=384, layer_count=3),
    "whisper-base": _define_whisper("base", width=512, layer_count=6),
    "whisper-small": _define_whisper("small", width=768, layer_count=8),
    "gate": Architecture(
        partial(GateNetwork, width=64), task="speech", default_steps=2_500, default_learning_rate=4e-3
    ),
    "room": Architecture(partial(GateNetwork, width=32), task="room", default_steps=2_500, default_learning_rate=4e-3),
}

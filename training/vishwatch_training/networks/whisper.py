"""The first layers of a Whisper encoder (Radford et al., arXiv:2212.04356), with a head that scores a window."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from vishwatch.core.spectrum import BAND_MEANS, FFT_SAMPLES, MEL_BANDS, RATE_HZ
from vishwatch_training.networks.layers import pool_attentive_statistics

_HEAD_CHANNELS = 64  # Of each attention head, in every size of Whisper.
_MAX_POSITIONS = 200  # 4 s.
_POOLED_CHANNELS = 192
_LOG10_LEVEL = -1.6  # The mean power of Whisper's bands for speech at -26 dBFS.


def _build_band_interpolation() -> Tensor:
    """Return the matrix from our bands, on the HTK mel scale, to Whisper's, on Slaney's."""
    centers_hz = np.fft.rfftfreq(FFT_SAMPLES, 1 / RATE_HZ) @ BAND_MEANS
    # Slaney's scale has 15 mels up to 1 kHz, and then 27 for each factor of 6.4.
    mels = np.linspace(0, 15 + 27 * math.log(8, 6.4), MEL_BANDS + 2)[1:-1]
    whisper_centers_hz = 1000 * np.where(mels < 15, mels / 15, 6.4 ** ((mels - 15) / 27))
    return torch.tensor(np.array([np.interp(whisper_centers_hz, centers_hz, row) for row in np.eye(MEL_BANDS)])).float()


class _EncoderLayer(nn.Module):
    """Attribute names are those of the published checkpoints."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.self_attn = nn.ModuleDict(
            {f"{role}_proj": nn.Linear(width, width, bias=role != "k") for role in ("q", "k", "v", "out")}
        )
        self.self_attn_layer_norm, self.final_layer_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.fc1, self.fc2 = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, frames: Tensor) -> Tensor:
        normalized = self.self_attn_layer_norm(frames)
        query, key, value = (
            self.self_attn[f"{role}_proj"](normalized).unflatten(2, (-1, _HEAD_CHANNELS)).transpose(1, 2)
            for role in "qkv"
        )
        attended = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        frames = frames + self.self_attn["out_proj"](attended)
        output: Tensor = frames + self.fc2(functional.gelu(self.fc1(self.final_layer_norm(frames))))
        return output


class WhisperNetwork(nn.Module):
    """Returns one logit for each window, from a learned mix of the layers' outputs."""

    band_interpolation: Tensor

    def __init__(self, width: int, layer_count: int) -> None:
        super().__init__()
        self.register_buffer("band_interpolation", _build_band_interpolation(), persistent=False)
        self.conv1, self.conv2 = nn.Conv1d(MEL_BANDS, width, 3, 1, 1), nn.Conv1d(width, width, 3, 2, 1)
        self.embed_positions = nn.Embedding(_MAX_POSITIONS, width).requires_grad_(False)
        self.layers = nn.ModuleList(_EncoderLayer(width) for _ in range(layer_count))
        self.layer_norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(layer_count))  # Their gains are the mix.
        # Without the batch norms, the mean of each channel dwarfs its differences between windows.
        self.projection = nn.Sequential(nn.BatchNorm1d(width), nn.Conv1d(width, _POOLED_CHANNELS, 1), nn.GELU())
        self.attention = nn.Sequential(
            nn.Conv1d(_POOLED_CHANNELS, 64, 1), nn.Tanh(), nn.Conv1d(64, _POOLED_CHANNELS, 1)
        )
        self.head = nn.Sequential(nn.BatchNorm1d(2 * _POOLED_CHANNELS), nn.Linear(2 * _POOLED_CHANNELS, 1))

    def convert_features(self, log_mel: Tensor) -> Tensor:
        """Return Whisper's input features at a fixed level, as [window, band, frame]."""
        return (((log_mel / math.log(10) + _LOG10_LEVEL + 4) / 4) @ self.band_interpolation).transpose(1, 2)

    def forward(self, log_mel: Tensor) -> Tensor:
        frames = functional.gelu(self.conv2(functional.gelu(self.conv1(self.convert_features(log_mel)))))
        frames = frames.transpose(1, 2) + self.embed_positions.weight[: frames.shape[2]]
        outputs = [norm(frames := layer(frames)) for layer, norm in zip(self.layers, self.layer_norms, strict=True)]
        mixed = self.projection(sum(outputs[1:], outputs[0]).transpose(1, 2))
        logits: Tensor = self.head(pool_attentive_statistics(mixed, self.attention(mixed))).squeeze(1)
        return logits


def load_pretrained_encoder(model_id: str, network: nn.Module) -> None:
    """Download `model_id` from the Hugging Face Hub, and copy its encoder's weights into `network`."""
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    with safe_open(hf_hub_download(model_id, "model.safetensors"), "pt") as checkpoint:
        for name, weight in network.state_dict().items():
            if name.startswith(("conv", "embed_positions.", "layers.")):
                weight.copy_(checkpoint.get_tensor(f"model.encoder.{name}")[: len(weight)])

"""The default detector: a convolutional network on log-mel frames."""

from typing import cast

from torch import Tensor, nn

from vishwatch.core.spectrum import MEL_BANDS
from vishwatch_training.networks.layers import (
    BandsToChannels,
    Pair,
    Residual,
    build_convolution,
    pool_attentive_statistics,
)


def _build_bottleneck(
    in_channels: int, hidden: int, out_channels: int, kernel: Pair = (1, 1), dilation: int = 1
) -> nn.Module:
    """Zero-initialized, so weights stored without this block give the same scores with it."""
    last = nn.Conv2d(hidden, out_channels, 1)
    nn.init.zeros_(last.weight)
    nn.init.zeros_(cast(Tensor, last.bias))
    return nn.Sequential(build_convolution(in_channels, hidden, kernel, dilation=dilation), last)


class SqueezeExcitation(nn.Module):
    """Scales each channel of each band by a gain computed from the whole window."""

    def __init__(self, backgrounds: int, bands: int) -> None:
        super().__init__()
        self.gains = _build_bottleneck(backgrounds * bands, 24, backgrounds * bands)

    def forward(self, maps: Tensor) -> Tensor:
        summary = maps.mean(dim=2, keepdim=True).flatten(1)[:, :, None, None]
        gains: Tensor = 2 * self.gains(summary).sigmoid()
        return maps * gains.reshape(-1, maps.shape[1], 1, maps.shape[3])


class VoiceNetwork(nn.Module):
    """Returns one logit for each window. Attribute names are the weight names in model files."""

    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(
            build_convolution(1, 32, (5, 5), (2, 2)),
            build_convolution(32, 32),
            build_convolution(32, 64, stride=(2, 2)),
            Residual(build_convolution(64, 64), build_convolution(64, 64)),
            build_convolution(64, 64, stride=(1, 2)),
            BandsToChannels(),
            build_convolution(64 * MEL_BANDS // 8, 192, (1, 1)),
            Residual(build_convolution(192, 192, (3, 1))),
            Residual(build_convolution(192, 192, (3, 1), dilation=2)),
            Residual(build_convolution(192, 192, (3, 1), dilation=4)),
        )
        self.head = nn.Sequential(nn.Linear(2 * 192, 128), nn.ReLU(), nn.Linear(128, 1))
        self.extras = nn.ModuleDict(
            {
                "early": SqueezeExcitation(64, MEL_BANDS // 4),
                "late": SqueezeExcitation(64, MEL_BANDS // 8),
                "context": Residual(_build_bottleneck(192, 128, 192, (3, 1), dilation=8)),
                "attention": _build_bottleneck(192, 64, 192, (3, 1)),
            }
        )

    def forward(self, log_mel: Tensor) -> Tensor:
        # Mean normalization of each band removes the microphone's and the line's frequency response.
        maps = (log_mel - log_mel.mean(dim=1, keepdim=True)).unsqueeze(3).permute(0, 3, 1, 2)
        maps = self.extras["early"](self.body[:3](maps))
        maps = self.extras["late"](self.body[3:5](maps))
        frames = self.extras["context"](self.body[5:](maps))
        pooled = pool_attentive_statistics(frames.squeeze(3), self.extras["attention"](frames).squeeze(3))
        logits: Tensor = self.head(pooled).squeeze(1)
        return logits

"""Layers that the networks share."""

import torch
from torch import Tensor, nn

Pair = tuple[int, int]


class _TemporalConv2d(nn.Conv2d):
    """A kernel that spans time only. It trains as a matrix product, which on a CPU takes half the time."""

    def forward(self, input: Tensor) -> Tensor:
        if not self.training:
            return super().forward(input)
        frame_count, dilation, padding = input.shape[2], self.dilation[0], int(self.padding[0])
        padded = nn.functional.pad(input.permute(0, 2, 3, 1), (0, 0, 0, 0, padding, padding))
        taps = [padded[:, tap * dilation :][:, :frame_count] for tap in range(self.kernel_size[0])]
        return nn.functional.linear(torch.cat(taps, 3), self.weight.permute(0, 2, 3, 1).flatten(1)).permute(0, 3, 1, 2)


def build_convolution(
    in_channels: int, out_channels: int, kernel: Pair = (3, 3), stride: Pair = (1, 1), dilation: int = 1
) -> nn.Module:
    """Convolution, batch norm and ReLU over [time, frequency]. `dilation` applies to time."""
    padding = (dilation * (kernel[0] // 2), kernel[1] // 2)
    convolution = _TemporalConv2d if kernel[1] == 1 and stride == (1, 1) else nn.Conv2d
    return nn.Sequential(
        convolution(in_channels, out_channels, kernel, stride, padding, (dilation, 1), bias=False),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
    )


def pool_attentive_statistics(frames: Tensor, attention_logits: Tensor) -> Tensor:
    """Return the weighted mean and deviation of [window, channel, frame]. A plain mean would dilute brief artifacts."""
    attention, frames = attention_logits.float().softmax(dim=2), frames.float()
    mean = (attention * frames).sum(dim=2, keepdim=True)
    deviation = ((attention * (frames - mean).square()).sum(dim=2) + 1e-4).sqrt()
    return torch.cat([mean.squeeze(2), deviation], dim=1)


class Residual(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        residual: Tensor = super().forward(input)  # type: ignore[no-untyped-call]
        return input + residual


class BandsToChannels(nn.Module):
    """Flattens frequency into channels, so later layers are not invariant to it."""

    def forward(self, maps: Tensor) -> Tensor:
        return maps.permute(0, 2, 3, 1).flatten(2).unsqueeze(2).permute(0, 3, 1, 2)

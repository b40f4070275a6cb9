"""The small network of the speech gate and the room gate."""

from torch import Tensor, nn

from vishwatch.core.spectrum import MEL_BANDS
from vishwatch_training.networks.layers import BandsToChannels, Residual, build_convolution


class GateNetwork(nn.Module):
    """One logit for every four frames: is there speech, or did it come through a loudspeaker and a room?"""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            build_convolution(1, 16, (5, 5), (4, 2)),
            build_convolution(16, 16, stride=(1, 2)),
            build_convolution(16, 16, stride=(1, 2)),
            BandsToChannels(),
            build_convolution(16 * MEL_BANDS // 8, width, (1, 1)),
            *(Residual(build_convolution(width, width, (3, 1), dilation=dilation)) for dilation in (1, 3, 9)),
        )
        self.head = nn.Conv2d(width, 1, 1)

    def forward(self, log_mel: Tensor) -> Tensor:
        logits: Tensor = self.head(self.body((log_mel / 4 + 1).unsqueeze(3).permute(0, 3, 1, 2))).flatten(1)
        return logits

"""Muon for hidden convolutions and AdamW for the rest, which converges in fewer steps than AdamW alone."""

import math

import torch
from torch import Tensor, nn

_MOMENTUM = 0.95
_QUINTIC = (3.4445, -4.775, 2.0315)  # Five iterations bring every singular value near 1.
_ADAMW_UPDATE_RMS = 0.2


class MuonAdamW:
    """torch's own Muon works in bfloat16, which doubles the time of a step on a CPU that lacks that type."""

    def __init__(self, network: nn.Module, weight_decay: float) -> None:
        trainable = [weight for weight in network.parameters() if weight.requires_grad]
        self._hidden = [weight for weight in trainable if weight.ndim > 2 and min(weight.shape[:2]) > 1]
        others = [weight for weight in trainable if all(weight is not known for known in self._hidden)]
        self._momenta = nn.ParameterList(torch.zeros_like(weight) for weight in self._hidden)
        self._adamw = torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0.01, fused=True)
        self._network, self._weight_decay = network, weight_decay
        self.stateful_parts = [self._momenta, self._adamw]

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        for weight, momentum in zip(self._hidden, self._momenta, strict=True):
            assert weight.grad is not None
            momentum.lerp_(weight.grad, 1 - _MOMENTUM)
            direction = _orthogonalize(weight.grad.lerp(momentum, _MOMENTUM).flatten(1))
            size = learning_rate * _ADAMW_UPDATE_RMS * math.sqrt(max(direction.shape))
            weight.mul_(1 - learning_rate * self._weight_decay).sub_(direction.reshape(weight.shape), alpha=size)
        self._adamw.param_groups[0]["lr"] = learning_rate
        self._adamw.step()
        self._network.zero_grad()


def _orthogonalize(matrix: Tensor) -> Tensor:
    """By Newton-Schulz iteration, which is cheapest on a wide matrix."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalize(matrix.T).T
    linear, cubic, quintic = _QUINTIC
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix

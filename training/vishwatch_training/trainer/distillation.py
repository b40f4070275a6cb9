"""Knowledge distillation: a loss against the mean logits of other networks, which see the student's own batch."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

_TEMPERATURE = 2.0  # Teachers are confident on their training audio, and sigmoids near 0 or 1 carry no gradient.


class Teachers(nn.Module):
    def __init__(self, networks: Sequence[nn.Module], weights: Sequence[float]) -> None:
        super().__init__()
        self._networks, self._fractions = nn.ModuleList(networks), [weight / sum(weights) for weight in weights]
        self.requires_grad_(False).eval()

    def forward(self, features: Tensor) -> Tensor:
        pairs = zip(self._networks, self._fractions, strict=True)
        return torch.stack([fraction * network(features).float() for network, fraction in pairs]).sum(dim=0)


def compute_distillation_loss(logits: Tensor, teacher_logits: Tensor) -> Tensor:
    targets = (teacher_logits / _TEMPERATURE).sigmoid().reshape(logits.shape)
    return _TEMPERATURE**2 * nn.functional.binary_cross_entropy_with_logits(logits / _TEMPERATURE, targets)

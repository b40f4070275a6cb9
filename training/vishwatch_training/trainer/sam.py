"""Adaptive sharpness-aware minimization: the gradient is taken at adversarially perturbed weights."""

import contextlib
import copy
from collections.abc import Iterator
from typing import cast

import torch
from torch import Tensor, nn

_SAM_RHO = 0.7  # Raises the detector's loss by about 0.1.
_MIN_SCALE = 0.01  # So that a weight of zero moves too.


@contextlib.contextmanager
def perturb_weights(network: nn.Module) -> Iterator[None]:
    """Step along the current gradients and clear them. On exit, restore the weights and keep the new gradients."""
    saved_state = copy.deepcopy(network.state_dict())
    with torch.no_grad():
        # Batch norms make a kernel's size arbitrary, so each weight moves in proportion to its own.
        kernels = [weight for weight in network.parameters() if weight.ndim > 1 and weight.requires_grad]
        scales = [kernel.abs() + _MIN_SCALE for kernel in kernels]
        gradients = [scale * cast(Tensor, kernel.grad) for kernel, scale in zip(kernels, scales, strict=True)]
        step_size = _SAM_RHO / (nn.utils.get_total_norm(gradients) + 1e-12)
        for kernel, scale, gradient in zip(kernels, scales, gradients, strict=True):
            kernel.add_(step_size * scale * gradient)
    network.zero_grad()
    yield
    network.load_state_dict(saved_state)

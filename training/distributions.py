"""Random tensors. Nothing here waits for the device, so a CUDA graph can capture it."""

import torch
from torch import Tensor

from training.device import DEVICE

_ERROR_STD = torch.tensor([0.8, 0.8, 1.1, 1.1], device=DEVICE)
IS_SIZE = torch.tensor([0.0, 0.0, 1.0, 1.0], device=DEVICE)


def draw_uniform(low: float, high: float, *shape: int) -> Tensor:
    return low + (high - low) * torch.rand(shape)


def draw_flags(probability: float | Tensor, *shape: int) -> Tensor:
    return torch.rand(shape) < probability


def draw_box_errors(std: Tensor) -> Tensor:
    """Return (*std.shape, 4): shifts in box sizes, then log size ratios, which are correlated."""
    noise = torch.randn(*std.shape, 4) * _ERROR_STD + torch.randn(*std.shape, 1) * IS_SIZE
    return std[..., None] * noise

"""The tracker's L2ECM cells and colour maps, batched in PyTorch."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from training.device import compile_on_gpu

CELL_COUNT = 40  # Each way.
BIN_COUNT = 4096
# The matrix logarithm is a Chebyshev series over the eigenvalues that a regularised covariance
# with unit trace can have.
_LOW, _HIGH = 0.0115, 0.97
_SERIES = np.polynomial.Chebyshev.interpolate(np.log, 18, (_LOW, _HIGH)).coef.tolist()
_CLENSHAW_STEPS = [torch.tensor([2.0 if n else 1.0, one]) for n, one in enumerate(_SERIES)][::-1]
_LUMA = np.array([0.114, 0.587, 0.299])
_YCRCB = [_LUMA, ((0, 0, 1) - _LUMA) * 0.713, ((1, 0, 0) - _LUMA) * 0.564]
_COLOUR_MATRIX = (np.diag([0.025, 0.1, 0.1]) @ _YCRCB).tolist()
_IDENTITY = torch.eye(4)[:, :, None, None, None]


@compile_on_gpu
def _compute_moments(images: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    blue, green, red = images.unbind(1)
    grey = (blue * (3735 / 2**15) + green * (19235 / 2**15) + red * (9798 / 2**15) + 0.5).floor()
    padded = functional.pad(grey[:, None], (1, 1, 1, 1), "replicate")[:, 0]
    derivatives = [
        padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2],
        padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1],
        (padded[:, 2:, 2:] - padded[:, :-2, :-2]) * 0.5**0.5,
        (padded[:, 2:, :-2] - padded[:, :-2, 2:]) * 0.5**0.5,
    ]
    cues = torch.stack(derivatives).abs()
    means = functional.avg_pool2d(cues, 4)
    products = functional.avg_pool2d((cues[:, None] * cues).flatten(0, 1), 4).view(4, *means.shape)
    covariance = products - means[:, None] * means
    trace = sum(covariance[index, index] for index in range(4)).clamp(min=0)
    covariance, trace = covariance + _IDENTITY * (3 + trace * 0.05 / 4), 1.05 * trace + 12
    planes = functional.avg_pool2d((functional.avg_pool2d(images, 2) + 0.5).floor(), 2).unbind(1)
    colours = [
        row[0] * planes[0] + row[1] * planes[1] + row[2] * planes[2] for row in _COLOUR_MATRIX
    ]
    argument = (2 * covariance / trace - (_HIGH + _LOW) * _IDENTITY) / (_HIGH - _LOW)
    return argument, trace, means, torch.stack(colours)


@compile_on_gpu
def _step_clenshaw(argument: Tensor, current: Tensor, previous: Tensor, factors: Tensor) -> Tensor:
    product = sum(argument[:, index, None] * current[None, index] for index in range(4))
    return factors[0] * product - previous + factors[1] * _IDENTITY


@compile_on_gpu
def _pack_cells(logarithm: Tensor, trace: Tensor, means: Tensor, colours: Tensor) -> Tensor:
    level = sum(logarithm[index, index] for index in range(4)) / 4 + trace.log()
    shift = trace.log() - 0.7 * level
    entries = [
        logarithm[row, column] + shift if row == column else logarithm[row, column] * 2**0.5
        for column in range(4)
        for row in range(column + 1)
    ]
    gain = 4 / (means.square().sum(0) + 4 * level.exp()).sqrt()
    return torch.stack([*entries, *(means * gain), *colours], -1).permute(0, 3, 1, 2)


def compute_cells(images: Tensor) -> Tensor:
    """From 8-bit BGR values (views, 3, 160, 160) to L2ECM cells (views, 17, 40, 40)."""
    argument, trace, means, colours = _compute_moments(images)
    current, previous = torch.zeros_like(argument), torch.zeros_like(argument)
    for factors in _CLENSHAW_STEPS:
        current, previous = _step_clenshaw(argument, current, previous, factors), current
    return _pack_cells(current, trace, means, colours)


def compute_pixel_cells(images: Tensor) -> Tensor:
    """The baseline for `compute_cells`: each cell's standardised pixels, (views, 48, 40, 40)."""
    std, mean = torch.std_mean(images, (1, 2, 3), keepdim=True)
    cells = functional.pixel_unshuffle((images - mean) / (std + 4), 4)
    return cells.contiguous(memory_format=torch.channels_last)


def _compute_histogram_weights(corners: Tensor) -> tuple[Tensor, Tensor]:
    """Return the foreground and background weights (views, 6400) of the half-size pixels."""
    ticks = (torch.arange(2 * CELL_COUNT) + 0.5) / CELL_COUNT - 1
    low, high = corners[..., None].chunk(2, 1)
    across, down = (((2 * ticks - low - high) / (high - low)) ** 2).unbind(1)
    across, down = across[:, None], down[:, :, None]
    is_inside = across.maximum(down) < 1
    foreground = is_inside * (1 - 0.7 * (across + down)).clamp(min=0)
    return foreground.flatten(1), (~is_inside).flatten(1).float()


@compile_on_gpu
def compute_colour_maps(images: Tensor, corners: Tensor, queries: Tensor) -> Tensor:
    """Return (queries, 100, 32): by token, its cells' foreground odds under two histograms.

    A row of `queries` holds the indices of a view and of its first and recent templates.
    """
    blue, green, red = ((functional.avg_pool2d(images, 2) + 0.5) / 16).long().unbind(1)
    bins = (blue * 256 + green * 16 + red).flatten(1)
    inside, outside = (
        torch.zeros(len(bins), BIN_COUNT).scatter_add(1, bins, one) / (one.sum(1, True) + 1e-6)
        for one in _compute_histogram_weights(corners)
    )
    odds, view_bins = (inside - outside) / (inside + outside + 2e-4), bins[queries[:, 0]]
    maps = torch.stack([odds[queries[:, column]].gather(1, view_bins) for column in (1, 2)], 1)
    maps = functional.avg_pool2d(maps.view(-1, 2, 2 * CELL_COUNT, 2 * CELL_COUNT), 2)
    return functional.pixel_unshuffle(maps, 4).flatten(2).mT

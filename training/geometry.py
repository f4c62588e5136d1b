"""Batched boxes and 2×2 matrices.

A box or a region is (..., 4) of centre and size. Corners are (..., 4) of left, top, right and
bottom in a view, which runs from -1 to 1 each way.
"""

import torch
from torch import Tensor

MARGIN = 0.45  # As in tracker.tracking, which this package must not import on a GPU machine.


def build_matrices(
    angle: Tensor, across: Tensor, down: Tensor, shear: Tensor | float = 0
) -> Tensor:
    cosine, sine = angle.cos(), angle.sin()
    entries = cosine * across, (shear * cosine - sine) * down
    entries += sine * across, (shear * sine + cosine) * down
    return torch.stack(entries, -1).unflatten(-1, (2, 2))


def invert_matrices(matrices: Tensor) -> Tensor:
    a, b, c, d = matrices.flatten(-2).unbind(-1)
    return (torch.stack([d, -b, -c, a], -1) / (a * d - b * c)[..., None]).unflatten(-1, (2, 2))


def apply_matrices(matrices: Tensor, points: Tensor) -> Tensor:
    return (matrices * points[..., None, :]).sum(-1)


def angles_to_vectors(angles: Tensor) -> Tensor:
    return torch.stack([angles.cos(), angles.sin()], -1)


def perturb_boxes(boxes: Tensor, errors: Tensor) -> Tensor:
    """Apply `errors`: shifts in box sizes, then log size ratios."""
    centres, sizes = boxes.chunk(2, -1)
    return torch.cat([centres + sizes * errors[..., :2], sizes * errors[..., 2:].exp()], -1)


def boxes_to_regions(boxes: Tensor) -> Tensor:
    centres, sizes = boxes.chunk(2, -1)
    return torch.cat([centres, sizes + MARGIN * sizes.sum(-1, keepdim=True)], -1)


def boxes_to_corners(boxes: Tensor, regions: Tensor) -> Tensor:
    centres = 2 * (boxes[..., :2] - regions[..., :2]) / regions[..., 2:]
    radii = boxes[..., 2:] / regions[..., 2:]
    return torch.cat([centres - radii, centres + radii], -1)


def corners_to_boxes(corners: Tensor, regions: Tensor) -> Tensor:
    low, high = corners.chunk(2, -1)
    centres = regions[..., :2] + regions[..., 2:] * (low + high) / 4
    return torch.cat([centres, regions[..., 2:] * (high - low).clamp(min=0.02) / 2], -1)


def compute_iou(first: Tensor, second: Tensor) -> Tensor:
    """Return the IoU of two sets of corners."""

    def compute_area(low: Tensor, high: Tensor) -> Tensor:
        width, height = (high - low).clamp(min=0).unbind(-1)
        return width * height  # The gradient of `prod` waits for the device.

    low, high = first.maximum(second)[..., :2], first.minimum(second)[..., 2:]
    intersection = compute_area(low, high)
    union = compute_area(*first.chunk(2, -1)) + compute_area(*second.chunk(2, -1)) - intersection
    return intersection / (union + 1e-6)

"""Sampling frames of the bank through affine maps, and compositing them into views.

Scene coordinates have their origin at the target's centre, and its size as their unit.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional

from training.bank import FrameBank
from training.device import compile_on_gpu
from training.geometry import apply_matrices

VIEW_PX = 160
CELL_PX = 4
PROJECTION_PX = 128


class Layer(NamedTuple):
    """One instance for each view."""

    offsets: Tensor
    parameters: Tensor
    """(views, 9): frame size, mask bit, and the matrix and shift from the scene to pixels."""

    @classmethod
    def from_instances(
        cls, bank: FrameBank, instances: Tensor, anchor: Tensor, matrices: Tensor, position: Tensor
    ) -> Self:
        """`matrices` maps the scene to pixels, and the pixel `anchor` appears at `position`."""
        shift = anchor - 0.5 - apply_matrices(matrices, position)
        columns = (
            bank.frame_sizes[instances],
            bank.mask_bits[instances],
            matrices.flatten(-2),
            shift,
        )
        return cls(bank.offsets[instances].flatten(), torch.cat(columns, -1).flatten(0, -2))


class Composition(NamedTuple):
    """What each view shows, from back to front."""

    background: Layer
    distractor: Layer
    subject: Layer
    occluder: Layer
    waves: Tensor
    """(views, 3, 5): two amplitudes, two frequencies and a phase, which deform the subject."""
    part: Tensor
    """(views, 7): the map from the scene to the unit disc that limits the target to a part of the
    subject, and 1 if the whole disc is the target."""
    strip: Tensor
    """(views, 3): the line along which an occluder is a pole or a wall."""
    switches: Tensor
    """(views, 5): is pasted, has the subject, a distractor, an occluder, and that is a strip."""


def make_grid(regions: Tensor, side: int) -> tuple[Tensor, Tensor]:
    ticks = (torch.arange(side) + 0.5) / side - 0.5
    x, y, width, height = regions.T[:, :, None, None]
    return x + width * ticks, y + height * ticks[:, None]


def sample_layer(
    pixels: Tensor, layer: Layer, x: Tensor, y: Tensor, reflect: bool = False
) -> tuple[Tensor, Tensor]:
    """Return bilinear colours (views, 3, H, W) and the mask (views, H, W) at scene points."""
    width, height, bit, a, b, c, d, shift_x, shift_y = layer.parameters.T[:, :, None, None]
    u, v = a * x + b * y + shift_x, c * x + d * y + shift_y
    is_inside = (u > -0.5) & (u < width - 0.5) & (v > -0.5) & (v < height - 0.5)
    if reflect:
        u, v = width - (width - u.abs()).abs(), height - (height - v.abs()).abs()
    u = u.nan_to_num().clamp(min=0).minimum(width - 1.001)
    v = v.nan_to_num().clamp(min=0).minimum(height - 1.001)
    base, channels = layer.offsets[:, None, None] + v.long() * width.long() + u.long(), [0.0] * 4
    for row, row_weight in enumerate((1 - v.frac(), v.frac())):
        for column, column_weight in enumerate((1 - u.frac(), u.frac())):
            packed, weight = pixels[base + row * width.long() + column], row_weight * column_weight
            values = [(packed >> shift) & 255 for shift in (0, 8, 16)]
            values.append((packed >> (24 + bit.int())) & 1)
            channels = [total + one * weight for total, one in zip(channels, values, strict=True)]
    return torch.stack(channels[:3], 1), channels[3] * is_inside


def _deform_points(x: Tensor, y: Tensor, waves: Tensor) -> tuple[Tensor, Tensor]:
    moved_x, moved_y = x, y
    for wave in waves.permute(1, 2, 0)[..., None, None]:
        value = torch.sin(wave[2] * x + wave[3] * y + wave[4])
        moved_x, moved_y = moved_x + wave[0] * value, moved_y + wave[1] * value
    return moved_x, moved_y


def _restrict_to_part(mask: Tensor, x: Tensor, y: Tensor, part: Tensor) -> Tensor:
    a, b, c, d, shift_x, shift_y, is_whole_disc = part.T[:, :, None, None]
    radius = ((a * x + b * y + shift_x) ** 2 + (c * x + d * y + shift_y) ** 2).sqrt()
    return mask.maximum(is_whole_disc) * ((1 - radius) * 40 + 0.5).clamp(0, 1)


@compile_on_gpu
def project_masks(
    pixels: Tensor, subject: Layer, regions: Tensor, waves: Tensor, part: Tensor
) -> Tensor:
    """Return the target's whole mask over `regions`, (views, PROJECTION_PX, PROJECTION_PX)."""
    x, y = _deform_points(*make_grid(regions, PROJECTION_PX), waves)
    return _restrict_to_part(sample_layer(pixels, subject, x, y)[1], x, y, part)


@compile_on_gpu
def composite_views(
    pixels: Tensor, composition: Composition, regions: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return images (views, 3, VIEW_PX, VIEW_PX), and the whole and the visible masks by cell."""
    switches = composition.switches.T[:, :, None, None]
    is_pasted, has_subject, has_distractor, has_occluder, is_strip = switches
    x, y = make_grid(regions, VIEW_PX)
    subject_x, subject_y = _deform_points(x, y, composition.waves)
    subject, mask = sample_layer(pixels, composition.subject, subject_x, subject_y)
    background, _ = sample_layer(pixels, composition.background, x, y, reflect=True)
    images = torch.lerp(subject, background, is_pasted[:, None])
    distractor, alpha = sample_layer(pixels, composition.distractor, x, y)
    images = torch.lerp(images, distractor, (alpha * has_distractor)[:, None])
    images = torch.lerp(images, subject, (mask * has_subject)[:, None])
    occluder, alpha = sample_layer(pixels, composition.occluder, x, y, reflect=True)
    normal_x, normal_y, offset = composition.strip.T[:, :, None, None]
    strip = ((1 - (normal_x * x + normal_y * y + offset).abs()) * 12).clamp(0, 1)
    alpha = torch.lerp(alpha, strip, is_strip) * has_occluder
    target = _restrict_to_part(mask, subject_x, subject_y, composition.part)
    whole, visible = (functional.avg_pool2d(one, CELL_PX) for one in (target, target * (1 - alpha)))
    return torch.lerp(images, occluder, alpha[:, None]), whole, visible

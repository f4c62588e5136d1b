"""A random camera: resolution, blur, light, colour, noise and compression."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from training.bank import Pool
from training.device import compile_on_gpu
from training.distributions import draw_flags, draw_uniform
from training.layers import VIEW_PX
from training.scenes import VIEW_COUNT, RandomWalk, Scenes

_LUMA = torch.tensor([0.114, 0.587, 0.299])
# Log gain, log gamma, haze, the log gains of three channels, and log resolution.
_LIGHT_STD = torch.tensor([0.25, 0.2, 0.08, 0.05, 0.03, 0.05, 0.25])
_ORDERS = torch.arange(8.0)
_DCT_BLOCK = torch.cos(math.pi / 8 * _ORDERS[:, None] * (_ORDERS + 0.5)) / 2
_DCT_BLOCK[0] /= 2**0.5
_DCT = torch.block_diag(*[_DCT_BLOCK] * (VIEW_PX // 8))
_QUANTISER = (1 + (_ORDERS[:, None] + _ORDERS) / 3).repeat(VIEW_PX // 8, VIEW_PX // 8)


class CameraParameters(NamedTuple):
    """One row for each view."""

    resolution: Tensor
    blur: Tensor
    colour_matrix: Tensor
    light: Tensor
    shading: Tensor
    sensor: Tensor
    """Is inverted, the noise's standard deviation, and the quantisation step."""


def draw_cameras(scenes: Scenes, regions: Tensor) -> CameraParameters:
    """Each two neighbouring clips share a camera, so that it does not tell them apart."""
    count = len(regions)
    pair_count, view_count = count // 2, count * VIEW_COUNT

    def share(values: Tensor) -> Tensor:
        return values[:, None].expand(-1, 2 * VIEW_COUNT, *values.shape[1:]).flatten(0, 1)

    is_grey = draw_flags(0.15, pair_count)
    saturation = draw_uniform(0.45, 1.3, pair_count) * ~is_grey
    order = torch.rand(pair_count, 3).argsort(1)
    order = torch.where(draw_flags(0.2, pair_count, 1), order, torch.arange(3))
    matrix = _LUMA + saturation[:, None, None] * (torch.eye(3) - _LUMA)
    matrix = matrix.gather(2, order[:, None].expand(-1, 3, -1))
    sensor = (
        draw_flags(0.01 + 0.2 * is_grey, pair_count),
        torch.rand(pair_count) ** 3 * 6,
        draw_flags(0.3, pair_count) * draw_uniform(1, 10, pair_count),
    )
    changes = RandomWalk(count).draw(7) * (0.25 + 0.75 * scenes.pace[..., None])
    light = ((0.8 * torch.randn(count, 1, 7) + changes) * _LIGHT_STD).flatten(0, 1)
    light[:, 3:6] *= share(~is_grey)[:, None]
    target_px = share(8 * 36 ** (torch.rand(pair_count, 2).mean(1) ** 0.85)) * light[:, 6].exp()
    extents = regions[..., 2:] / scenes.boxes[..., 2:].prod(-1, True).sqrt()
    extents = extents * (1 + 0.6 * (scenes.pool < Pool.IMAGE))[..., None]  # Video is soft already.
    return CameraParameters(
        (extents.flatten(0, 1) * target_px[:, None]).clamp(10, VIEW_PX).floor(),
        draw_flags(0.12, view_count, 1) * torch.rand(view_count, 2) ** 2 * 11,
        share(matrix),
        light,
        1 + draw_flags(0.2, view_count, 1, 1, 1) * 0.25 * torch.randn(view_count, 1, 3, 3),
        share(torch.stack(sensor, 1)),
    )


def brighten_views(images: Tensor) -> Tensor:
    """Brighten dark views as the tracker does, and round to 8 bits."""
    highlights = (images.mean((2, 3)) + 3 * images.std((2, 3))).amax(1)
    gain = (160 / (highlights + 1)).clamp(1, 8)[:, None, None, None]
    return (images * gain).round().nan_to_num().clamp(0, 255)


@compile_on_gpu
def simulate_cameras(images: Tensor, cameras: CameraParameters) -> Tensor:
    """Relight, blur and downsample, add noise, quantise 8×8 DCT blocks, and upsample."""
    is_inverted, noise_std, quantisation = cameras.sensor.T[:, :, None, None, None]
    matrix, light = cameras.colour_matrix[..., None, None], cameras.light[:, :, None, None]
    levels = sum(matrix[:, :, index] * images[:, index, None] for index in range(3)) / 255
    levels = torch.lerp(levels, 1 - levels, is_inverted).clamp(1e-4, 1) ** light[:, 1:2].exp()
    levels = levels * (light[:, :1] + light[:, 3:6]).exp()
    levels = levels + light[:, 2:3].abs() * (1 - 2 * levels)
    levels = levels * functional.interpolate(cameras.shading, VIEW_PX, mode="bilinear")

    ticks, step = torch.arange(VIEW_PX) + 0.5, (VIEW_PX / cameras.resolution)[..., None, None]
    centres = (ticks[:, None] * step).minimum(VIEW_PX - step / 2)
    radius = (0.8 * step).clamp(min=1) + cameras.blur[..., None, None]
    down = (1 - (ticks - centres).abs() / radius).clamp(min=0)
    up = (1 - (ticks[:, None] / step - ticks).abs()).clamp(min=0)
    down, up = down / down.sum(-1, keepdim=True), up / up.sum(-1, keepdim=True)

    images = down[:, 1, None] @ (levels.clamp(0, 1) * 255) @ down[:, 0, None].mT
    images = images + noise_std * torch.randn(len(images), 1, VIEW_PX, VIEW_PX)
    luma, quantiser = images.mean(1, keepdim=True), quantisation * _QUANTISER + 0.01
    coefficients = (_DCT @ luma @ _DCT.T / quantiser).round() * quantiser
    images = (images - luma + _DCT.T @ coefficients @ _DCT).round()
    return brighten_views((up[:, 1, None] @ images @ up[:, 0, None].mT).round().clamp(0, 255))

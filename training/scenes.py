"""Random training scenes: a target, its background, a distractor and an occluder.

A clip has six views: the first, two pairs of later ones, and a negative one without the target.
Views change much between pairs and little within one. Tensors are (clips, views or 1, ...).
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from training.bank import NEGATIVE_COUNT, FrameBank, Pool
from training.device import DEVICE
from training.distributions import draw_box_errors, draw_flags, draw_uniform
from training.geometry import (
    angles_to_vectors,
    apply_matrices,
    build_matrices,
    invert_matrices,
    perturb_boxes,
)
from training.layers import PROJECTION_PX, Composition, Layer, project_masks
from training.recipe import Recipe

VIEW_COUNT = 6
PAIR_OF_VIEW = torch.tensor([0, 1, 1, 2, 2, 2], device=DEVICE)
IS_FIRST, IS_NEGATIVE = torch.arange(VIEW_COUNT) == 0, torch.arange(VIEW_COUNT) == VIEW_COUNT - 1
IS_LATER = ~IS_FIRST & ~IS_NEGATIVE
_POOL_LIMITS = torch.tensor([0.52, 0.06, 0.35]).cumsum(0)  # Video, annotated, image; then shapes.
_LONG_STEP = torch.tensor([[0, 0], [1, 0], [1, 0], [0, 1], [0, 1], [0, 1.0]])
_SHORT_STEP = torch.tensor([[0, 0], [0, 0], [1, 0], [0, 0], [0, 1], [0, 0.0]])


class Scenes(NamedTuple):
    """The first axis of every tensor is the clips, or all their views in order."""

    composition: Composition
    boxes: Tensor
    first_box: Tensor
    """As a user drew it, a little off."""
    distractor_offsets: Tensor
    """From the target, in the scene; zero in a view without a distractor."""
    displacements: Tensor
    """Not zero for a negative view that must be cut beside the target; in target sizes."""
    is_valid: Tensor
    pool: Tensor
    pace: Tensor
    """How fast the target's pose and the light change."""


class RandomWalk:
    """Changes over a clip's views, all at the clip's own step sizes."""

    def __init__(self, clip_count: int) -> None:
        self._long = torch.where(draw_flags(0.8, clip_count, 2, 1), 1.0, 0.25)
        self._short = draw_uniform(0.05, 0.45, clip_count, 2, 1)

    def draw(self, size: int) -> Tensor:
        """Return (clips, views, size), zero in the first view."""
        long, short = torch.randn(2, len(self._long), 2, size)
        return _LONG_STEP @ (self._long * long) + _SHORT_STEP @ (self._short * short)


def spread_over_pairs(values: Tensor, change_probability: float) -> Tensor:
    """From a value for each pair to one for each view. A pair may keep the first view's."""
    has_changed = draw_flags(change_probability, *values.shape)
    return torch.where(has_changed, values, values[:, :1])[:, PAIR_OF_VIEW]


class SceneSampler:
    """Draws one batch. Each stage reads what `__init__` drew, and returns its own part."""

    def __init__(self, bank: FrameBank, count: int, recipe: Recipe) -> None:
        self.bank, self.count, self.views, self.recipe = bank, count, (count, VIEW_COUNT), recipe
        self.pool = (torch.rand(count, 1) > _POOL_LIMITS).sum(1, keepdim=True)
        self.track, self.walk = bank.sample_tracks(self.pool), RandomWalk(count)
        self.is_still, self.is_shape = self.pool >= Pool.IMAGE, self.pool == Pool.SHAPE
        self.is_annotated = self.pool == Pool.ANNOTATED
        pasted_fraction = 0.08 * (self.pool == Pool.VIDEO) + 0.45 * (self.pool == Pool.IMAGE)
        self.is_pasted = draw_flags(pasted_fraction + self.is_shape, count, 1)
        self.pace = torch.where(
            self.is_still, draw_uniform(0.05, 1.35, count, 1), draw_uniform(0, 0.6, count, 1)
        )
        self.is_deformable = self.is_still & draw_flags(0.55, count, 1)
        part_fraction = torch.where(self.is_deformable, 0.06, 0.3 + 0.2 * self.is_shape)
        self.is_part = self.is_still & draw_flags(part_fraction, count, 1)
        self.mirror = spread_over_pairs(torch.where(draw_flags(0.5, count, 3), -1.0, 1.0), 0.15)

    def sample_scenes(self) -> Scenes:
        instances, is_removed, is_displaced = self._choose_instances()
        centres, extents = self.bank.boxes[instances].chunk(2, -1)
        to_scene = self._draw_poses() / extents.prod(-1).sqrt()[..., None, None]
        to_pixels, waves = invert_matrices(to_scene), self._draw_waves()
        subject = Layer.from_instances(self.bank, instances, centres, to_pixels, 0 * centres)
        part, bounds = self._draw_parts(instances, to_scene, waves)
        boxes, is_valid = self._measure_boxes(subject, bounds, waves.flatten(0, 1), part)
        background, is_pasted = self._draw_background(instances, to_pixels, boxes)
        distractor, offsets, has_distractor = self._draw_distractor(boxes)
        occluder, strip, has_occluder = self._draw_occluder(boxes)
        switches = (
            is_pasted,
            ~is_removed,
            has_distractor,
            has_occluder,
            draw_flags(0.4, *self.views),
        )
        composition = Composition(
            *(background, distractor, subject, occluder, waves.flatten(0, 1), part),
            *(strip.flatten(0, 1), torch.stack(switches, -1).flatten(0, 1).float()),
        )
        first_errors = draw_box_errors(0.04 * torch.rand(self.count, 1) ** 1.3)
        first_box, offsets = (
            perturb_boxes(boxes[:, :1], first_errors),
            offsets * has_distractor[..., None],
        )
        # Towards the middle of the frame, as a view beyond its edge would be no test.
        inwards = apply_matrices(to_scene, self.bank.frame_sizes[instances] / 2 - centres)
        inwards = inwards + 0.3 * torch.randn(*self.views, 2)
        displacements = is_displaced[..., None] * inwards / inwards.abs().amax(-1, True)
        return Scenes(
            composition, boxes, first_box, offsets, displacements, is_valid, self.pool, self.pace
        )

    def _choose_instances(self) -> tuple[Tensor, Tensor, Tensor]:
        """The negative view shows another object, the bare background, or a displaced region."""
        bank, count = self.bank, self.count
        slots = torch.randint(NEGATIVE_COUNT if self.recipe.sibling_negatives else 1, (count, 1))
        other = bank.negatives[self.track, slots]
        shows_other = draw_flags(0.6, count, 1) & (other != self.track) & ~self.is_annotated
        is_removed = IS_NEGATIVE & ~shows_other & self.is_pasted & draw_flags(0.7, count, 1)
        tracks = torch.where(IS_NEGATIVE & shows_other, other, self.track)
        lengths, steps = bank.lengths[tracks], (_SHORT_STEP @ torch.randn(count, 2, 1))[..., 0]
        times = spread_over_pairs(torch.rand(count, 3), 0.95) * lengths + steps
        instances = bank.starts[tracks] + times.long().clamp(min=0).minimum(lengths - 1)
        return instances, is_removed, IS_NEGATIVE & ~shows_other & ~is_removed

    def _draw_poses(self) -> Tensor:
        count, pace = self.count, self.pace
        turn, stretch, shear = self.walk.draw(3).unbind(-1)
        is_rotating = draw_flags(0.04 + 0.14 * self.is_still + 0.55 * self.is_shape, count, 1)
        quarter_turns = draw_flags(0.06 + 0.2 * is_rotating, count, 1) * torch.randint(
            4, (count, 1)
        )
        angle = quarter_turns * math.pi / 2 + turn * torch.where(is_rotating, 1.5, 0.16 * pace)
        stretch = 0.12 * torch.randn(count, 1) + stretch * (0.14 * pace + 0.08 * self.is_deformable)
        return build_matrices(
            angle, stretch.exp() * self.mirror, (-stretch).exp(), 0.1 * pace * shear
        )

    def _draw_waves(self) -> Tensor:
        strength = torch.where(self.is_deformable, 0.045, 0.015 * self.pace)[..., None]
        amplitudes = (torch.randn(self.count, 1, 6) * 0.6 + self.walk.draw(6)) * strength
        frequencies = (torch.randn(self.count, 1, 3, 3) * 3).expand(*self.views, 3, 3)
        return torch.cat([amplitudes.view(*self.views, 3, 2), frequencies], -1)

    def _draw_parts(
        self, instances: Tensor, to_scene: Tensor, waves: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Limit some targets to a tip of the object, or to a patch; and bound every target."""
        count, is_part = self.count, self.is_part[..., None]
        centres, extents = self.bank.boxes[instances].chunk(2, -1)
        is_fitted = draw_flags(torch.where(self.is_shape, 0.25, 0.75), count, 1)[..., None]
        choice = torch.randint(3, (count, 1, 1)) * 2 + torch.arange(2)
        tips = self.bank.tips[instances].gather(2, choice.expand(*self.views, 2))
        reach = torch.where(is_fitted, draw_uniform(0.5, 0.9, count, 1, 1), 1.0)
        shifts = (tips - centres) * reach * is_part
        radii = extents.prod(-1, True).sqrt() * draw_uniform(0.18, 0.4, count, 1, 1)
        radii = radii * (0.15 * torch.randn(count, 1, 2) * is_fitted).exp()
        disc_radii = torch.where(is_part, radii, 1e5)
        to_disc = (invert_matrices(to_scene) / disc_radii[..., None]).flatten(-2)
        is_whole_disc = (is_part & ~is_fitted).expand(*self.views, 1)
        part = torch.cat([to_disc, -shifts / disc_radii, is_whole_disc], -1)
        sizes = apply_matrices(to_scene.abs(), torch.where(is_part, 2 * radii, extents + 2))
        sizes = sizes * 1.03 + 2 * waves[..., :2].abs().sum(2)
        return part.flatten(0, 1), torch.cat([apply_matrices(to_scene, shifts), sizes], -1)

    def _measure_boxes(
        self, subject: Layer, bounds: Tensor, waves: Tensor, part: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Box the masks. A clip keeps one convention: tight, without thin limbs, or loose."""
        count = self.count
        masks = project_masks(self.bank.pixels, subject, bounds.flatten(0, 1), waves, part)
        marginals = torch.stack([masks.sum(1), masks.sum(2)], 1).view(*self.views, 2, -1)
        total = marginals.sum(-1, keepdim=True)
        marginals = (marginals + 1e-7) / (total + PROJECTION_PX * 1e-7)
        below = marginals.cumsum(-1) - marginals
        is_trimmed = draw_flags(0.3, count, 1) & ~self.is_shape & ~self.is_annotated
        trim = (3e-4 + is_trimmed * draw_uniform(0.003, 0.035, count, 1))[..., None, None]
        low, high = (
            ((level - below) / marginals).clamp(0, 1).mean(-1) - 0.5 for level in (trim, 1 - trim)
        )
        centres, sizes = bounds.chunk(2, -1)
        boxes = torch.cat(
            [centres + sizes * (low + high) / 2, sizes * (high - low).clamp(min=0.02)], -1
        )
        looseness = draw_flags(0.05 + 0.15 * self.is_shape, count, 1) * torch.rand(count, 1) ** 2
        margins = looseness[..., None] * draw_uniform(0.63, 1.08, count, 1, 4)
        before, after = (margins + 0.008 * torch.randn(count, 1, 4)).chunk(2, -1)
        boxes = perturb_boxes(
            boxes, torch.cat([(after - before) / 2, (after + before).log1p()], -1)
        )
        return boxes, (total[..., 0, 0] > 150).all(1, keepdim=True)

    def _draw_background(
        self, instances: Tensor, to_pixels: Tensor, boxes: Tensor
    ) -> tuple[Layer, Tensor]:
        """A pasted target lies on any frame. One left in its photograph may move across it."""
        bank, count = self.bank, self.count
        is_plain = draw_flags(0.06 + 0.6 * self.is_shape, count, 1)
        pools = torch.where(draw_flags(0.3, count, 3), int(Pool.VIDEO), int(Pool.IMAGE))
        tracks = bank.sample_tracks(torch.where(is_plain, int(Pool.PLAIN), pools))
        others = bank.starts[spread_over_pairs(tracks, 0.5)]
        zoom = draw_uniform(35, 95, count, 1).expand(self.views)
        anchors = bank.frame_sizes[others] * draw_uniform(0.3, 0.7, count, 1, 2)
        matrices = build_matrices(0 * zoom, zoom, zoom)
        foreign = Layer.from_instances(bank, others, anchors, matrices, 0.7 * self.walk.draw(2))

        bearings = angles_to_vectors(draw_uniform(0, math.tau, count, 3))[:, PAIR_OF_VIEW]
        offsets = bearings / bearings.abs().amax(-1, True) * boxes[..., 2:] * 1.7
        own = Layer.from_instances(bank, instances, bank.boxes[instances, :2], to_pixels, offsets)
        has_moved = draw_flags(0.4 * self.recipe.moving_backgrounds, count, 3)[:, PAIR_OF_VIEW]
        has_moved = has_moved & IS_LATER & self.is_still & ~self.is_part
        is_foreign = self.is_pasted.expand(self.views).flatten()
        layer = Layer(
            torch.where(is_foreign, foreign.offsets, own.offsets),
            torch.where(is_foreign[:, None], foreign.parameters, own.parameters),
        )
        return layer, self.is_pasted | has_moved

    def _draw_distractor(self, boxes: Tensor) -> tuple[Layer, Tensor, Tensor]:
        count, (radial, angular) = self.count, self.walk.draw(2).unbind(-1)
        distance = (draw_uniform(0.55, 1.2, count, 1) + 0.2 * radial).clamp(min=0.5)
        bearing = draw_uniform(0, math.tau, count, 1) + 1.5 * angular
        tracks = spread_over_pairs(self._choose_other_tracks(3), 0.6)
        layer, offsets = self._position_objects(tracks, boxes, distance, bearing)
        fraction = torch.where(self.is_pasted, 0.6, 0.18) * ~self.is_annotated
        return layer, offsets, spread_over_pairs(draw_flags(fraction, count, 3), 0.6) & ~IS_NEGATIVE

    def _draw_occluder(self, boxes: Tensor) -> tuple[Layer, Tensor, Tensor]:
        views, size = self.views, boxes[..., 2:].prod(-1, True).sqrt()
        distance, bearing = draw_uniform(0.1, 0.8, *views), draw_uniform(0, math.tau, *views)
        tracks = self._choose_other_tracks(VIEW_COUNT)
        layer, _ = self._position_objects(tracks, boxes, distance, bearing)
        upright = torch.randint(2, views) * math.pi / 2
        angle = torch.where(draw_flags(0.6, *views), upright, draw_uniform(0, math.pi, *views))
        normal = angles_to_vectors(angle) / (draw_uniform(3, 9, *views, 1) ** 2 / 120 * size)
        point = boxes[..., :2] + 0.45 * size * torch.randn(*views, 2)
        strip = torch.cat([normal, -(normal * point).sum(-1, keepdim=True)], -1)
        return layer, strip, draw_flags(0.13 + 0.07 * self.is_still, *views) & IS_LATER

    def _choose_other_tracks(self, slot_count: int) -> Tensor:
        """Choose any object, one of the target's category, or a copy of the target."""
        draws = torch.rand(self.count, slot_count)
        pools = torch.where(self.is_shape, int(Pool.SHAPE), int(Pool.IMAGE)).expand(-1, slot_count)
        is_copy = (draws < 0.12) & ~self.is_part
        similar = torch.where(is_copy, self.track, self.bank.negatives[:, 0][self.track])
        return torch.where(
            self.is_annotated | (draws > 0.6), self.bank.sample_tracks(pools), similar
        )

    def _position_objects(
        self, tracks: Tensor, boxes: Tensor, distance: Tensor, bearing: Tensor
    ) -> tuple[Layer, Tensor]:
        """Put objects of about the target's size at `distance`, in target sizes, from it."""
        bank, count, size = self.bank, self.count, boxes[..., 2:].prod(-1).sqrt()
        instances = bank.starts[tracks] + torch.randint(2**20, (count, 1)) % bank.lengths[tracks]
        centres, extents = bank.boxes[instances].chunk(2, -1)
        zoom = extents.prod(-1).sqrt() * (0.2 * torch.randn(count, 1)).exp() / size
        offsets = (
            distance[..., None]
            * angles_to_vectors(bearing)
            * (boxes[..., 2:] + size[..., None])
            / 2
        )
        angle = (0.2 * torch.randn(count, 1)).expand(self.views)
        matrices = build_matrices(angle, zoom * self.mirror, zoom)
        return Layer.from_instances(
            bank, instances, centres, matrices, boxes[..., :2] + offsets
        ), offsets

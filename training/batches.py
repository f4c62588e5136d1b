"""Training batches, in which the network meets its own boxes.

Most clips stay in the batch for the next step. Their views are then cut around the boxes that the
network has just predicted, and those boxes describe the templates. So it learns to correct the
errors that it would otherwise settle on.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from training import features
from training.bank import FrameBank, Pool
from training.camera import draw_cameras, simulate_cameras
from training.distributions import IS_SIZE, draw_box_errors, draw_flags, draw_uniform
from training.geometry import (
    MARGIN,
    boxes_to_corners,
    boxes_to_regions,
    compute_iou,
    corners_to_boxes,
    perturb_boxes,
)
from training.layers import composite_views
from training.model import Inputs, Predictions
from training.recipe import Recipe
from training.scenes import IS_FIRST, IS_LATER, PAIR_OF_VIEW, VIEW_COUNT, Scenes, SceneSampler

RETENTION = 0.7  # The probability that a clip stays for another step.
MIN_FEEDBACK_IOU = 0.25
QUERY_COUNT = VIEW_COUNT + 1  # A clip's views, then a cut to a view of the neighbouring clip.
_PARTNERS = torch.tensor([0, 2, 1, 4, 3, 3, 1])
_IS_POSITIVE = torch.arange(QUERY_COUNT) < VIEW_COUNT - 1


class Labels(NamedTuple):
    """One row for each query."""

    corners: Tensor
    visibility: Tensor
    """The fraction of the target that the view shows unoccluded."""
    mask: Tensor
    has_mask: Tensor
    is_valid: Tensor


class Feedback(NamedTuple):
    """The latest prediction for each view, (clips, views, ...)."""

    boxes: Tensor
    regions: Tensor
    is_usable: Tensor


def draw_start_boxes(scenes: Scenes) -> tuple[Tensor, Tensor]:
    """Simulate a tracker's errors: the boxes to cut the views around, and the templates' boxes."""
    boxes, count, views = scenes.boxes, len(scenes.boxes), scenes.boxes.shape[:2]
    # A pair of views shares a drift, which sometimes takes in the distractor or some background.
    has_distractor = (scenes.distractor_offsets != 0).any(-1, keepdim=True)
    stray = 0.45 * torch.randn(count, 3, 2)[:, PAIR_OF_VIEW] * boxes[..., 2:].prod(-1, True).sqrt()
    reach = torch.where(has_distractor, scenes.distractor_offsets, stray) / boxes[..., 2:]
    reach = (reach * draw_uniform(0.3, 1, count, 1, 1)).clamp(-1.2, 1.2)
    reach = reach * (torch.rand(count, 3, 1)[:, PAIR_OF_VIEW] < 0.08 + 0.17 * has_distractor)
    drift = draw_box_errors(0.13 * torch.rand(count, 3) ** 1.5)[:, PAIR_OF_VIEW]
    drift = (drift + torch.cat([reach / 2, reach.abs().log1p()], -1)) * IS_LATER[:, None]
    jump = draw_box_errors(torch.full(views, 0.1)) + 0.22 * torch.randn(*views, 4) * (1 - IS_SIZE)
    rescaling = draw_flags(0.12, *views, 1) * 0.33 * torch.randn(*views, 4) * IS_SIZE
    errors = drift + (draw_flags(0.3, *views, 1) * jump + rescaling) * IS_LATER[:, None]
    shifts, log_ratios = (errors + draw_box_errors(draw_uniform(0.01, 0.09, *views))).chunk(2, -1)
    shifts = shifts + scenes.displacements * draw_uniform(1.2, 1.5, *views, 1)
    sizes = boxes[..., 2:] * log_ratios.clamp(-1.6, 1.6).exp()
    unit = (sizes + MARGIN * sizes.sum(-1, keepdim=True)) / (1 + 2 * MARGIN)
    starts = torch.cat([boxes[..., :2] + unit * shifts.clamp(-1.6, 1.6), sizes], -1)
    return starts, perturb_boxes(boxes, drift + draw_box_errors(torch.full(views, 0.02)))


def draw_queries(count: int) -> Tensor:
    """Return (count · QUERY_COUNT, 3): the indices of a view, its first and its recent template."""
    clips = torch.arange(count)[:, None]
    own, neighbour = clips * VIEW_COUNT, (clips ^ 1) * VIEW_COUNT
    draws = torch.rand(count, QUERY_COUNT)
    distant = torch.where((draws < 0.78) | (_PARTNERS == 0), 0, (_PARTNERS + 1) % 4 + 1)
    recent = own + torch.where(draws < 0.6, _PARTNERS, distant)
    # After a cut, the recent template may already show the wrong object.
    recent[:, -1:] = torch.where(draw_flags(0.6, count, 1), neighbour + 2, recent[:, -1:])
    views = torch.cat([own + torch.arange(VIEW_COUNT), neighbour + 1], 1)
    return torch.stack([views, own.expand(-1, QUERY_COUNT), recent], -1).flatten(0, 1)


def build_inputs(images: Tensor, corners: Tensor, queries: Tensor, recipe: Recipe) -> Inputs:
    cells = (features.compute_cells if recipe.cells else features.compute_pixel_cells)(images)
    maps = features.compute_colour_maps(images, corners, queries)
    return Inputs(cells, corners, queries, maps)


class BatchGenerator:
    """Alternate `render_batch` and `record_predictions`. The state is updated in place."""

    def __init__(self, bank: FrameBank, clip_count: int, recipe: Recipe) -> None:
        self._bank, self._count, self._recipe = bank, clip_count, recipe
        self.scenes = tree_map(torch.clone, SceneSampler(bank, clip_count, recipe).sample_scenes())
        views, boxes = (clip_count, VIEW_COUNT), self.scenes.boxes
        self.feedback = Feedback(boxes.clone(), boxes.clone(), torch.zeros(views).bool())

    def render_batch(self) -> tuple[Inputs, Labels, Tensor]:
        """Return the network's inputs, their labels, and the images (views, 3, 160, 160)."""
        scenes, feedback, recipe = self.scenes, self.feedback, self._recipe
        views = self._count, VIEW_COUNT
        has_feedback = feedback.is_usable & self._replace_scenes()[:, None]
        starts, template_boxes = draw_start_boxes(scenes)
        uses_own_box = (has_feedback & IS_LATER & recipe.own_boxes)[..., None]
        # Between two passes of a tracker, its correlation filter adds an error of its own.
        shifts = draw_box_errors(0.1 * torch.rand(views) ** 2) * (1 - 0.7 * IS_SIZE)
        restarts = draw_flags(0.25, *views, 1)
        starts = torch.where(
            uses_own_box & ~restarts, perturb_boxes(feedback.boxes, shifts), starts
        )
        template_boxes = torch.where(uses_own_box, feedback.boxes, template_boxes)
        regions = boxes_to_regions(torch.where(IS_FIRST[:, None], scenes.first_box, starts))
        template_boxes = torch.where(IS_FIRST[:, None], scenes.first_box, template_boxes)

        corners = boxes_to_corners(template_boxes, regions).flatten(0, 1)
        feedback.regions.copy_(regions)

        images, whole, visible = composite_views(
            self._bank.pixels, scenes.composition, regions.flatten(0, 1)
        )
        images = simulate_cameras(images, draw_cameras(scenes, regions))
        queries = draw_queries(self._count)
        view, clip = queries[:, 0], queries[:, :2] // VIEW_COUNT
        visibility = visible.sum((1, 2)) / whole.sum((1, 2)).clamp(min=1e-3)
        labels = Labels(
            boxes_to_corners(scenes.boxes, regions).flatten(0, 1).clamp(-1.1, 1.1)[view],
            visibility[view] * _IS_POSITIVE.repeat(self._count),
            visible[view],
            (scenes.pool[:, 0] != Pool.ANNOTATED)[clip[:, 0]],
            scenes.is_valid[:, 0][clip].all(1),
        )
        return build_inputs(images, corners, queries, recipe), labels, images

    def record_predictions(self, predictions: list[Predictions]) -> None:
        """Keep the boxes for the next step. Several networks share out the clips."""
        feedback, clips = self.feedback, torch.arange(self._count)
        outputs = torch.stack([one.corners.detach() for one in predictions])
        outputs = outputs.view(len(predictions), self._count, QUERY_COUNT, 4)
        corners = outputs[clips % len(predictions), clips, :VIEW_COUNT]
        iou = compute_iou(corners, boxes_to_corners(self.scenes.boxes, feedback.regions))
        feedback.is_usable.copy_(iou > MIN_FEEDBACK_IOU)
        feedback.boxes.copy_(corners_to_boxes(corners, feedback.regions))

    def _replace_scenes(self) -> Tensor:
        """Draw new scenes for some clips, and return the mask of those that are retained."""
        is_retained = draw_flags(RETENTION, self._count) & self.scenes.is_valid[:, 0]

        def merge(old: Tensor, new: Tensor) -> None:
            rows = (one.reshape(self._count, -1) for one in (old, new))
            old.copy_(torch.where(is_retained[:, None], *rows).view(old.shape))

        fresh = SceneSampler(self._bank, self._count, self._recipe).sample_scenes()
        tree_map(merge, self.scenes, fresh)
        return is_retained

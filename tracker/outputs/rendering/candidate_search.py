"""Searches whole frames for everything that may be a target, without deciding its identity."""

import heapq
import math
from collections.abc import Iterable, Sequence
from itertools import chain, product
from typing import NamedTuple

import cv2
import numpy as np

from tracker.box import Box
from tracker.tracking.centre_box import CentreBox
from tracker.tracking.covariance import CovarianceModel
from tracker.tracking.global_search import (
    BLOCK_CELLS,
    BLOCKS_PER_AXIS,
    CUES,
    MEAN_WEIGHT,
    STRIDE_CELLS,
)
from tracker.tracking.regions import RegionFeatures
from tracker.tracking.search_region import get_region_bounds
from tracker.tracking.target import Observation, TargetModel

PROPOSAL_SCALES = (0.7, 1.0, 1.4)
"""The sizes at which the covariance search runs, relative to the target's."""
PROPOSAL_COUNT = 24
TILE_RADIUS = 20
"""In strides of the covariance search."""
MAX_TILES = 2000
"""At the smallest scale. It corresponds to a target of about 9 px at 1080p."""
MIN_PROBE_SCALE = 1.4
"""Relative to the target's size. The network finds a target of a third to twice a probe's size."""
PROBE_COUNT = 20
"""About this many probes cover the frame, so that a target that has grown is found too."""
REFINED_COUNT = 6
"""The best matches of a scan are evaluated again, centred on their predicted boxes."""
MAX_CANDIDATES = 4
MIN_LOG_ODDS = -1.0
"""Low, because a missed target costs more than a needless blur."""


class Candidate(NamedTuple):
    """A box that may contain the target, and the log-odds that it does."""

    box: Box
    log_odds: float


class Template(NamedTuple):
    """The target's `box` in a (height, width, 3) BGR `image`."""

    image: np.ndarray
    box: Box


class CandidateSearch:
    """Proposes boxes all over a frame, scores them with the network, and follows the best.

    Args:
        initial: The target on a keyframe.
    """

    def __init__(self, initial: Template) -> None:
        box = CentreBox.from_box(initial.box).clamp_to_frame(initial.image)
        self._model = TargetModel(initial.image, box)
        self.update_template(initial)

    def update_template(self, recent: Template) -> None:
        """Search for the target at the size and with the appearance that it has in `recent`."""
        self._box = CentreBox.from_box(recent.box).clamp_to_frame(recent.image)
        observation = self._model.evaluate_candidate(recent.image, self._box)
        self._model.update(recent.image, observation, self._box, confidence=1, rotation=0)
        self._covariance_model = CovarianceModel(
            RegionFeatures(CUES, l2ecm=True, mean_weight=MEAN_WEIGHT),
            recent.image,
            self._box,
            blocks_per_axis=BLOCKS_PER_AXIS,
            block_cells=BLOCK_CELLS,
        )

    def search_frames(
        self, images: Sequence[np.ndarray], seeds: Sequence[Sequence[Box]], is_continued: bool
    ) -> list[list[Candidate]] | None:
        """Find the candidates on a few consecutive frames of one shot.

        Args:
            images: The frames, each (height, width, 3) BGR.
            seeds: For each frame, boxes near which the target may be.
            is_continued: Whether the first frame's seeds come from a search of the frame before.
                Otherwise the first frame is scanned as well as the last.

        Returns:
            Each frame's candidates, best first; or None if a scan needs over `MAX_TILES`.
        """
        if len(self._list_tiles(images[0], min(PROPOSAL_SCALES))) > MAX_TILES:
            return None
        candidates: list[list[Candidate]] = []
        for index, image in enumerate(images):
            boxes = [*seeds[index], *(item.box for item in (candidates[-1] if index else ()))]
            if index == len(images) - 1 or not (index or is_continued):
                boxes += self._scan_frame(image)
            candidates.append(_select_best(self._refine_boxes(image, boxes)))
        for index in reversed(range(len(images) - 1)):
            known = [item.box for item in candidates[index]]
            boxes = [item.box for item in candidates[index + 1]]
            found = self._refine_boxes(images[index], _drop_duplicates(boxes, known))
            candidates[index] = _select_best(candidates[index] + found)
        return candidates

    def _scan_frame(self, image: np.ndarray) -> list[Box]:
        boxes = self._propose_boxes(image) + self._create_probes(image)
        matches = [_to_candidate(self._model.evaluate_candidate(image, box)) for box in boxes]
        matches.sort(key=lambda item: -item.log_odds)
        return _drop_duplicates(item.box for item in matches)[:REFINED_COUNT]

    def _propose_boxes(self, image: np.ndarray) -> list[CentreBox]:
        """Return the best local minima of the covariance distance, over all tiles and scales."""
        stride = STRIDE_CELLS / self._covariance_model.cells_per_axis
        proposals = []
        for tile in chain(*(self._list_tiles(image, scale) for scale in PROPOSAL_SCALES)):
            radii = [
                min(TILE_RADIUS, math.ceil(length / side / stride / 2))
                for length, side in zip(image.shape, (tile.height, tile.width), strict=False)
            ]
            distances, _ = self._covariance_model.search_region(
                image, tile, (radii[0], radii[1]), STRIDE_CELLS
            )
            is_minimum = distances == cv2.erode(distances, np.ones((5, 5), np.uint8))
            best = np.argsort(distances[is_minimum], kind="stable")[:PROPOSAL_COUNT]
            for row, column in np.argwhere(is_minimum)[best].tolist():
                box = tile.translate((column - radii[1]) * stride, (row - radii[0]) * stride)
                proposals.append((distances[row, column], box.clamp_to_frame(image).box))
        best_boxes = (box for _, box in heapq.nsmallest(3 * PROPOSAL_COUNT, proposals))
        return [CentreBox.from_box(box) for box in _drop_duplicates(best_boxes)[:PROPOSAL_COUNT]]

    def _list_tiles(self, image: np.ndarray, scale: float) -> list[CentreBox]:
        box = self._box.scale(scale, scale)
        side_boxes = 2 * TILE_RADIUS * STRIDE_CELLS / self._covariance_model.cells_per_axis
        return _create_grid(image, box, (side_boxes * box.width, side_boxes * box.height))

    def _create_probes(self, image: np.ndarray) -> list[CentreBox]:
        """Return a grid of boxes whose search regions overlap by half."""
        region = get_region_bounds(self._box)
        scale = 2 * math.sqrt(math.prod(image.shape[:2]) / PROBE_COUNT) / region.size
        scale = max(scale, MIN_PROBE_SCALE)
        stride = region.width * scale / 2, region.height * scale / 2
        return _create_grid(image, self._box.scale(scale, scale), stride)

    def _refine_boxes(self, image: np.ndarray, boxes: list[Box]) -> list[Candidate]:
        starts = (CentreBox.from_box(box).clamp_to_frame(image) for box in _drop_duplicates(boxes))
        return [_to_candidate(self._model.refine_candidate(image, box)) for box in starts]


def _create_grid(
    image: np.ndarray, box: CentreBox, max_stride: tuple[float, float]
) -> list[CentreBox]:
    """Return copies of `box` at the centres of equal cells that cover `image`."""
    centres = []
    for length, stride in zip(image.shape[1::-1], max_stride, strict=True):
        count = math.ceil(length / stride)
        centres.append([(index + 0.5) * length / count for index in range(count)])
    return [CentreBox(x, y, box.width, box.height) for x, y in product(*centres)]


def _to_candidate(observation: Observation) -> Candidate:
    return Candidate(observation.box.box, observation.log_odds)


def _drop_duplicates(boxes: Iterable[Box], known: Sequence[Box] = ()) -> list[Box]:
    """Return the `boxes` that coincide with no earlier one, and with none in `known`."""
    kept = list(known)
    for box in boxes:
        if not any(
            CentreBox.from_box(box).is_coincident_with(CentreBox.from_box(other)) for other in kept
        ):
            kept.append(box)
    return kept[len(known) :]


def _select_best(candidates: list[Candidate]) -> list[Candidate]:
    ranked = sorted(candidates, key=lambda item: item.log_odds)
    by_box = {item.box: item for item in ranked if item.log_odds > MIN_LOG_ODDS}
    return [by_box[box] for box in _drop_duplicates(reversed(by_box))[:MAX_CANDIDATES]]

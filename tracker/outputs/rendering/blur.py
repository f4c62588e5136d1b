"""The redaction effect: blurs or pixelates targets."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from tracker.errors import InputError
from tracker.outputs.rendering.effect import RenderContext, RenderPlan
from tracker.outputs.rendering.redaction import plan_redactions
from tracker.outputs.rendering.report import ReportBuilder
from tracker.outputs.rendering.target_regions import DEFAULT_MARGIN, Region
from tracker.video.frames import get_image_size
from tracker.video.planes import Planes

CELLS_PER_TARGET = 3
"""The number of cells across a target. Only the mean colour of each cell is kept."""
MAX_CELLS_PER_REGION = 12
"""The limit across a widened region, in which the target may have grown."""
BLUR_SIGMA_CELLS = 0.6
_UPSAMPLING = 4


@dataclass(frozen=True, kw_only=True)
class Blur:
    """The effect that redacts the targets, over a wider region where the track is uncertain.

    Attributes:
        margin: The padding on each side of a box, as a fraction of the square root of its area.
        strength: Scales the cell size: 2 keeps half as much detail.
        pixelate: Whether to draw flat cells instead of a smooth blur.

    Raises:
        InputError: If `margin` is negative or `strength` is not positive.
    """

    margin: float = DEFAULT_MARGIN
    strength: float = 1.0
    pixelate: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.margin < math.inf:
            raise InputError(f"margin must be finite and 0 or more, not {self.margin:g}.")
        if not 0 < self.strength < math.inf:
            raise InputError(f"strength must be finite and above zero, not {self.strength:g}.")

    def create_plan(self, context: RenderContext) -> RenderPlan:
        """Return a plan that redacts the targets of `context`, and reports what it left."""
        project, report_builder = context.project, ReportBuilder(context.project.video.size)
        redactions = plan_redactions(
            project,
            context.targets,
            context.find_shot_cuts(),
            report_builder,
            self.margin,
            is_equirectangular=context.projection is not None,
        )

        def draw(frame_index: int, planes: Planes) -> None:
            # The planned frames that the decoder skipped are missing from the video.
            regions = next(regions for index, regions in redactions if index == frame_index)
            for region in regions:
                self._redact_region(planes, region)

        size, build_report = project.video.size, report_builder.build_report
        return RenderPlan(size, draw=draw, build_report=build_report, close=redactions.close)

    def _redact_region(self, planes: Planes, bounds: Region) -> None:
        corners, target_size_px = np.array(bounds[:4]), bounds.target_size_px
        (left, top), (right, bottom) = corners[:2] // 2, -(-corners[2:] // 2)  # In chroma samples.
        region_size = 2 * np.array([right - left, bottom - top])
        if not region_size.min() > 0:
            return
        cell_size = self.strength * max(
            target_size_px / CELLS_PER_TARGET, math.sqrt(region_size.prod()) / MAX_CELLS_PER_REGION
        )
        grid_size = (region_size / max(cell_size, 2)).round().clip(1).astype(int).tolist()
        for plane, scale in zip(planes, (2, 1, 1), strict=True):
            x0, y0, x1, y1 = (int(scale * edge) for edge in (left, top, right, bottom))
            region = plane[y0:y1, x0:x1]
            cells = cv2.resize(region, grid_size, interpolation=cv2.INTER_AREA)
            interpolation = cv2.INTER_NEAREST
            if not self.pixelate:  # Bilinear upsampling alone would show the grid.
                cells = cv2.resize(cells, None, None, _UPSAMPLING, _UPSAMPLING, cv2.INTER_NEAREST)
                cells = cv2.GaussianBlur(cells, (0, 0), _UPSAMPLING * BLUR_SIGMA_CELLS)
                interpolation = cv2.INTER_LINEAR
            region[:] = cv2.resize(cells, get_image_size(region), interpolation=interpolation)

"""The overlay effect: each target's box, label and trail."""

import math
from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from tracker.box import Box, get_centres
from tracker.drawing.annotators import (
    AnnotatedBox,
    Annotator,
    BoxAnnotator,
    LabelAnnotator,
    TrailAnnotator,
)
from tracker.drawing.style import REGULAR_WEIGHT, SEMIBOLD_WEIGHT, Style, parse_hex_colour
from tracker.drawing.surface import PlanarSurface
from tracker.outputs.rendering.effect import RenderContext, RenderPlan
from tracker.outputs.targets import get_target_colour, get_target_name
from tracker.project import Project, Target
from tracker.video.frames import Size
from tracker.video.planes import Planes

FONT_SIZE_FRACTION = 1 / 56
"""The font size, as a fraction of the square root of the frame area."""
MIN_FONT_SIZE, MIN_SEMIBOLD_FONT_SIZE = 10, 14
TRAIL_DURATION_S = 1.5


@dataclass(frozen=True, kw_only=True)
class Marks:
    """The effect that draws each target in its own colour, on the frames where it is located.

    Attributes:
        boxes: Whether to draw the bounding boxes.
        labels: Whether to draw the labels.
        trails: Whether to draw the path of each box's centre over the last 1.5 s.
    """

    boxes: bool = True
    labels: bool = True
    trails: bool = True

    def create_plan(self, context: RenderContext) -> RenderPlan:
        """Return a plan that annotates each frame with the targets of `context`."""
        size, frames = context.project.video.size, context.project.frames
        annotators = self._create_annotators(_create_style(size))
        samplers = [
            _TrackSampler(context.project, frames, *item) for item in context.targets.items()
        ]

        def draw(frame_index: int, planes: Planes) -> None:
            objects = [item for sampler in samplers if (item := sampler.sample_frame(frame_index))]
            surface = PlanarSurface(planes, context.colour_tags)
            for annotator in annotators:
                annotator.annotate(surface, objects)

        return RenderPlan(size, draw=draw)

    def _create_annotators(self, style: Style) -> list[Annotator]:
        annotators: list[Annotator] = []
        if self.trails:
            annotators.append(TrailAnnotator(style.line_thickness))
        if self.boxes:
            annotators.append(BoxAnnotator(style.box_thickness, is_outside=True))
        if self.labels:
            annotators.append(LabelAnnotator(style))
        return annotators


def _create_style(size: Size) -> Style:
    """Boxes have an even thickness, so that chroma subsampling keeps their colour."""
    font_size = max(round(FONT_SIZE_FRACTION * math.sqrt(math.prod(size))), MIN_FONT_SIZE)
    box_thickness = 2 * max(round(font_size / 12), 1)
    return Style(
        font_size,
        font_weight=SEMIBOLD_WEIGHT if font_size >= MIN_SEMIBOLD_FONT_SIZE else REGULAR_WEIGHT,
        padding=font_size // 5 * 2,
        box_thickness=box_thickness,
        line_thickness=box_thickness - 1,
        label_gap=box_thickness,
    )


class _TrackSampler:
    """Looks up one target's box and trail on any frame of the video."""

    def __init__(
        self, project: Project, frames: np.ndarray, target_id: int, target: Target
    ) -> None:
        self._frames, self._frame_size = frames, project.video.size
        self._times_s = project.times_s
        self._track = target.track
        self._colour = parse_hex_colour(get_target_colour(target_id))
        self._label = get_target_name(target_id, target)

    def sample_frame(self, frame_index: int) -> AnnotatedBox | None:
        """Interpolates on a frame that the project's step skips. None if there is no box."""
        row = max(int(np.searchsorted(self._frames, frame_index, "right")) - 1, 0)
        rows = slice(row, row + 1 + int(frame_index > self._frames[row]))
        frames = self._frames[rows]
        if not (track := self._track.select_frames(frames)).is_located.all():
            return None
        box = Box(*(float(np.interp(frame_index, frames, x)) for x in track.boxes.T))
        if not min(box.clipped(*self._frame_size)[2:]) > 0:
            return None
        # A box's coordinates refer to pixel edges, and a polyline's to pixel centres.
        trail = np.vstack([self._get_recent_centres(row), box.centre]) - 0.5
        return AnnotatedBox(box, self._colour, self._label, trail)

    def _get_recent_centres(self, row: int) -> np.ndarray:
        start_s = self._times_s[self._frames[row]] - TRAIL_DURATION_S
        first_row = bisect_left(self._frames, start_s, hi=row, key=self._times_s.__getitem__)
        track = self._track.select_frames(self._frames[first_row : row + 1])
        return get_centres(track.boxes[np.flatnonzero(~track.is_located).max(initial=-1) + 1 :])

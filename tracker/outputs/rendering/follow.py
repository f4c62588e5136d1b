"""The follow effect: a crop that moves smoothly with the targets."""

import math
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from tracker.box import xywh_to_xyxy
from tracker.errors import InputError
from tracker.outputs.rendering.effect import RenderContext, RenderPlan
from tracker.video.planes import Planes

MIN_CROP_SIDE = 16
MAX_SMOOTH_S = 30
CORRECTION_ITERATIONS = 6
"""Each moves the smoothed path towards its bounds, with a narrower Gaussian than the last."""
OVER_RELAXATION = 1.5


@dataclass(frozen=True, kw_only=True)
class Follow:
    """The effect that crops each frame to a window that keeps the targets in view.

    Attributes:
        aspect: The crop's display aspect ratio: width divided by height.
        zoom: At 1 the crop is the largest that fits the frame; at 2 its sides are half as long.
        smooth_s: The standard deviation, in seconds, of the Gaussian that smooths the crop's path.

    Raises:
        InputError: If `aspect` is not positive, `zoom` is below 1 or `smooth_s` is not 0 to 30.
    """

    aspect: float = 9 / 16
    zoom: float = 1.0
    smooth_s: float = 0.5

    def __post_init__(self) -> None:
        if not 0 < self.aspect < math.inf:
            raise InputError(f"aspect must be finite and above zero, not {self.aspect:g}.")
        if not 1 <= self.zoom < math.inf:
            raise InputError(f"zoom must be finite and 1 or more, not {self.zoom:g}.")
        if not 0 <= self.smooth_s <= MAX_SMOOTH_S:
            raise InputError(
                f"The smoothing time must be 0 to {MAX_SMOOTH_S} seconds, not {self.smooth_s:g}."
            )

    def create_plan(self, context: RenderContext) -> RenderPlan:
        """Return a plan that crops each frame around the targets of `context`.

        Raises:
            InputError: If the crop is too small, or no target is located on any frame.
        """
        size = self._compute_crop_size(context)
        origins = self._compute_crop_origins(context, size).round()
        width, height = size.tolist()

        def crop(frame_index: int, planes: Planes) -> Planes:
            left, top = origins[frame_index]
            luma = planes[0][int(top) : int(top) + height, int(left) : int(left) + width]
            # At an odd origin, Cb and Cr must be interpolated between their samples.
            translation = np.array([[1, 0, -left / 2], [0, 1, -top / 2]])
            chroma_size = width // 2, height // 2
            return [luma, *(cv2.warpAffine(x, translation, chroma_size) for x in planes[1:])]

        return RenderPlan((width, height), crop)

    def _compute_crop_size(self, context: RenderContext) -> np.ndarray:
        """Return the even width and height, in stored pixels."""
        proportions = np.array([self.aspect / float(context.pixel_aspect), 1])
        max_size = (context.project.video.size / proportions).min() * proportions
        size = 2 * (max_size / self.zoom / 2).round().astype(int)
        if size.min() < MIN_CROP_SIDE:
            raise InputError(
                f"With aspect {self.aspect:g} and zoom {self.zoom:g} the crop is only "
                f"{size[0]}x{size[1]} pixels; each side must be at least {MIN_CROP_SIDE}."
            )
        return size

    def _compute_crop_origins(self, context: RenderContext, size: np.ndarray) -> np.ndarray:
        """Return the crop's top left corner on each frame, as (frame_count, 2)."""
        project = context.project
        top_left, bottom_right = _compute_enclosing_corners(context)
        if np.isnan(top_left).all():
            raise InputError("Cannot follow the selected targets: none has a box on any frame.")
        max_origin = np.maximum(project.video.size - size, 0)
        origins = np.empty_like(top_left)
        for start, end in pairwise([0, *context.find_shot_cuts(), project.frame_count]):
            shot = slice(start, end)
            origins[shot] = self._smooth_shot(
                top_left[shot], bottom_right[shot], project.times_s[shot], size, max_origin
            )
        return origins

    def _smooth_shot(
        self,
        top_left: np.ndarray,
        bottom_right: np.ndarray,
        times_s: np.ndarray,
        size: np.ndarray,
        max_origin: np.ndarray,
    ) -> np.ndarray:
        """Return the (frames, 2) crop origins of one shot; centred if it has no located target."""
        if not (is_located := np.isfinite(top_left[:, 0])).any():
            return max_origin / 2
        centred = (top_left + bottom_right - size) / 2
        slack = np.maximum(size - (bottom_right - top_left), 0) / 2
        lower, upper = (centred - slack).clip(0, max_origin), (centred + slack).clip(0, max_origin)

        # Smooth on a uniform time grid, since the frame rate may vary. Gaps are interpolated.
        times_s = times_s - np.nanmin(times_s)
        grid_s, interval_s = np.linspace(0, np.nanmax(times_s), len(times_s) + 1, retstep=True)
        path, grid_lower, grid_upper = (
            _resample_points(points[is_located], times_s[is_located], grid_s)
            for points in (centred.clip(0, max_origin), lower, upper)
        )
        if sigma := interval_s and min(self.smooth_s / interval_s, len(grid_s)):
            path = _smooth_points(path, sigma)
            for iteration in range(CORRECTION_ITERATIONS):
                correction = path.clip(grid_lower, grid_upper) - path
                path += OVER_RELAXATION * _smooth_points(correction, sigma / (iteration + 2))
        path = _resample_points(path, grid_s, np.nan_to_num(times_s)).clip(0, max_origin)
        return np.fmin(np.fmax(path, lower), upper)


def _compute_enclosing_corners(context: RenderContext) -> tuple[np.ndarray, np.ndarray]:
    """Return the top left and bottom right corners around all located targets, or NaN."""
    top_left, bottom_right = np.full((2, context.project.frame_count, 2), np.nan)
    for target in context.targets.values():
        rows = np.flatnonzero(target.track.is_located)
        corners = xywh_to_xyxy(target.track.boxes[rows])
        top_left[rows] = np.fmin(top_left[rows], corners[:, :2])
        bottom_right[rows] = np.fmax(bottom_right[rows], corners[:, 2:])
    return top_left, bottom_right


def _smooth_points(points: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(points, (1, 0), 0, sigmaY=sigma)


def _resample_points(
    points: np.ndarray, times_s: np.ndarray, new_times_s: np.ndarray
) -> np.ndarray:
    return np.column_stack([np.interp(new_times_s, times_s, column) for column in points.T])

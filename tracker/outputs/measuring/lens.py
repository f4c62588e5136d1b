"""Lens distortion: the mapping between video pixels and those of an ideal pinhole camera."""

import math
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from tracker.errors import InputError
from tracker.project.calibration import Calibration, FieldOfView, Lens
from tracker.video.frames import Size

MAX_RAY_ANGLE_DEGREES = 80
"""From the optical axis. Beyond it, one pixel covers over 30 times its length at the centre."""
MAX_ROUND_TRIP_ERROR_PX = 0.05
MAX_ASPECT_MISMATCH = 0.01
_CRITERIA = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 200, 1e-9
PROJECTION_COEFFICIENTS = frozendict(
    equidistant=(0.0, 0.0, 0.0, 0.0),
    equisolid=(-1 / 24, 1 / 1920, -1 / 322560, 1 / 92897280),
    stereographic=(1 / 12, 1 / 120, 17 / 20160, 31 / 362880),
)
"""The Taylor series of θ, 2 sin(θ/2) and 2 tan(θ/2), as OpenCV's fisheye coefficients."""


@dataclass(frozen=True)
class LensModel:
    """OpenCV's camera model, in the video's pixels. Undistortion keeps the scale at the centre.

    Attributes:
        matrix: (3, 3) intrinsics, with (0, 0) at the corner of the first pixel, as for boxes.
        coefficients: OpenCV's distortion coefficients.
        is_fisheye: Whether they are those of `cv2.fisheye`.
    """

    matrix: np.ndarray
    coefficients: np.ndarray
    is_fisheye: bool

    @classmethod
    def from_calibration(
        cls, calibration: Calibration, size: Size, pixel_aspect: float
    ) -> Self | None:
        """Build the model for frames of `size`, or return None if `calibration` has no lens."""
        if calibration.field_of_view:
            return cls._from_field_of_view(calibration.field_of_view, size, pixel_aspect)
        return cls._from_lens(calibration.lens, size) if calibration.lens else None

    @classmethod
    def _from_field_of_view(cls, view: FieldOfView, size: Size, pixel_aspect: float) -> Self:
        coefficients = PROJECTION_COEFFICIENTS[view.projection]
        angle, (x, y) = math.radians(view.degrees) / 2, np.divide(size, 2)
        focal_px = x / (angle * np.polyval([*coefficients[::-1], 1], angle**2))
        matrix = np.array([[focal_px, 0, x], [0, focal_px * pixel_aspect, y], [0, 0, 1]])
        return cls(matrix, np.array(coefficients), True)

    @classmethod
    def _from_lens(cls, lens: Lens, size: Size) -> Self:
        (focal_x, focal_y), (x, y) = lens.focal_length, np.add(lens.principal_point, 0.5)
        width, height = lens.size or size
        scale_x, scale_y = size[0] / width, size[1] / height
        if abs(scale_x / scale_y - 1) > MAX_ASPECT_MISMATCH:
            raise InputError(
                f"The lens was calibrated at {width}x{height}, and the video is "
                f"{size[0]}x{size[1]}: calibrate with the video's aspect ratio and orientation."
            )
        if not lens.size and np.abs([x / width - 0.5, y / height - 0.5]).max() > 0.1:
            raise InputError(
                f"The lens's principal point, {x:.0f},{y:.0f}, is far from the centre of the "
                f"{width}x{height} video: add image_width and image_height to its calibration file."
            )
        matrix = np.diag([scale_x, scale_y, 1]) @ [[focal_x, 0, x], [0, focal_y, y], [0, 0, 1]]
        return cls(matrix, np.array(lens.coefficients), lens.model == "fisheye")

    def undistort_points(self, pixels: np.ndarray) -> np.ndarray:
        """Map (n, 2) video pixels to (n, 2) pinhole pixels; NaN where the model has no inverse."""
        result, is_finite = np.full(pixels.shape, np.nan), np.isfinite(pixels).all(axis=1)
        if not is_finite.any():
            return result
        points = pixels[is_finite].astype(float)
        module = cv2.fisheye if self.is_fisheye else cv2
        rays = module.undistortPoints(
            points[:, None], self.matrix, self.coefficients, criteria=_CRITERIA
        ).reshape(-1, 2)
        undistorted = rays * self.matrix.diagonal()[:2] + self.matrix[:2, 2]
        error_px = np.linalg.norm(self.distort_points(undistorted) - points, axis=1)
        result[is_finite] = np.where(
            error_px[:, None] < MAX_ROUND_TRIP_ERROR_PX, undistorted, np.nan
        )
        return result

    def distort_points(self, pixels: np.ndarray) -> np.ndarray:
        """Map (n, 2) pinhole pixels to (n, 2) video pixels; NaN beyond the maximum ray angle."""
        rays = (pixels - self.matrix[:2, 2]) / self.matrix.diagonal()[:2]
        if self.is_fisheye:
            points = cv2.fisheye.distortPoints(rays[:, None], self.matrix, self.coefficients)
        else:
            zero, directions = np.zeros(3), np.c_[rays, np.ones(len(rays))]
            # OpenCV also returns a Jacobian of up to 400 bytes per point.
            chunks = np.array_split(directions, len(rays) // 2**16 + 1)
            points = np.vstack(
                [
                    cv2.projectPoints(x, zero, zero, self.matrix, self.coefficients)[0]
                    for x in chunks
                ]
            )
        is_valid = np.linalg.norm(rays, axis=1) < math.tan(math.radians(MAX_RAY_ANGLE_DEGREES))
        return np.where(is_valid[:, None], points.reshape(-1, 2), np.nan)

"""The homography between image pixels and the world plane in which motion is measured."""

import math
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from tracker.errors import InputError
from tracker.project import Calibration
from tracker.project.calibration import Floor
from tracker.video.frames import Size
from tracker.video.registration import apply_homography


@dataclass(frozen=True)
class WorldPlane:
    """A world coordinate system on a plane.

    Attributes:
        homography: (3, 3) matrix from pixels to world coordinates.
        origin_px: The image coordinates of the world origin.
    """

    homography: np.ndarray
    origin_px: tuple[float, float]

    @classmethod
    def from_calibration(cls, calibration: Calibration, size: Size, pixel_aspect: float) -> Self:
        """Build the plane of a calibration.

        Without a floor, y points up and the default origin is the image's bottom left corner.

        Args:
            calibration: Supplies the scale or floor, and the origin.
            size: The frame's width and height in pixels.
            pixel_aspect: A pixel's width divided by its height.

        Raises:
            InputError: If the origin is on or above the floor's horizon.
        """
        if floor := calibration.floor:
            homography, origin = _compute_floor_homography(floor), floor.corners[0]
        else:
            homography, origin = np.diag([1.0, -1, 1]), (0.0, float(size[1]))
            if scale := calibration.scale:
                dx, dy = np.subtract(scale.end, scale.start)
                units_per_pixel = scale.length / math.hypot(dx * pixel_aspect, dy)
                homography = np.diag([units_per_pixel * pixel_aspect, -units_per_pixel, 1])
        origin = calibration.origin or origin
        x, y = apply_homography(homography, np.array([origin]))[0]
        if math.isnan(x):
            raise InputError(
                f"The origin {origin[0]:g},{origin[1]:g} is above the floor's horizon: "
                "choose a point on the floor."
            )
        return cls(np.array([[1, 0, -x], [0, 1, -y], [0, 0, 1]]) @ homography, origin)

    def convert_to_world(self, pixels: np.ndarray) -> np.ndarray:
        """Map (n, 2) pixels to (n, 2) world coordinates; NaN on or above a floor's horizon."""
        return apply_homography(self.homography, pixels)

    def convert_to_pixels(self, points: np.ndarray) -> np.ndarray:
        """Map (n, 2) world coordinates to (n, 2) pixels."""
        return apply_homography(np.linalg.inv(self.homography), points)


def _compute_floor_homography(floor: Floor) -> np.ndarray:
    unit_square = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], np.float32)
    homography = cv2.getPerspectiveTransform(np.array(floor.corners, np.float32), unit_square)
    # Choose the sign so that the homogeneous coordinate is positive below the horizon.
    homography *= np.sign(homography[2] @ (*floor.corners[0], 1))
    return np.diag([floor.width, floor.height, 1]) @ homography

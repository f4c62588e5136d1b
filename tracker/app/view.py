"""The part of the video that the window shows: zooming, panning, and the way back to its pixels."""

import cv2
import numpy as np

from tracker.box import Box
from tracker.video.frames import Size, resize_image

Point = tuple[float, float]

BACKDROP = 24
MAX_SCALE = 32
"""Window pixels to one of the video's."""


class View:
    """A video of `video_size` in a part of the window, at its top left, of `size`."""

    def __init__(self, video_size: Size, size: Size) -> None:
        self.video_size, self.size = video_size, size
        self._whole_scale = min(size[0] / video_size[0], size[1] / video_size[1])
        self.zoom = 1.0
        self._centre_on((0, 0))

    @property
    def scale(self) -> float:
        return self._whole_scale * self.zoom

    def place(self, box: Box) -> Box:
        """Where a box of the video lies in the window."""
        return Box(*self.shown((box.x, box.y)), box.width * self.scale, box.height * self.scale)

    def shown(self, point: Point) -> Point:
        return (point[0] - self._corner[0]) * self.scale, (point[1] - self._corner[1]) * self.scale

    def point(self, x: float, y: float) -> Point:
        """The point of the video that lies at `x`, `y` in the window."""
        return self._corner[0] + x / self.scale, self._corner[1] + y / self.scale

    def zoom_by(self, factor: float, around: Point | None = None) -> None:
        """Keep the window's point `around`, or else its middle, where it is."""
        x, y = around or (self.size[0] / 2, self.size[1] / 2)
        held = self.point(x, y)
        self.zoom = max(min(self.zoom * factor, MAX_SCALE / self._whole_scale), 1)
        self.pin(held, x, y)

    def pin(self, point: Point, x: float, y: float) -> None:
        """Pan so that a point of the video lies at `x`, `y`, as far as its edges allow."""
        across, down = self.size[0] / 2 - x, self.size[1] / 2 - y
        self._centre_on((point[0] + across / self.scale, point[1] + down / self.scale))

    def keep_in_sight(self, box: Box) -> None:
        shown = self.place(box)
        is_inside = all(
            start >= 0 and start + length <= side
            for start, length, side in zip(shown[:2], shown[2:], self.size, strict=True)
        )
        if not is_inside and shown.width < self.size[0] and shown.height < self.size[1]:
            self._centre_on(box.centre)

    def _centre_on(self, point: Point) -> None:
        corner = []
        for middle, whole, side in zip(point, self.video_size, self.size, strict=True):
            spare = whole - side / self.scale
            wanted = middle - side / self.scale / 2
            corner.append(min(max(wanted, 0), spare) if spare > 0 else spare / 2)
        self._corner = corner[0], corner[1]

    def picture(self, image: np.ndarray) -> np.ndarray:
        """A new image of the view's size."""
        if self.zoom > 1:
            # OpenCV counts from a pixel's middle, and boxes from its corner.
            left, top = np.subtract(self.shown((0.5, 0.5)), 0.5)
            matrix = np.array([[self.scale, 0, left], [0, self.scale, top]])
            return cv2.warpAffine(image, matrix, self.size, borderValue=(BACKDROP,) * 3)
        picture = np.full((self.size[1], self.size[0], 3), BACKDROP, np.uint8)
        left, top, width, height = map(round, self.place(Box(0, 0, *self.video_size)))
        room = picture[top:, left:][: max(height, 1), : max(width, 1)]
        room[:] = resize_image(image, (room.shape[1], room.shape[0]))
        return picture

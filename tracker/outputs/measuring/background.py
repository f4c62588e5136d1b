"""The image of the scene over which the report draws the trajectories."""

import math

import cv2
import numpy as np

from tracker.outputs.measuring.lens import LensModel
from tracker.video.frames import Size, resize_image
from tracker.video.reader import IndexedReader
from tracker.video.registration import apply_homography

type Bounds = tuple[float, float, float, float]
"""Left, top, width and height in scene pixels."""

MAX_TILE_COUNT = 12
MOSAIC_AREA_PX = 600_000
MAX_EXTENT = 4
"""In frame sizes around the reference frame. A wide pan or lens extends to infinity."""
EMPTY_LEVEL = 235


def render_mosaic(
    reader: IndexedReader, poses: dict[int, np.ndarray], lens: LensModel | None
) -> tuple[np.ndarray, Bounds]:
    """Warp frames into the scene's coordinates.

    Args:
        reader: The video.
        poses: By frame index, the (3, 3) homography from undistorted pixels to scene pixels.
            Later items are drawn over earlier ones.
        lens: The video's distortion.

    Returns:
        A BGR image, and the rectangle of the scene that it covers.
    """
    size = np.array(reader.size)
    samples = np.indices((17, 17)).reshape(2, -1).T / 16 * size
    samples = lens.undistort_points(samples) if lens else samples
    points = np.vstack([(0, 0), size, *(apply_homography(x, samples) for x in poses.values())])
    points = points.clip(-MAX_EXTENT * size, (MAX_EXTENT + 1) * size)
    corner = np.nanmin(points, axis=0)
    extent = np.nanmax(points, axis=0) - corner
    shape = np.ceil(extent * min(math.sqrt(MOSAIC_AREA_PX / extent.prod()), 1)).astype(int)
    scene_pixels = corner + (np.indices(shape).T.reshape(-1, 2) + 0.5) * extent / shape
    mosaic = np.full((*shape[::-1], 3), EMPTY_LEVEL, np.uint8)
    tile_width, tile_height = np.ceil(size * shape / extent).astype(int).tolist()
    tile_size: Size = tile_width, tile_height
    for frame_index, homography in poses.items():
        if frame := reader.read_frame(frame_index):
            pixels = apply_homography(np.linalg.inv(homography), scene_pixels)
            pixels = (lens.distort_points(pixels) if lens else pixels) * tile_size / size - 0.5
            source = np.nan_to_num(pixels, nan=-9).astype(np.float32).reshape(*shape[::-1], 2)
            tile = resize_image(frame.image, tile_size)
            cv2.remap(tile, source, None, cv2.INTER_LINEAR, mosaic, cv2.BORDER_TRANSPARENT)
    return mosaic, (*corner.tolist(), *extent.tolist())

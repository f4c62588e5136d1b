"""The camera's motion over a project's frames, relative to a reference frame."""

import math
from collections.abc import Callable
from contextlib import closing
from typing import Literal, NamedTuple

import cv2
import numpy as np

from tracker.outputs.measuring.lens import LensModel
from tracker.project import Project
from tracker.video.frames import resize_image
from tracker.video.reader import IndexedReader
from tracker.video.registration import (
    IMAGE_AREA_PX,
    BackgroundRegistrar,
    apply_homography,
    has_background_moved,
)
from tracker.video.shot_cuts import ShotCutDetector

type CameraMode = Literal["auto", "still", "moving"]
type FrameProgressCallback = Callable[[int, int], None]
"""Receives the number of frames that have been examined, and their total."""

MIN_DISPLACEMENT_PX, MIN_MOVED_FRAME_COUNT = 0.6, 3
"""The evidence that a camera moves. The displacement is in the pixels of the reduced image."""
BOX_MARGIN = 0.15
MAX_UPSCALING = 2


class CameraMotion(NamedTuple):
    """The camera's pose on each of n frames.

    Attributes:
        homographies: (n, 3, 3) from a frame's undistorted pixels to the reference frame's, and NaN
            where unknown; or None if the camera is still.
        is_registered: (n,) mask of the frames whose background matched the reference frame's.
        shot_ids: (n,) integers that increase at each cut, and are 0 in the reference frame's shot.
        reference_frame: The requested frame, or the first later one with enough texture.
    """

    homographies: np.ndarray | None
    is_registered: np.ndarray
    shot_ids: np.ndarray
    reference_frame: int


class _Preprocessor:
    """Produces the small, greyscale, undistorted images that are registered."""

    def __init__(self, project: Project, pixel_aspect: float, lens: LensModel | None) -> None:
        self._project, (width, height) = project, project.video.size
        factor = min(math.sqrt(IMAGE_AREA_PX / (width * pixel_aspect * height)), MAX_UPSCALING)
        self.size = max(round(width * pixel_aspect * factor), 1), max(round(height * factor), 1)
        self._scale = scale = np.divide(self.size, (width, height))
        # OpenCV's coordinates are pixel centres; a box's are pixel corners.
        self.from_video = np.array([[scale[0], 0, -0.5], [0, scale[1], -0.5], [0, 0, 1]])
        self._map = None
        if lens:
            pixels = (np.indices(self.size).T.reshape(-1, 2) + 0.5) / scale
            source = np.nan_to_num(lens.distort_points(pixels) * scale - 0.5, nan=-1)
            self._map = source.reshape(*self.size[::-1], 2).astype(np.float32)

    def prepare_image(self, image: np.ndarray) -> np.ndarray:
        return self._undistort(cv2.cvtColor(resize_image(image, self.size), cv2.COLOR_BGR2GRAY))

    def create_background_mask(self, frame_index: int) -> np.ndarray:
        mask = np.full(self.size[::-1], 255, np.uint8)
        for target in self._project.targets.values():
            if (result := target.track[frame_index]) and result.state != "lost":
                corner, size = np.reshape(result.box, (2, 2)) * self._scale
                bounds = corner + np.outer((-BOX_MARGIN, 1 + BOX_MARGIN), size)
                left, top, right, bottom = bounds.clip(0, self.size).round().astype(int).flat
                mask[top:bottom, left:right] = 0
        return self._undistort(mask)

    def _undistort(self, image: np.ndarray) -> np.ndarray:
        return image if self._map is None else cv2.remap(image, self._map, None, cv2.INTER_LINEAR)


def estimate_camera_motion(
    project: Project,
    reader: IndexedReader,
    frames: np.ndarray,
    reference_frame: int,
    *,
    is_moving: bool,
    pixel_aspect: float,
    lens: LensModel | None,
    on_progress: FrameProgressCallback,
) -> CameraMotion:
    """Register `frames` outwards from `reference_frame`, reading each once.

    Args:
        project: Its targets are excluded from the background.
        reader: The project's video.
        frames: (n,) consecutive items of `project.frames`, which include `reference_frame`.
        reference_frame: The frame whose undistorted pixels are the scene's coordinates.
        is_moving: Whether the camera is known to move. Otherwise the background decides.
        pixel_aspect: A pixel's width divided by its height.
        lens: The distortion to remove before registration.
        on_progress: Called after each frame.
    """
    preprocessor, step = _Preprocessor(project, pixel_aspect, lens), project.span.step
    homographies = np.full((len(frames), 3, 3), np.nan, np.float32)
    is_cut, is_displaced, has_moved = np.zeros((3, len(frames)), bool)
    probes = np.multiply(preprocessor.size, [(0.25, 0.25), (0.75, 0.25), (0.5, 0.75)])
    to_video, examined_count = np.linalg.inv(preprocessor.from_video), 0

    def register_frames(indices: range) -> None:
        nonlocal examined_count
        registrar = BackgroundRegistrar(preprocessor.create_background_mask)
        detector, cuts, previous = ShotCutDetector(), [], None
        with closing(reader.read_frames(indices)) as decoded_frames:
            for frame in decoded_frames:
                row = frames.searchsorted(frame.index)
                image = preprocessor.prepare_image(frame.image)
                if (cut := detector.update(frame.index, image)) is not None:
                    cuts.append(cut)
                if registration := registrar.register_frame(frame.index, image):
                    homography, is_widespread = registration
                    homographies[row] = to_video @ homography @ preprocessor.from_video
                    offsets = apply_homography(homography, probes) - probes
                    is_displaced[row] = np.linalg.norm(offsets, axis=1).max() > MIN_DISPLACEMENT_PX
                    has_moved[row] = is_widespread and is_displaced[row]
                elif previous and not cuts:
                    mask = preprocessor.create_background_mask(previous[0])
                    has_moved[row] = has_background_moved(previous[1], image, mask)
                if registration or previous:
                    previous = frame.index, image
                examined_count += 1
                on_progress(examined_count, len(frames))
        # In reverse, the detector reports the last frame before the cut.
        is_cut[frames.searchsorted(cuts + detector.flush()) + (indices.step < 0)] = True

    register_frames(range(reference_frame, min(frames[-1] + 1, len(reader)), step))
    if (is_registered := np.isfinite(homographies[:, 0, 0])).any():
        reference_frame = int(frames[is_registered.argmax()])
    if frames[0] < reference_frame < len(reader):
        register_frames(range(reference_frame, frames[0] - 1, -step))
    shot_ids = is_cut.cumsum()
    shot_ids -= shot_ids[frames.searchsorted(reference_frame)]
    is_registered = np.isfinite(homographies[:, 0, 0])
    is_moving |= has_moved[is_registered | (shot_ids == 0)].sum() >= MIN_MOVED_FRAME_COUNT
    if not is_moving:  # A small displaced region may be an object, and verifies nothing.
        is_registered &= ~is_displaced
    return CameraMotion(
        homographies if is_moving else None, is_registered, shot_ids, reference_frame
    )

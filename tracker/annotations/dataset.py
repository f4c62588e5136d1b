"""The input of every writer: the tracks of one video, as plain arrays."""

from bisect import bisect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tracker.annotations.provenance import Provenance
from tracker.annotations.shapes import Shape
from tracker.annotations.track_csv import DECIMALS
from tracker.box import Box, is_visible, xywh_to_xyxy, xyxy_to_xywh

IMAGES_DIRECTORY = "images"
"""Where the directory formats keep their images, relative to their root."""
_FRAMES_PER_BATCH = 1000
_PLAIN_BOX = Shape()


@dataclass(frozen=True, eq=False)
class ObjectTrack:
    """One object's track. Row i of each array is frame i of the video.

    Attributes:
        label: The object's name, unsanitised; it may be empty.
        class_index: Its class, as an index into `Dataset.class_names`.
        boxes: (frames, 4) of 0-based x, y, width and height, in pixels.
        confidence: (frames,) in [0, 1].
        states: (frames,) of `Provenance` codes: `TRACKING`, `UNCERTAIN`, `LOST`, or `UNSTATED`
            where the frame has no result. A box is valid only in the first two.
        is_absent: (frames,) mask of the frames in which the user marked the object absent.
        keyframes: The user's box in each keyframe, or None where an absence starts.
        is_gone: (frames,) mask of the frames in which the object is known to need no label: it is
            absent, has left the picture, or is not listed in an annotated frame of its import.
        shapes: The imported shapes. Each applies from its frame until the next.
        is_untracked: Whether the object was imported from detections without a track ID.
    """

    label: str
    class_index: int
    boxes: np.ndarray
    confidence: np.ndarray
    states: np.ndarray
    is_absent: np.ndarray
    keyframes: Mapping[int, Box | None]
    is_gone: np.ndarray
    shapes: Mapping[int, Shape] = frozendict()
    is_untracked: bool = False

    @cached_property
    def _shape_frames(self) -> list[int]:
        return sorted(self.shapes)

    @cached_property
    def is_located(self) -> np.ndarray:
        """(frames,) mask of the frames with a valid box."""
        return (self.states == Provenance.TRACKING) | (self.states == Provenance.UNCERTAIN)

    def get_stored_shape(self, frame: int) -> Shape:
        """Return the last imported shape up to `frame`, or else the first, or else a plain box."""
        if not self.shapes:
            return _PLAIN_BOX
        return self.shapes[self._shape_frames[max(bisect(self._shape_frames, frame) - 1, 0)]]

    def get_shape(self, frame: int) -> Shape:
        """Return the shape that applies in `frame`, fitted to that frame's box if it has one."""
        if not (shape := self.get_stored_shape(frame)).points:
            return shape
        box = Box(*self.boxes[frame].tolist())
        return shape.fit_to_box(box) if box.width > 0 and box.height > 0 else shape


@dataclass(frozen=True, eq=False)
class Dataset:
    """The tracks of one video, and the frames to write.

    Attributes:
        video_name: The name of the video file or the image directory.
        frame_size: The frames' width and height, in pixels.
        times_s: (frames,) timestamps of all frames of the video, in seconds.
        class_names: The classes, in the order of their indices.
        tracks: The tracks, keyed by their 0-based IDs.
        frames: The ascending indices of the frames to write.
        metadata: The imported file's `ParseResult.metadata`.
        image_names: The imported file's name for each frame's image, if it had names.
    """

    video_name: str
    frame_size: tuple[int, int]
    times_s: np.ndarray
    class_names: Sequence[str]
    tracks: Mapping[int, ObjectTrack]
    frames: np.ndarray
    metadata: Mapping[str, Any] = frozendict()
    image_names: Mapping[int, str] = frozendict()

    @property
    def frame_count(self) -> int:
        """The number of frames in the video, including those that are not written."""
        return len(self.times_s)

    def get_confident_mask(self) -> np.ndarray:
        """Return a mask over `frames`: true where each object is either tracking or gone."""
        is_confident = np.ones(len(self.frames), bool)
        for track in self.tracks.values():
            is_confident &= ((track.states == Provenance.TRACKING) | track.is_gone)[self.frames]
        return is_confident

    def get_clipped_corners(self, track_id: int, frames: np.ndarray) -> np.ndarray:
        """Clip one track's boxes to the frame.

        Args:
            track_id: A key of `tracks`.
            frames: (n,) frame indices.

        Returns:
            (n, 4) of left, top, right and bottom; NaN where there is no valid box in the frame.
        """
        track, (width, height) = self.tracks[track_id], self.frame_size
        corners = xywh_to_xyxy(track.boxes[frames]).clip(0, (width, height, width, height))
        corners = corners.round(DECIMALS)
        is_valid = track.is_located[frames]
        corners[~(is_valid & (corners[:, 2:] > corners[:, :2]).all(axis=1))] = np.nan
        return corners

    def iter_frame_batches(self) -> Iterator[np.ndarray]:
        """Yield consecutive slices of `frames`, to bound a writer's memory."""
        for start in range(0, len(self.frames), _FRAMES_PER_BATCH):
            yield self.frames[start : start + _FRAMES_PER_BATCH]

    def iter_clipped_boxes(self) -> Iterator[tuple[int, dict[int, Box]]]:
        """Yield each of `frames` with its valid boxes, clipped to the frame, by track ID."""
        for frames in self.iter_frame_batches():
            frame_boxes: list[dict[int, Box]] = [{} for _ in frames]
            for track_id in self.tracks:
                boxes = xyxy_to_xywh(self.get_clipped_corners(track_id, frames)).round(DECIMALS)
                rows = np.flatnonzero(is_visible(boxes))
                for row, values in zip(rows.tolist(), boxes[rows].tolist(), strict=True):
                    frame_boxes[row][track_id] = Box(*values)
            yield from zip(frames.tolist(), frame_boxes, strict=True)

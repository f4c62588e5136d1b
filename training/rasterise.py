"""From a labelled record to packed pixels and the tracks of its objects."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from training.records import Record, outline_to_polygons, read_frames


class Track(NamedTuple):
    instances: np.ndarray
    """(instances, 12): frame index, mask bit, centre and size, and three points on the outline."""
    frame_size: tuple[int, int]
    pool: str
    category: str
    split: str


def rasterise_record(record: Record, frames: np.ndarray) -> tuple[np.ndarray, list[Track]]:
    """Return int32 pixels (frames, H, W), each BGR and a mask bit for each object, and tracks."""
    masks, tracks = np.zeros(frames.shape[:3], np.uint8), []
    for bit, labelled in enumerate(record["objects"]):
        instances = []
        for index, outline in enumerate(labelled["outlines"]):
            if outline:
                polygons = outline_to_polygons(outline)
                masks[index] |= cv2.fillPoly(np.zeros_like(masks[index]), polygons, 1 << bit)
                points = np.concatenate(polygons)
                x, y, width, height = cv2.boundingRect(points)
                centre = x + width / 2, y + height / 2
                farthest = np.square(points - centre).sum(1).argmax()
                tips = points[[points[:, 1].argmin(), farthest, len(points) // 3]]
                instances.append((index, bit, *centre, width, height, *tips.ravel()))
        if instances:
            size, category = frames.shape[2:0:-1], labelled["category"]
            tracks.append(
                Track(np.float32(instances), size, record["pool"], category, record["split"])
            )
    pixels = np.empty((*masks.shape, 4), np.uint8)
    for frame, mask, packed in zip(frames, masks, pixels, strict=True):
        cv2.mixChannels([frame, mask], [packed], (0, 0, 1, 1, 2, 2, 3, 3))
    return pixels.view(np.int32)[..., 0], tracks


def load_record(data_directory: Path, record: Record) -> tuple[np.ndarray, list[Track]]:
    return rasterise_record(record, read_frames(data_directory / record["path"]))

"""Builders of COCO, YOLO and Label Studio inputs, written from each tool's source."""

import json
import zipfile

import numpy as np

from tracker.annotations import Footage
from tracker.annotations.formats import read_annotations

FOOTAGE = Footage("clip.mp4", (320, 240), 50, fps=25)


def write_files(path, files):
    """Write `files`, which maps relative paths to text, bytes or JSON, as a directory or a ZIP."""
    contents = {}
    for name, value in files.items():
        text = value if isinstance(value, str | bytes) else json.dumps(value)
        contents[name] = text if isinstance(text, bytes) else text.encode()
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in contents.items():
                archive.writestr(name, content)
    else:
        for name, content in contents.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(content)
    return path


def read_objects(path, footage=FOOTAGE, **options):
    return list(read_annotations(path, footage=footage, **options))


def get_box_frames(annotation):
    return np.flatnonzero(np.isfinite(annotation.boxes[:, 0])).tolist()


def make_coco(annotations, frames=range(4), categories=((1, "person"), (2, "car")), **fields):
    """An annotation's `image_id` is its frame plus 1. The default is a person in frame 0."""
    defaults = {"image_id": 1, "category_id": 1, "bbox": [10, 20, 30, 40], "iscrowd": 0}
    return {
        "categories": [{"id": category_id, "name": name} for category_id, name in categories],
        "images": [
            {"id": frame + 1, "file_name": f"frame_{frame:06d}.png", "width": 320, "height": 240}
            for frame in frames
        ],
        "annotations": [{"id": n, **defaults, **item} for n, item in enumerate(annotations, 1)],
        **fields,
    }


def make_keyframe(frame, x=10, y=25, enabled=True, frame_rate=25, **fields):
    box = {"x": x, "y": y, "width": 10, "height": 25, "rotation": 0}
    return {"frame": frame, "enabled": enabled, **box, "time": frame / frame_rate, **fields}


def make_region(sequence, label="person", frame_count=50, **fields):
    value = {"framesCount": frame_count, "duration": 2.0, "sequence": sequence, "labels": [label]}
    names = {"id": label, "from_name": "box", "to_name": "video"}
    return {**names, "type": "videorectangle", "value": value, **fields}


def make_task(results, video="/data/upload/3/0a1b2c3d-clip.mp4"):
    return {"data": {"video": video}, "annotations": [{"result": results}], "predictions": []}

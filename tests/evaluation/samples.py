"""Small inputs and helpers for the evaluation tests."""

import numpy as np

from tracker.evaluation.scenes import Scene
from tracker.video.writer import VideoWriter

FRAME_COUNT = 12


def make_small_scene(seed=0, length=FRAME_COUNT):
    return Scene(seed=seed, width=160, height=120, length=length, period=90, target_height=0.3)


def write_video(path, scene):
    with VideoWriter(path, (scene.width, scene.height), scene.fps) as writer:
        for image in scene:
            writer.write(image)
    return path


def write_boxes(path, boxes):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, boxes, fmt="%.3f", delimiter=",")
    return path


def extract_accuracy(summary):
    """Return every score in `summary` except the timings."""
    groups = {name: sequence["methods"] for name, sequence in summary["sequences"].items()}
    scores = {
        (name, method, key): value
        for name, methods in (groups | {"": summary["overall"]}).items()
        for method, performance in methods.items()
        for key, value in performance.items()
        if not key.endswith("_ms")
    }
    return scores, summary["differences"]

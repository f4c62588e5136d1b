"""OpenCV's trackers as baselines, adapted to the `init` and `update` interface of `Tracker`."""

from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from tracker.box import Box, validate_box_in_frame
from tracker.errors import FileError, InputError
from tracker.messages.parameters import format_parameter
from tracker.opencv import get_reinstall_command
from tracker.tracking.result import Result, State
from tracker.video.frames import get_image_size

BASELINES = frozendict(
    csrt="TrackerCSRT",
    kcf="TrackerKCF",
    mosse="legacy.TrackerMOSSE",
    nano="TrackerNano",
    vit="TrackerVit",
)
"""The class in `cv2`, by baseline name."""
WEIGHT_FILE_NAMES = frozendict(
    nano=frozendict(backbone="nanotrack_backbone_sim.onnx", neckhead="nanotrack_head_sim.onnx"),
    vit=frozendict(net="object_tracking_vittrack_2023sep.onnx"),
)
"""The published ONNX file names, by baseline name and field of OpenCV's `Params` class."""


def find_weight_files(name: str, directory: Path | None) -> dict[str, Path]:
    """Return the ONNX paths of baseline `name` by `Params` field; empty if it needs no weights."""
    file_names = WEIGHT_FILE_NAMES.get(name, frozendict())
    if directory is None:
        if file_names:
            raise InputError(
                f"{name} requires {format_parameter('weights')}, the directory that contains "
                f"{' and '.join(file_names.values())}."
            )
        return {}
    if missing := [file for file in file_names.values() if not (directory / file).is_file()]:
        raise FileError(f"{directory} has no {' and no '.join(missing)}, which {name} requires.")
    return {field: directory / file for field, file in file_names.items()}


class BaselineTracker:
    """One of `BASELINES`, with default parameters. When it fails, it repeats its last box."""

    def __init__(self, name: str, weights_directory: Path | None = None) -> None:
        self._name, arguments = name, []
        if files := find_weight_files(name, weights_directory):
            params = self._get_opencv_attribute("Params")()
            for field, path in files.items():
                setattr(params, field, str(path))
            arguments.append(params)
        self._tracker = self._call_opencv(self._get_opencv_attribute("create"), *arguments)

    def init(self, frame: np.ndarray, box: Box) -> Result:
        # An invalid box makes MOSSE crash.
        self._box = validate_box_in_frame(box, *get_image_size(frame))
        self._call_opencv(self._tracker.init, frame, tuple(round(value) for value in self._box))
        return Result(self._box, 1.0, State.TRACKING)

    def update(self, frame: np.ndarray, elapsed: int = 1) -> Result:
        is_located, box = self._call_opencv(self._tracker.update, frame)
        if not is_located:
            return Result(self._box, 0.0, State.LOST)
        self._box = Box(*map(float, box))
        confidence = self._tracker.getTrackingScore() if self._name in WEIGHT_FILE_NAMES else 1.0
        return Result(self._box, confidence, State.TRACKING)

    def _get_opencv_attribute(self, suffix: str) -> Any:
        try:
            return reduce(getattr, f"{BASELINES[self._name]}_{suffix}".split("."), cv2)
        except AttributeError:
            raise InputError(
                f"This build of OpenCV has no {self._name}; to install the contrib build, "
                f"run {get_reinstall_command('opencv-contrib-python')}"
            ) from None

    def _call_opencv(self, function: Callable[..., Any], *arguments: object) -> Any:
        try:
            return function(*arguments)
        except cv2.error as error:
            cause = " ".join(str(error).split())
            raise InputError(f"OpenCV's {self._name} failed: {cause}") from None

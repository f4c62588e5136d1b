"""Image files written by commands."""

from pathlib import Path

import cv2
import numpy as np

from tracker.errors import FileError
from tracker.storage.output_checks import translate_write_errors

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp")


def check_suffix(path: Path, suffixes: tuple[str, ...] = IMAGE_SUFFIXES) -> None:
    """Raise FileError unless `path` has one of `suffixes`, in any letter case."""
    if path.suffix.lower() not in suffixes:
        raise FileError(f"Cannot write {path}: its name must end in one of {', '.join(suffixes)}.")


def write_image(path: Path, image: np.ndarray) -> None:
    """Write a uint8 image in the format given by the suffix of `path`, or raise FileError."""
    # cv2.imwrite reports no cause, and fails on some Unicode paths on Windows.
    is_encoded, content = cv2.imencode(path.suffix, image)
    if not is_encoded:
        raise FileError(
            f"Cannot write {path}: an image of shape {image.shape} is too large for {path.suffix}."
        )
    with translate_write_errors(path):
        path.write_bytes(content.tobytes())

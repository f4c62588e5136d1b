"""Reads an OpenCV camera calibration from YAML, JSON, XML or NumPy's .npz."""

import io
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml

from tracker.errors import FileError, InputError
from tracker.project.calibration import Calibration, Lens, LensModelName

MAX_FILE_BYTES = 4 * 2**20
MATRIX_KEYS = "camera_matrix", "K", "mtx", "intrinsic_matrix"
COEFFICIENT_KEYS = "distortion_coefficients", "dist_coeffs", "dist_coeff", "D", "dist"
ROS_MODELS: frozendict[str, LensModelName] = frozendict(
    plumb_bob="pinhole", rational_polynomial="pinhole", equidistant="fisheye", fisheye="fisheye"
)
_PARSE_ERRORS = ElementTree.ParseError, yaml.YAMLError, zipfile.BadZipFile, zlib.error, EOFError


def read_lens_file(path: str | Path, model: LensModelName | None = None) -> Lens:
    """Read the result of `cv2.calibrateCamera` or `cv2.fisheye.calibrate`.

    Args:
        path: A file from `cv2.FileStorage`, ROS or `numpy.savez`, or plain JSON or YAML.
        model: The distortion model. It is needed for four coefficients, which either model can
            have, if the file does not name its model.

    Returns:
        The value for `Calibration.lens`.

    Raises:
        FileError: If the file cannot be read.
        InputError: If it is malformed or incomplete.
    """
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}.") from None
    try:
        if len(content) > MAX_FILE_BYTES:
            raise ValueError(f"it is larger than {MAX_FILE_BYTES:,} bytes")
        entries = {_normalise_key(key): value for key, value in _parse_entries(content).items()}
        lens = _build_lens(entries, model)
        Calibration(lens=lens).validate()
        return lens
    except (InputError, ValueError, *_PARSE_ERRORS) as error:
        cause = " ".join(str(error).split())[:300].removesuffix(".")
    except RecursionError:
        cause = "it is nested too deeply"
    raise InputError(f"Cannot use {path} as a camera calibration: {cause}.")


def _parse_entries(content: bytes) -> dict[str, Any]:
    if content.startswith(b"PK"):
        with np.load(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.zip.infolist()) > MAX_FILE_BYTES:
                raise ValueError(f"its arrays are larger than {MAX_FILE_BYTES:,} bytes")
            keys = set(map(_normalise_key, (*MATRIX_KEYS, *COEFFICIENT_KEYS)))
            keys |= {"imagewidth", "imageheight", "imagesize", "fisheyemodel", "distortionmodel"}
            return {key: archive[key].tolist() for key in archive if _normalise_key(key) in keys}
    text = content.decode("utf-8-sig").strip()
    if text.startswith("<"):
        return {x.tag: x.findtext("data", x.text) for x in ElementTree.fromstring(text)}
    # OpenCV's "%YAML:1.0" is not valid YAML. BaseLoader ignores its !!opencv-matrix tags.
    entries = yaml.load(re.sub(r"\A%YAML[: ][\d.]+", "", text).expandtabs(), yaml.BaseLoader)
    if not isinstance(entries, dict):
        raise ValueError("it is not a mapping in YAML, JSON or XML")
    return entries


def _build_lens(entries: dict[str, Any], model: LensModelName | None) -> Lens:
    matrix, coefficients = (
        _get_numbers(entries, *MATRIX_KEYS),
        _get_numbers(entries, *COEFFICIENT_KEYS),
    )
    if len(matrix) != 9 or [matrix[index] for index in (3, 6, 7, 8)] != [0, 0, 0, 1]:
        raise ValueError("camera_matrix must be the 3x3 matrix fx,0,cx, 0,fy,cy, 0,0,1")
    if abs(matrix[1]) > 0.005 * abs(matrix[0]):
        raise ValueError(f"camera_matrix has a skew of {matrix[1]:g}, which is not supported")
    size = None
    if "imagesize" in entries:
        size = _get_numbers(entries, "image_size")
    elif entries.keys() & {"imagewidth", "imageheight"}:
        size = _get_numbers(entries, "image_width") + _get_numbers(entries, "image_height")
    if size is not None and (len(size) != 2 or not all(side.is_integer() for side in size)):
        raise ValueError("the image size must be two integers")
    return Lens(
        model or _get_model(entries, len(coefficients)),
        (matrix[0], matrix[4]),
        (matrix[2], matrix[5]),
        tuple(coefficients),
        (int(size[0]), int(size[1])) if size else None,
    )


def _get_model(entries: dict[str, Any], coefficient_count: int) -> LensModelName:
    if "fisheyemodel" in entries:
        is_fisheye = str(entries["fisheyemodel"]).strip().lower() in ("1", "true")
        return "fisheye" if is_fisheye else "pinhole"
    if "distortionmodel" in entries:
        name = entries["distortionmodel"]
        if not isinstance(name, str) or name.strip() not in ROS_MODELS:
            raise ValueError(f"distortion_model must be one of {', '.join(ROS_MODELS)}")
        return ROS_MODELS[name.strip()]
    if coefficient_count == 4:
        raise ValueError(
            "4 distortion coefficients are ambiguous: pass fisheye=FILE for cv2.fisheye's model, "
            "or pinhole=FILE for k1, k2, p1, p2"
        )
    return "pinhole"


def _get_numbers(entries: dict[str, Any], *keys: str) -> list[float]:
    """Flatten the first of `keys` that exists: a number, a list, a list of rows or a matrix."""
    key = next((key for key in keys if _normalise_key(key) in entries), None)
    if key is None:
        raise ValueError(f"it has no entry named {' or '.join(keys)}")
    value: Any = entries[_normalise_key(key)]
    value = value.get("data") if isinstance(value, dict) else value
    rows: list[Any] = (
        value.split() if isinstance(value, str) else value if isinstance(value, list) else [value]
    )
    try:
        return [
            float(x) for row in rows[:99] for x in (row[:99] if isinstance(row, list) else [row])
        ]
    except TypeError, ValueError:
        raise ValueError(f"{key} must contain only numbers") from None


def _normalise_key(key: str) -> str:
    return key.lower().replace("_", "")

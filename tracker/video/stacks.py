"""Multi-frame image files: TIFF stacks, and animated PNG, WebP and AVIF."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
lazy import tifffile
lazy from PIL import Image, ImageSequence

from tracker.errors import FileError
from tracker.features.intensity import MAX_PIXELS
from tracker.messages.parameters import format_parameter
from tracker.messages.sanitisation import get_sanitised_logger

TIFF_SUFFIXES = frozenset({".tif", ".tiff"})
ANIMATION_SUFFIXES = frozenset({".png", ".webp", ".avif"})
SECONDS_PER_UNIT = frozendict(
    dict.fromkeys(("s", "sec", "second", "seconds"), 1.0)
    | dict.fromkeys(("ms", "msec"), 1e-3)
    | dict.fromkeys(("us", "µs", "usec", "\\u00b5s"), 1e-6)
    | dict.fromkeys(("min", "minute", "minutes"), 60.0)
    | dict.fromkeys(("h", "hr", "hour", "hours"), 3600.0)
)
"""The time units of ImageJ and OME metadata."""

log = get_sanitised_logger(__name__)


class ImageStack(NamedTuple):
    frame_count: int
    load_channels: Callable[[int], list[np.ndarray]]
    """Returns a frame's channels, each greyscale or BGR. A plain colour image is one channel."""
    times_s: Sequence[float] = ()
    """Empty if the file has no timing metadata."""


def open_stack(path: Path, resources: ExitStack) -> ImageStack | None:
    """Open a multi-frame image, or return None for a still image. `resources` closes the file."""
    suffix = path.suffix.lower()
    with _translate_errors(path):
        if suffix in TIFF_SUFFIXES:
            return _open_tiff(path, resources)
        if suffix in ANIMATION_SUFFIXES:
            return _open_animation(path, resources)
    return None


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception:  # Each codec raises its own exception types.
        raise FileError(f"Cannot decode {path}: the image data is corrupt.") from None


def _open_animation(path: Path, resources: ExitStack) -> ImageStack | None:
    image = resources.enter_context(Image.open(path))
    if (frame_count := getattr(image, "n_frames", 1)) < 2:
        return None
    durations_ms = []
    # A corrupt frame is reported when iteration reaches it.
    with suppress(FileError), _translate_errors(path):
        for frame in ImageSequence.Iterator(image):
            frame.load()
            durations_ms.append(frame.info.get("duration", 0))

    def load_channels(index: int) -> list[np.ndarray]:
        with _translate_errors(path):
            image.seek(index)
            if image.mode.startswith("I"):  # High-bit-depth greyscale.
                return [np.array(image)]
            return [np.array(image.convert("RGB"))[..., ::-1]]

    if not (durations_ms and all(durations_ms)):
        return ImageStack(frame_count, load_channels)
    durations_ms += durations_ms[-1:] * (frame_count - len(durations_ms))
    times_s = np.cumsum([0, *durations_ms[:-1]]) / 1000
    return ImageStack(frame_count, load_channels, times_s.tolist())


def _open_tiff(path: Path, resources: ExitStack) -> ImageStack | None:
    log_handler = BufferingHandler(capacity=2**31)
    tifffile.logger().addHandler(log_handler)
    resources.callback(tifffile.logger().removeHandler, log_handler)
    tiff: Any = resources.enter_context(tifffile.TiffFile(path))
    series = tiff.series[0]
    key_page, axes = series.keyframe, series.axes.removesuffix(series.keyframe.axes)
    if not (tiff.is_imagej or set(axes) & set("TC") or len(axes) > 1):
        series, axes = [page for page in tiff.pages if not page.is_reduced], "T"
    elif len(tiff.series) > 1:
        log.warning("%s contains %d series; only the first is read.", path, len(tiff.series))
    shape = (len(series),) if isinstance(series, list) else series.shape[: len(axes)]
    if any(record.levelno >= logging.ERROR for record in log_handler.buffer):
        log.warning("%s is truncated or corrupt: its last frames may be missing.", path)
    if math.prod(shape) < 2:
        return None
    if key_page.size > MAX_PIXELS:
        raise ValueError(f"The page size {key_page.size} exceeds MAX_PIXELS={MAX_PIXELS}.")
    # The time axis is T, or else the first axis other than the channel axis, C.
    time_axis = next(
        (axes.index(name) for name in "T" + axes if name in axes and name != "C"), None
    )
    projected_axes = [axis for axis, name in enumerate(axes) if axis != time_axis and name != "C"]
    if projected_axes:
        layer_count = math.prod(shape[axis] for axis in projected_axes)
        log.warning(
            "%s has %d layers per frame; their maximum intensity projection is used.",
            path,
            layer_count,
        )
    frame_count = 1 if time_axis is None else shape[time_axis]

    def read_page(page_index: int) -> np.ndarray:
        if isinstance(series, list):
            return _convert_page(series[page_index].asarray(), series[page_index].keyframe)
        if series.dataoffset is None:
            return _convert_page(series[page_index].asarray(), key_page)
        # ImageJ writes a directory entry for only the first page of a stack over 4 GB.
        offset = series.dataoffset + page_index * key_page.nbytes
        dtype = tiff.byteorder + key_page.dtype.char
        return _convert_page(tiff.filehandle.read_array(dtype, key_page.size, offset), key_page)

    def load_channels(index: int) -> list[np.ndarray]:
        channels: dict[int, np.ndarray] = {}
        frame_shape = (1 if axis == time_axis else length for axis, length in enumerate(shape))
        with _translate_errors(path):
            for coordinates in map(list, np.ndindex(*frame_shape)):
                if time_axis is not None:
                    coordinates[time_axis] = index
                image = read_page(int(np.ravel_multi_index(coordinates, shape)))
                channel_index = coordinates[axes.index("C")] if "C" in axes else 0
                channels[channel_index] = np.fmax(channels.get(channel_index, image), image)
        return list(channels.values())

    interval_s = _read_frame_interval_s(tiff)
    times_s = (np.arange(frame_count) * interval_s).tolist() if interval_s else ()
    return ImageStack(frame_count, load_channels, times_s)


def _convert_page(samples: np.ndarray, page: Any) -> np.ndarray:
    """Convert a TIFF page's samples to greyscale or BGR in display orientation."""
    image, photometric = samples.reshape(page.shape), getattr(page.photometric, "name", "")
    if "S" in page.axes:
        image = np.moveaxis(image, page.axes.index("S"), -1)
        image = image[..., 2::-1] if image.shape[-1] > 2 else image[..., 0]
    if photometric == "PALETTE":
        image = (page.colormap.T[image][..., ::-1] >> 8).astype(np.uint8)
    elif photometric in ("MINISWHITE", "SEPARATED"):
        image = -image if image.dtype.kind == "f" else ~image
    orientation = page.tags.valueof("Orientation", 1) - 1
    image = image[:: -1 if orientation % 4 > 1 else 1, :: -1 if orientation % 4 in (1, 2) else 1]
    if orientation in (5, 7):
        return image[::-1, ::-1].swapaxes(0, 1)
    return image.swapaxes(0, orientation // 4)


def _read_frame_interval_s(tiff: Any) -> float:
    """Return the frame interval from the OME or ImageJ metadata, or 0 if there is none."""
    interval, unit, metadata = 0.0, "s", tiff.imagej_metadata or {}
    if tiff.is_ome:
        for element in ElementTree.fromstring(tiff.ome_metadata).findall(".//{*}Pixels")[:1]:
            interval = float(element.get("TimeIncrement", 0))
            unit = element.get("TimeIncrementUnit", "s")
    elif metadata.get("finterval"):
        interval, unit = float(metadata["finterval"]), str(metadata.get("tunit", "s"))
    elif metadata.get("fps"):
        interval = 1 / float(metadata["fps"])
    if unit.lower() not in SECONDS_PER_UNIT:
        log.warning(
            "Unknown time unit %r; set the frame rate with %s.", unit, format_parameter("fps")
        )
    return interval * SECONDS_PER_UNIT.get(unit.lower(), 0) if 0 < interval < math.inf else 0

"""Still images, and image directories and stacks as frame sources."""

from collections import defaultdict
from collections.abc import Generator
from contextlib import ExitStack, suppress
from functools import reduce
from itertools import cycle
from pathlib import Path, PurePath
from typing import Any

import cv2
import numpy as np
from natsort import natsort_keygen, ns

from tracker.errors import FileError
from tracker.features.intensity import IntensityNormaliser
from tracker.messages.sanitisation import get_sanitised_logger
from tracker.video.frames import (
    DEFAULT_FPS,
    Frame,
    FrameSource,
    Span,
    ensure_bgr,
    get_image_size,
    resize_image,
)
from tracker.video.stacks import ANIMATION_SUFFIXES, TIFF_SUFFIXES, ImageStack, open_stack

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".jp2", ".bmp"}
    | {".pbm", ".pgm", ".ppm", ".pnm", ".pfm", ".hdr"}
    | TIFF_SUFFIXES
    | ANIMATION_SUFFIXES
)
# Unlike IMREAD_UNCHANGED, these preserve the bit depth and also apply the EXIF orientation.
IMREAD_FLAGS = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR
LEVEL_SAMPLE_COUNT = 5
"""Evenly spaced frames that initialise the black and white levels of a high-bit-depth sequence."""
CHANNEL_COLOURS = np.array(
    [(0, 0, 1), (0, 1, 0), (1, 0, 0), (1, 1, 1), (1, 1, 0), (1, 0, 1), (0, 1, 1)], np.uint8
)
"""ImageJ's channel colours in BGR: red, green, blue, grey, cyan, magenta and yellow."""
_NATURAL_SORT_KEY = natsort_keygen(alg=ns.IGNORECASE)

log = get_sanitised_logger(__name__)


def read_image(path: str | Path) -> np.ndarray:
    """Read a still image, apply its EXIF orientation, and scale it to 8 bits.

    Args:
        path: The image file.

    Returns:
        (height, width, 3) uint8 BGR.

    Raises:
        FileError: The file cannot be read or decoded.
    """
    return ensure_bgr(IntensityNormaliser().to_uint8(_decode_image(Path(path))))


def is_image_source(path: Path) -> bool:
    """Return whether `path` is a directory or has an image suffix."""
    return path.is_dir() or path.suffix.lower() in IMAGE_SUFFIXES


def list_image_files(directory: Path) -> list[Path]:
    """List the image files in a directory, excluding hidden files and subdirectories' contents.

    Args:
        directory: The directory to list.

    Returns:
        The paths in natural sort order (f2 before f10).
    """
    paths = (
        path
        for path in directory.iterdir()
        if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")
    )
    return sorted(paths, key=get_natural_sort_key)


def get_natural_sort_key(path: PurePath) -> Any:
    """Return a case-insensitive sort key for the file name of `path`, with f2 before f10."""
    return _NATURAL_SORT_KEY((path.stem, path.suffix))


class ImageSequenceSource(FrameSource):
    """A directory of images, a multi-frame image file, or one still image."""

    def __init__(self, path: Path, span: Span, fps: float | None = None) -> None:
        super().__init__(str(path), span)
        self.files = files = tuple(list_image_files(path)) if path.is_dir() else (path,)
        if not files:
            raise FileError(
                f"The directory {path} contains no images (subdirectories are not searched)."
            )
        self.levels: dict[int, IntensityNormaliser] = defaultdict(IntensityNormaliser)
        """The black and white levels, by channel index."""
        with ExitStack() as resources:
            try:
                stack = open_stack(files[0], resources) if len(files) == 1 else None
            except FileError:
                still_image = _decode_image(files[0])
                stack = ImageStack(1, lambda _: [still_image])
                log.warning("%s is corrupt or unsupported, so only its first image is read.", path)
            self._stack = stack or ImageStack(
                len(files), lambda index: [_decode_image(files[index])]
            )
            first_channel = self._load_first_readable_frame()[0]
            self._resources = resources.pop_all()
        self.size = get_image_size(first_channel)
        self.frame_count = self.exact_frame_count = frame_count = self._stack.frame_count
        self._times_s = () if fps or frame_count < 2 else self._stack.times_s
        self.fps = (frame_count - 1) / self._times_s[-1] if self._times_s else fps or DEFAULT_FPS
        self.has_adaptive_levels = first_channel.dtype != np.uint8
        if self.has_adaptive_levels:
            for index in np.linspace(0, frame_count - 1, LEVEL_SAMPLE_COUNT, dtype=int).tolist():
                with suppress(FileError):  # Reported when iteration reaches this frame.
                    self.load_image(index)

    def _load_first_readable_frame(self) -> list[np.ndarray]:
        for index in range(self._stack.frame_count - 1):
            with suppress(FileError):
                return self._stack.load_channels(index)
        return self._stack.load_channels(self._stack.frame_count - 1)

    def load_image(self, index: int) -> np.ndarray:
        """Return frame `index` as 8-bit BGR at its stored size, with its channels merged."""
        images = [
            ensure_bgr(self.levels[channel_index].to_uint8(channel))
            for channel_index, channel in enumerate(self._stack.load_channels(index))
        ]
        if len(images) == 1:
            return images[0]
        return reduce(cv2.add, map(np.multiply, images, cycle(CHANNEL_COLOURS)))

    def _read_frames(self) -> Generator[Frame]:
        for index in self.span.to_range(self._stack.frame_count):
            if self.is_stopped:
                return
            try:
                image = self.load_image(index)
            except FileError as error:
                log.warning("Frame %d is missing. %s", index, error)
            else:
                yield Frame(index, self.get_time_s(index), resize_image(image, self.size))

    def get_time_s(self, index: int) -> float:
        return self._times_s[index] if self._times_s else index / self.fps

    def close(self) -> None:
        super().close()
        self._resources.close()


def _decode_image(path: Path) -> np.ndarray:
    try:
        # cv2.imread reports no cause, and fails on some Unicode paths on Windows.
        image = cv2.imdecode(np.frombuffer(path.read_bytes(), np.uint8), IMREAD_FLAGS)
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}.") from None
    except cv2.error:
        image = None
    if image is None:
        raise FileError(f"Cannot read {path}: it is empty, corrupt or not an image.")
    return image

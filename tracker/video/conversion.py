"""Conversion of decoded frames to 8-bit BGR in display orientation."""

import threading
from functools import partial

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from tracker.features.intensity import IntensityNormaliser
from tracker.messages.sanitisation import get_sanitised_logger
from tracker.tracking.images import LazyImage, Pixels
from tracker.video.colour import BT2020, HLG, PQ, RESERVED, UNSPECIFIED, YCGCO
from tracker.video.frames import Size, ensure_bgr, get_image_size, resize_image
from tracker.video.tone_mapping import ToneMapper

HIGH_BIT_DEPTH_GREY_FORMATS = ("gray12", "gray14", "gray16", "grayf32")
"""Prefixes of sensor pixel formats, whose data seldom fills the available range."""
YCGCO_TO_BGR = np.array([[1, -1, -1, 256], [1, 1, 0, -128], [1, -1, 1, 0]], float)
SWSCALE_MATRICES = frozenset(range(1, BT2020 + 1)) - {RESERVED, YCGCO}
"""The YUV colour matrices that FFmpeg converts."""
MIN_LAZY_PIXEL_COUNT = 500_000

log = get_sanitised_logger(__name__)


class BgrConverter:
    """Converts decoded frames to 8-bit BGR in display orientation, at the first frame's size."""

    def __init__(self, first_frame: av.VideoFrame) -> None:
        # Reused, because initialising a reformatter takes longer than one conversion.
        self._reformatter = VideoReformatter()
        self._region_reformatter, self._region_lock = VideoReformatter(), threading.Lock()
        self.levels = IntensityNormaliser()
        self.has_adaptive_levels = first_frame.format.name.startswith(HIGH_BIT_DEPTH_GREY_FORMATS)
        self._tone_mapper = None
        if first_frame.color_trc in (PQ, HLG):
            is_wide_gamut = first_frame.color_primaries == BT2020
            self._tone_mapper = ToneMapper(first_frame.color_trc, is_wide_gamut)
        if first_frame.colorspace > BT2020:
            log.warning(
                "The video's colour matrix (%d) is not supported, so its colours are approximate.",
                first_frame.colorspace,
            )
        self._display_matrix = matrix = _read_display_matrix(first_frame)
        self.is_transposed = abs(matrix[0, 1]) > abs(matrix[0, 0])
        self._needs_postprocessing = bool(self._tone_mapper) or not np.array_equal(
            matrix, np.eye(2)
        )
        self.size: Size = get_image_size(self.apply_orientation(self._convert_to_bgr(first_frame)))

    def __call__(self, av_frame: av.VideoFrame) -> np.ndarray:
        image = self.apply_orientation(self._convert_to_bgr(av_frame))
        return resize_image(np.ascontiguousarray(image), self.size)

    def convert_frame_lazily(self, av_frame: av.VideoFrame) -> Pixels:
        """Return an image whose regions are converted on first access, or else a full array."""
        if not self.can_convert_lazily(av_frame):
            return self(av_frame)
        convert_region = partial(self._convert_region, av_frame, get_plane_views(av_frame))
        return LazyImage(*self.size[::-1], convert_region)

    def can_convert_lazily(self, av_frame: av.VideoFrame) -> bool:
        """Return whether conversion by region is bit-exact, and faster than full conversion."""
        width, height = size = av_frame.width, av_frame.height
        return (
            av_frame.format.name in ("yuv420p", "yuvj420p")
            and av_frame.colorspace in SWSCALE_MATRICES
            and not (width % 2 or height % 2)
            and width * height >= MIN_LAZY_PIXEL_COUNT
            and size == self.size
            and not self._needs_postprocessing
        )

    def _convert_region(
        self, av_frame: av.VideoFrame, planes: list[np.ndarray], rows: slice, columns: slice
    ) -> np.ndarray:
        chroma_slices = tuple(slice(axis.start // 2, axis.stop // 2) for axis in (rows, columns))
        crops = planes[0][rows, columns], planes[1][chroma_slices], planes[2][chroma_slices]
        region = av.VideoFrame.from_dlpack(crops, av_frame.format.name)
        region.colorspace, region.color_range = av_frame.colorspace, av_frame.color_range
        with self._region_lock:
            return self._region_reformatter.reformat(region, format="bgr24", threads=1).to_ndarray()

    def _convert_to_bgr(self, av_frame: av.VideoFrame) -> np.ndarray:
        if av_frame.format.name.startswith(HIGH_BIT_DEPTH_GREY_FORMATS):
            return ensure_bgr(self.levels.to_uint8(av_frame.to_ndarray()))
        matrix, reformat = av_frame.colorspace, self._reformatter.reformat
        if matrix in (RESERVED, YCGCO) or matrix > BT2020:  # FFmpeg rejects these matrices.
            av_frame.colorspace = BT2020 if matrix > BT2020 else UNSPECIFIED
        if matrix == YCGCO:
            planar = reformat(av_frame, format="yuv444p", dst_color_range="JPEG", threads=1)
            image = cv2.transform(np.dstack(tuple(planar.to_ndarray())), YCGCO_TO_BGR)
        else:
            image = reformat(av_frame, format="bgr24", threads=1).to_ndarray()
        av_frame.colorspace = matrix  # Restored, because the first frame is converted twice.
        return self._tone_mapper(image) if self._tone_mapper else image

    def apply_orientation(self, image: np.ndarray) -> np.ndarray:
        """Apply the display matrix: a rotation by a multiple of 90 degrees, and flips."""
        (x_from_x, y_from_x), (x_from_y, y_from_y) = self._display_matrix
        if self.is_transposed:
            image, x_from_x, y_from_y = cv2.transpose(image), x_from_y, y_from_x
        if x_from_x < 0:
            image = cv2.flip(image, 1)
        if y_from_y < 0:
            image = cv2.flip(image, 0)
        return image


def _read_display_matrix(av_frame: av.VideoFrame) -> np.ndarray:
    """Return the 2x2 linear part of FFmpeg's display matrix, which is 16.16 fixed point."""
    if (side_data := av_frame.side_data.get("DISPLAYMATRIX")) is None:
        return np.eye(2)
    return np.frombuffer(bytes(side_data), np.int32).reshape(3, 3)[:2, :2] / 2**16


def get_plane_views(av_frame: av.VideoFrame) -> list[np.ndarray]:
    """Return writable views of a frame's planes.

    Args:
        av_frame: A frame in a planar pixel format.

    Returns:
        One (plane_height, plane_width) array per plane: uint16 above 8 bits, otherwise uint8.
    """
    dtype = np.uint16 if av_frame.format.components[0].bits > 8 else np.uint8
    return [
        np.frombuffer(plane, dtype).reshape(plane.height, -1)[:, : plane.width]
        for plane in av_frame.planes
    ]

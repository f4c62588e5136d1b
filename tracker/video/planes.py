"""Frames as Y, Cb and Cr planes in the source's colour space, for re-encoding with minimal loss.

A round trip through BGR would take time, change each pixel by one or two levels, and tone-map HDR.
"""

from collections.abc import Generator
from contextlib import closing

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from tracker.video.colour import (
    BT470BG,
    BT601,
    BT709,
    BT2020,
    FULL_RANGE,
    HLG,
    PQ,
    UNSPECIFIED,
    ColourTags,
)
from tracker.video.conversion import BgrConverter, get_plane_views
from tracker.video.decoder import Decoder
from tracker.video.file import open_container, prepare_video_stream
from tracker.video.frames import FrameSource, get_image_size, pad_to_even_size
from tracker.video.source_file import SourceFile

type Planes = list[np.ndarray]
"""In display orientation: Y, padded to an even size, then Cb and Cr at half that size."""

LUMA_COEFFICIENTS = frozendict(
    {
        BT709: (0.2126, 0.0722),
        BT2020: (0.2627, 0.0593),
        BT601: (0.299, 0.114),
        BT470BG: (0.299, 0.114),
    }
)
"""The weights of red and blue in Y (Kr and Kb), by colour matrix."""
REFERENCE_WHITE_SIGNAL = frozendict({HLG: 0.75, PQ: 0.58})
"""The signal level of graphics white in HDR, from ITU-R BT.2408."""


class PlanarVideo:
    """Reads a source as YCbCr 4:2:0 planes, directly from the decoder where possible.

    Args:
        source: A source from which no frame has been read.
        keep_hdr: Whether to preserve HDR. If false, HDR video is tone-mapped.
    """

    def __init__(self, source: FrameSource, keep_hdr: bool) -> None:
        self._source = source
        self.source_file = source_file = SourceFile.from_source(source)
        self.colour_tags = ColourTags()
        """The colour tags that describe the planes."""
        self._is_passthrough = False
        if source_file:
            tags = source_file.colour_tags
            self._is_passthrough = (
                source_file.pixel_format.startswith("yuv")
                and tags.colorspace in (*LUMA_COEFFICIENTS, UNSPECIFIED)
                and (keep_hdr or not tags.is_hdr)
            )
            self.colour_tags = tags if self._is_passthrough else tags.get_bgr_round_trip_tags()

    def read_frames(self) -> Generator[tuple[int, float, Planes]]:
        """Yield the index, the time in seconds and the planes of each frame."""
        if self._is_passthrough:
            yield from self._decode_planes()
            return
        for index, time_s, image in self._source:
            i420 = cv2.cvtColor(pad_to_even_size(image), cv2.COLOR_BGR2YUV_I420)
            luma, chroma = np.split(i420, [2 * len(i420) // 3])
            yield index, time_s, [luma, *chroma.reshape(2, len(luma) // 2, -1)]

    def _decode_planes(self) -> Generator[tuple[int, float, Planes]]:
        assert self.source_file
        name, span = self._source.name, self._source.span
        reformatter, converter = VideoReformatter(), None
        with open_container(self.source_file.path) as container:
            stream = prepare_video_stream(container, name, threaded=True)
            with closing(Decoder(container, stream, name, span.start).decode_frames()) as frames:
                for index, time_s, av_frame in frames:
                    if span.is_past_end(index):
                        return
                    if converter is None:
                        converter, size = BgrConverter(av_frame), (av_frame.width, av_frame.height)
                    if index in span:
                        yuv420 = reformatter.reformat(
                            av_frame, *size, self.colour_tags.pixel_format
                        )
                        luma, *chroma = map(converter.apply_orientation, get_plane_views(yuv420))
                        yield index, time_s, [pad_to_even_size(luma), *chroma]


def planes_to_av_frame(planes: Planes, colour_tags: ColourTags) -> av.VideoFrame:
    """Copy planes into a new PyAV frame.

    Args:
        planes: Y of shape (height, width), and Cb and Cr of shape (height / 2, width / 2).
        colour_tags: The tags that determine the pixel format.

    Returns:
        A frame that shares no memory with `planes`.
    """
    av_frame = av.VideoFrame(*get_image_size(planes[0]), colour_tags.pixel_format)
    for view, plane in zip(get_plane_views(av_frame), planes, strict=True):
        view[:] = plane
    return av_frame


def rgb_to_ycbcr(rgb: tuple[int, ...], colour_tags: ColourTags) -> list[int]:
    """Convert an sRGB colour to approximately the same colour in a video's YCbCr encoding.

    Args:
        rgb: Red, green and blue, in [0, 255].
        colour_tags: The video's tags.

    Returns:
        The Y, Cb and Cr code values: 10-bit for HDR, otherwise 8-bit.
    """
    red, green, blue = np.divide(rgb, 255) * REFERENCE_WHITE_SIGNAL.get(colour_tags.color_trc, 1)
    kr, kb = LUMA_COEFFICIENTS.get(colour_tags.colorspace, LUMA_COEFFICIENTS[BT601])
    luma = kr * red + (1 - kr - kb) * green + kb * blue
    signal = np.array([luma, (blue - luma) / (2 - 2 * kb), (red - luma) / (2 - 2 * kr)])
    is_full_range = colour_tags.color_range == FULL_RANGE
    black_level, gains = (0, 254) if is_full_range else (16, (219, 224, 224))
    depth_scale = 4 if colour_tags.is_hdr else 1
    return ((signal * gains + (black_level, 128, 128)) * depth_scale).astype(int).tolist()

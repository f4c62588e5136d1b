"""A video's colour metadata, with FFmpeg's field names and enum values."""

from typing import NamedTuple, Self

import av

# Matrix coefficients. BT709, UNSPECIFIED and BT2020 have the same values as colour primaries.
BT709, UNSPECIFIED, RESERVED, BT470BG, BT601, YCGCO, BT2020 = 1, 2, 3, 5, 6, 8, 9
# Transfer functions.
SRGB_TRANSFER, PQ, HLG = 13, 16, 18
LIMITED_RANGE, FULL_RANGE = 1, 2


class ColourTags(NamedTuple):
    """The matrix, range, primaries and transfer function of a video stream.

    The defaults describe OpenCV's conversion of sRGB to YUV. All four are written to a file,
    because browsers guess any that is unspecified.
    """

    colorspace: int = BT601
    color_range: int = LIMITED_RANGE
    color_primaries: int = BT709
    color_trc: int = SRGB_TRANSFER

    @classmethod
    def from_av_frame(cls, av_frame: av.VideoFrame) -> Self:
        """Read the tags of a decoded frame."""
        return cls(*(int(getattr(av_frame, name)) for name in cls._fields))

    @property
    def is_hdr(self) -> bool:
        return self.color_trc in (PQ, HLG)

    @property
    def pixel_format(self) -> str:
        """The pixel format in which a video with these tags is encoded."""
        return "yuv420p10le" if self.is_hdr else "yuv420p"

    def get_bgr_round_trip_tags(self) -> ColourTags:
        """Return the tags that apply after conversion to BGR, which tone-maps HDR, and back."""
        preserved = () if self.is_hdr else ("color_primaries", "color_trc")
        tags = {name: getattr(self, name) for name in preserved}
        return ColourTags(
            **{name: tag for name, tag in tags.items() if tag not in (0, UNSPECIFIED)}
        )

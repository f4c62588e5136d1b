"""Reads and writes the projection tag of 360° video."""

import struct
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self
from uuid import UUID

import av

SPHERICAL_SUFFIX = ".mp4"
"""The only container in which `add_projection_tag` can write."""

_MAPPING = struct.Struct("=4i")
"""The start of FFmpeg's AVSphericalMapping: the projection, then 16.16 yaw, pitch and roll."""
_EQUIRECTANGULAR = 0
_BOX_HEADER = struct.Struct(">I4s")
_FULL_BOX_PREFIX = bytes(4)
"""A version and flags of zero."""
_CHILD_OFFSETS: Mapping[bytes | None, int] = frozendict({b"stsd": 16})
"""The bytes before the first child box, where there is more than the header."""
_V1_PAYLOAD = UUID("ffcc8263-f855-4a93-8814-587a02521fdd").bytes + (
    b'<?xml version="1.0"?><rdf:SphericalVideo '
    b'xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" '
    b'xmlns:GSpherical="http://ns.google.com/videos/1.0/spherical/">'
    b"<GSpherical:Spherical>true</GSpherical:Spherical>"
    b"<GSpherical:Stitched>true</GSpherical:Stitched>"
    b"<GSpherical:StitchingSoftware>l2ecm</GSpherical:StitchingSoftware>"
    b"<GSpherical:ProjectionType>equirectangular</GSpherical:ProjectionType>"
    b"</rdf:SphericalVideo>"
)


class Projection(NamedTuple):
    """How a video maps to a sphere."""

    is_equirectangular: bool
    """Whether the frame is one equirectangular image of the whole sphere, and not stereoscopic."""
    orientation_degrees: tuple[float, ...]
    """Yaw, pitch and roll."""

    @classmethod
    def from_stream(cls, stream: av.VideoStream) -> Self | None:
        """Return the projection of an input stream, or None if it has no such tag."""
        side_data = stream.codec_context.coded_side_data
        if "spherical" not in side_data:
            return None
        kind, *angles = _MAPPING.unpack_from(side_data["spherical"])
        is_stereoscopic = any(side_data.get("stereo_3d", b"")[:4])  # AVStereo3D.type; 0 is 2D.
        is_equirectangular = kind == _EQUIRECTANGULAR and not is_stereoscopic
        return cls(is_equirectangular, tuple(angle / 2**16 for angle in angles))


def add_projection_tag(path: Path, projection: Projection) -> None:
    """Add Spherical Video V1 and V2 boxes to an MP4 file. PyAV cannot set them on an encoder.

    Args:
        path: A file whose last box is `moov`, and whose first track is the video.
        projection: An equirectangular projection.
    """
    pose = struct.pack(">3i", *(round(angle * 2**16) for angle in projection.orientation_degrees))
    header = _create_box(b"svhd", _FULL_BOX_PREFIX + b"l2ecm\0")
    pose_box = _create_box(b"prhd", _FULL_BOX_PREFIX + pose)
    bounds_box = _create_box(b"equi", _FULL_BOX_PREFIX + bytes(16))
    v2_box = _create_box(b"sv3d", header + _create_box(b"proj", pose_box + bounds_box))
    with path.open("r+b") as file:
        _append_box(file, (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", None), v2_box)
        _append_box(file, (b"moov", b"trak"), _create_box(b"uuid", _V1_PAYLOAD))


def _create_box(box_type: bytes, payload: bytes) -> bytes:
    return _BOX_HEADER.pack(_BOX_HEADER.size + len(payload), box_type) + payload


def _append_box(file: BinaryIO, parent_types: tuple[bytes | None, ...], box: bytes) -> None:
    """Insert `box` at the end of the innermost of nested boxes, and increase their sizes."""
    offset = 0
    for parent_type in parent_types:
        parent = _find_box(file, parent_type, offset)
        file.seek(parent.start)
        file.write((len(parent) + len(box)).to_bytes(4))
        offset = parent.start + _CHILD_OFFSETS.get(parent_type, _BOX_HEADER.size)
    file.seek(parent.stop)
    remainder = file.read()
    file.seek(parent.stop)
    file.write(box + remainder)


def _find_box(file: BinaryIO, box_type: bytes | None, offset: int) -> range:
    """Return the byte range of the first box from `offset` on with `box_type`, or any if None."""
    while True:
        file.seek(offset)
        size, current_type = _BOX_HEADER.unpack(file.read(_BOX_HEADER.size))
        size = int.from_bytes(file.read(8)) if size == 1 else size  # 1 announces a 64-bit size.
        if box_type in (current_type, None):
            return range(offset, offset + size)
        offset += max(size, _BOX_HEADER.size)

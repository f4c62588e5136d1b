"""Hashes that identify a project's video: one of its bytes, and one that survives remuxing."""

import hashlib
from itertools import islice
from pathlib import Path

import av

from tracker.errors import FileError
from tracker.video.demuxer import find_video_stream
from tracker.video.file import open_container
from tracker.video.images import is_image_source, list_image_files

SAMPLE_COUNT = 16
SAMPLE_BYTES = 2**20
MAX_HASHED_PACKETS = 3000
MAX_HASHED_BYTES = 64 * 2**20
REFRAMED_CODECS = frozenset({"h264", "hevc", "vvc", "av1", "mpeg4", "mpeg2video", "mpeg1video"})
"""Containers add different headers to these codecs' packets, so only their ends are hashed."""
PACKET_TAIL_BYTES = 4


def compute_fingerprint(path: Path) -> str:
    """Return the SHA-256 of the file sizes and 16 evenly spaced samples of a video or images."""
    digest = hashlib.sha256()
    try:
        files = list_image_files(path) if path.is_dir() else [path]
        sizes = [file.stat().st_size for file in files]
        digest.update(" ".join(map(str, sizes)).encode())
        for sample in range(SAMPLE_COUNT if files else 0):
            file_index = sample * (len(files) - 1) // (SAMPLE_COUNT - 1)
            offset = sample * max(sizes[file_index] - SAMPLE_BYTES, 0) // (SAMPLE_COUNT - 1)
            with files[file_index].open("rb") as stream:
                stream.seek(offset)
                digest.update(stream.read(SAMPLE_BYTES))
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}.") from None
    return digest.hexdigest()


def compute_stream_fingerprint(path: Path) -> str | None:
    """Return a SHA-256 of a video's first packets and its rotation, whatever its container.

    Returns:
        None for images, and for a file whose packets cannot be read.
    """
    if is_image_source(path):
        return None
    digest, byte_count, decoded_frames = hashlib.sha256(), 0, list[av.VideoFrame]()
    try:
        with open_container(path) as container:
            stream = find_video_stream(container, str(path))
            is_reframed = stream.codec_context.codec.canonical_name in REFRAMED_CODECS
            packets = (packet for packet in container.demux(stream) if packet.size)
            for packet in islice(packets, MAX_HASHED_PACKETS):
                data = bytes(packet)
                if is_reframed:
                    data = data.rstrip(b"\0")[-PACKET_TAIL_BYTES:]
                digest.update(data)
                decoded_frames = decoded_frames or stream.decode(packet)
                if (byte_count := byte_count + len(data)) > MAX_HASHED_BYTES:
                    break
            rotations = [frame.rotation for frame in decoded_frames or stream.decode(None)]
    except av.FFmpegError, FileError:
        return None
    digest.update(str(rotations[:1]).encode())
    return digest.hexdigest()

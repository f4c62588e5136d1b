"""The metadata of a video file that is needed to re-encode it."""

from contextlib import closing
from pathlib import Path
from typing import NamedTuple, Self

import av

from tracker.video.colour import ColourTags
from tracker.video.decoder import Decoder
from tracker.video.demuxer import find_video_stream
from tracker.video.frames import FrameSource
from tracker.video.images import IMAGE_SUFFIXES
from tracker.video.spherical import Projection


class SourceFile(NamedTuple):
    """The video file behind a frame source."""

    path: Path
    start_s: float
    """The container timestamp of frame 0, on the same clock as the audio streams."""
    colour_tags: ColourTags
    pixel_format: str
    projection: Projection | None = None
    """None unless the file is tagged as 360° video."""

    @classmethod
    def from_source(cls, source: FrameSource) -> Self | None:
        """Probe the file of `source`, or return None if that is not a regular video file."""
        path = next(iter(source.files), None)
        if path is None or not path.is_file() or path.suffix.lower() in IMAGE_SUFFIXES:
            return None
        with av.open(path) as container:
            stream = find_video_stream(container, source.name)
            stream.codec_context.thread_count = 1
            with closing(Decoder(container, stream, source.name, 0).decode_frames()) as frames:
                _, time_s, av_frame = next(frames)
            start_s = float((av_frame.pts or 0) * (stream.time_base or 0)) - time_s
            return cls(
                path,
                start_s,
                ColourTags.from_av_frame(av_frame),
                av_frame.format.name,
                Projection.from_stream(stream),
            )

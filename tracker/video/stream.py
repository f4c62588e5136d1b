"""Network streams: RTSP, MJPEG over HTTP, and any other protocol that FFmpeg supports."""

import errno
import re
import warnings
from collections.abc import Generator
from contextlib import suppress
from functools import partial

import av
import numpy as np
from av.container import InputContainer

from tracker.errors import FileError, InputError
from tracker.messages.sanitisation import redact_url
from tracker.video import tls
from tracker.video.conversion import BgrConverter
from tracker.video.demuxer import find_video_stream, get_nominal_fps, get_pixel_aspect
from tracker.video.file import VideoFileSource
from tracker.video.frames import FrameSource, Span
from tracker.video.live import Connection, LiveOptions, LiveSource

FFMPEG_OPTIONS = frozendict(
    rtsp_flags="prefer_tcp",  # Over UDP, packet loss corrupts frames.
    analyzeduration="500000",  # Microseconds. Latency accumulates while FFmpeg probes a stream.
)

# All options are passed for every URL, because a redirect can change the protocol.
warnings.filterwarnings("ignore", category=av.error.UnusedOptionWarning, module=__name__)
warnings.filterwarnings("ignore", "Unverified HTTPS request")  # Only with `insecure=True`.


def open_stream(url: str, span: Span, options: LiveOptions, threaded: bool) -> FrameSource:
    """Open a URL as a recording if it has a duration or a length, and otherwise as live video."""
    name = redact_url(url)
    container = _open_url(url, options)
    # Some cameras send a Content-Length for an unbounded MJPEG stream.
    has_length = (container.size or 0) > 0 and container.format.name != "mpjpeg"
    if container.duration or has_length:
        if options.size or options.fps:
            container.close()
            raise InputError(f"{name} is a recording, and has its own frame rate and resolution.")
        return VideoFileSource(container, name, span, threaded)

    def open_connection() -> Connection:
        return _make_connection(_open_url(url, options), name)

    return LiveSource(name, span, _make_connection(container, name), open_connection, options)


def _open_url(url: str, options: LiveOptions) -> InputContainer:
    scheme, _, remainder = url.partition("://")
    is_playlist = re.match(r"https://[^?]*\.m3u8?(\?|$)", url, re.IGNORECASE)
    if is_playlist:
        protocol_options = {"http_persistent": "0"}
    else:
        protocol_options = {
            "tls_verify": "0" if options.insecure else "1",
            "ca_file": tls.get_ca_file(options),
        }
    try:
        return av.open(
            f"{scheme.lower()}://{remainder}",
            container_options={**FFMPEG_OPTIONS, **protocol_options},
            timeout=options.timeout_s,
            io_open=partial(tls.fetch_hls_resource, options) if is_playlist else None,
        )
    except av.ExitError:
        cause = f"no video was received within the timeout of {options.timeout_s:g} s"
    except av.InvalidDataError:
        cause = "the response is not video"
    except av.FFmpegError as error:
        cause = str(error.strerror)
        if error.errno == errno.EIO and not options.insecure:
            cause = tls.diagnose_certificate_error(url, options) or cause
    # Raised outside the handlers, so that FFmpeg's error, which has the password, is not chained.
    raise FileError(f"Cannot open {redact_url(url)}: {cause}.")


def _make_connection(container: InputContainer, name: str) -> Connection:
    stream = find_video_stream(container, name)
    images = _decode_images(container, stream)
    return Connection(images, get_nominal_fps(stream), get_pixel_aspect(stream))


def _decode_images(container: InputContainer, stream: av.VideoStream) -> Generator[np.ndarray]:
    converter = None
    with container, suppress(av.FFmpegError):
        for packet in container.demux(stream):
            with suppress(av.InvalidDataError):  # One corrupt frame does not need a reconnection.
                for av_frame in stream.decode(packet):
                    converter = converter or BgrConverter(av_frame)
                    yield converter(av_frame)

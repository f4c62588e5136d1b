"""Rendered H.264 files of any length, and the `track` command line for them."""

import math
import sys

import av

from tracker.evaluation.scenes import Scene

PERIOD_FRAMES = 150
FPS = 30
ENCODER_OPTIONS = frozendict(preset="veryfast", colorspace="bt709")
L2ECM_COMMAND = (sys.executable, "-m", "tracker")


def write_video(path, size, frame_count, megabits_per_s=5, gop_size=FPS):
    """Encode one period of a rendered scene, and repeat its packets.

    Args:
        path: The output file.
        size: Width and height in pixels.
        frame_count: The minimum length; it is rounded up to whole periods.
        megabits_per_s: The bit rate.
        gop_size: Frames in a group of pictures.

    Returns:
        The target's box in the first frame of every period.
    """
    period = max(PERIOD_FRAMES, gop_size)
    scene = Scene(width=size[0], height=size[1], length=period, period=period)
    period_path = path.with_stem("period")
    with av.open(period_path, "w") as container:
        stream = container.add_stream("libx264", FPS, dict(ENCODER_OPTIONS, g=str(gop_size)))
        stream.codec_context.bit_rate = round(1e6 * megabits_per_s)
        stream.codec_context.width, stream.codec_context.height = size
        for image in scene:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        container.mux(stream.encode())
    _concatenate_copies(period_path, path, math.ceil(frame_count / period))
    return scene.first_box


def _concatenate_copies(input_path, output_path, copy_count):
    with av.open(output_path, "w") as output:
        for copy_index in range(copy_count):
            with av.open(input_path) as source:
                input_stream = source.streams.video[0]
                if copy_index == 0:
                    output_stream = output.add_stream_from_template(input_stream)
                for packet in source.demux(input_stream):
                    if packet.size:
                        packet.pts += copy_index * input_stream.duration
                        packet.dts += copy_index * input_stream.duration
                        packet.stream = output_stream
                        output.mux(packet)


def format_box(box):
    return ",".join(map(str, box))


def build_track_command(path, box, method, *options):
    arguments = (path, "--box", format_box(box), "--method", method, "--no-window", *options)
    return [*L2ECM_COMMAND, "track", *map(str, arguments)]

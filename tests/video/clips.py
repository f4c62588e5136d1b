"""Synthetic videos in which each frame encodes its own index as a row of binary cells."""

from fractions import Fraction

import av
import cv2
import numpy as np

FRAME_SIZE = (320, 240)
CELL_SIZE, BIT_COUNT = 16, 10
"""The side of one cell in pixels, and the number of cells."""
TARGET_SIZE = 40


def _make_texture(seed, width, height, grain_size):
    shape = height // grain_size, width // grain_size, 3
    noise = np.random.default_rng(seed).integers(0, 256, shape)
    return cv2.resize(noise.astype(np.uint8), (width, height), interpolation=cv2.INTER_CUBIC)


BACKGROUND = _make_texture(0, *FRAME_SIZE, 20) // 3 + 60
TARGET_TEXTURES = [_make_texture(seed, TARGET_SIZE, TARGET_SIZE, 5) for seed in (1, 2)]


def get_ground_truth_box(index, target_id=0):
    """Return the ground-truth box of one of two squares that oscillate horizontally."""
    x = 140 - round(100 * np.cos(index / 40)) * (1 - 2 * target_id)
    y = 60 + 100 * target_id + round(15 * np.sin(index / 9))
    return (x, y, TARGET_SIZE, TARGET_SIZE)


def render_frame(index):
    image = BACKGROUND.copy()
    for target_id, texture in enumerate(TARGET_TEXTURES):
        x, y, width, height = get_ground_truth_box(index, target_id)
        image[y : y + height, x : x + width] = texture
    for bit in range(BIT_COUNT):
        image[:CELL_SIZE, bit * CELL_SIZE : (bit + 1) * CELL_SIZE] = 255 * (index >> bit & 1)
    return image


def decode_frame_index(image):
    """Decode the frame index from the binary cells of a BGR image."""
    cells = image[CELL_SIZE // 2, CELL_SIZE // 2 : BIT_COUNT * CELL_SIZE : CELL_SIZE].mean(axis=-1)
    return sum(1 << bit for bit, level in enumerate(cells) if level > 127)


def write_clip(
    path,
    frame_count=60,
    codec="libx264",
    *,
    first_index=0,
    times_ms=None,
    size=FRAME_SIZE,
    muxer_options=None,
    options=None,
    pixel_aspect=None,
    rotation=None,
    mirror=False,
):
    """Encode frames at 25 fps, or at `times_ms`, with a keyframe interval of 12."""
    with av.open(str(path), "w", container_options=muxer_options or {}) as container:
        stream = container.add_stream(codec, 25, options=options or {})
        encoder = stream.codec_context
        encoder.width, encoder.height = size
        encoder.pix_fmt = {"mjpeg": "yuvj420p", "gif": "rgb8"}.get(codec, "yuv420p")
        if pixel_aspect is not None:
            encoder.sample_aspect_ratio = pixel_aspect
        encoder.gop_size, encoder.thread_count = 12, 1
        encoder.time_base = time_base = Fraction(1, 1000 if times_ms else 25)
        if rotation is not None:
            stream.set_display_rotation(rotation, hflip=mirror)
        for index in range(frame_count):
            av_frame = av.VideoFrame.from_ndarray(
                cv2.resize(render_frame(first_index + index), size), "bgr24"
            )
            av_frame.pts, av_frame.time_base = times_ms[index] if times_ms else index, time_base
            container.mux(stream.encode(av_frame))
        container.mux(stream.encode())
    return path


def zero_bytes(path, offset_fraction, byte_count):
    """Overwrite `byte_count` bytes with zeros, starting at `offset_fraction` of the file size."""
    data = bytearray(path.read_bytes())
    offset = int(len(data) * offset_fraction)
    data[offset : offset + byte_count] = bytes(byte_count)
    path.write_bytes(data)


def copy_file(path, output_directory, size_fraction=1.0):
    """Copy a file, truncated to `size_fraction` of its size, and return the new path."""
    data, output_path = path.read_bytes(), output_directory / path.name
    output_path.write_bytes(data[: int(len(data) * size_fraction)])
    return output_path


CLIP_FORMATS = frozendict(
    {
        "a.mp4": {"codec": "libx264", "muxer_options": {"movflags": "faststart"}},
        "a.mkv": {"codec": "libx264", "muxer_options": {"cluster_size_limit": "3000"}},
        "a.ts": {"codec": "libx264"},
        "a.avi": {"codec": "mpeg4"},
        "mjpeg.avi": {"codec": "mjpeg"},
        "a.mpg": {"codec": "mpeg2video", "options": {"bf": "2"}},
        "a.webm": {"codec": "libvpx", "options": {"deadline": "realtime"}},
        "a.wmv": {"codec": "wmv2"},
        "a.flv": {"codec": "libx264"},
        "h264.avi": {"codec": "libx264"},
        "a.h264": {"codec": "libx264"},
        "a.gif": {"codec": "gif"},
    }
)
"""Keyword arguments of `write_clip` for common formats, by file name."""

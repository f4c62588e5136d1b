"""Lazy colour conversion gives the same results as eager conversion."""

import pickle

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from tests.video.clips import FRAME_SIZE, get_ground_truth_box, write_clip
from tracker import Tracker, open_source, track_frames
from tracker.tracking.centre_box import CentreBox
from tracker.tracking.images import LazyImage, SharedImage, copy_frame
from tracker.tracking.patches import sample
from tracker.video.conversion import BgrConverter, get_plane_views
from tracker.video.frames import LazyFrame
from tracker.video.reader import open_reader

IMAGE = np.random.default_rng(0).integers(0, 256, (202, 330, 3), np.uint8)
COORDINATES, LENGTHS = st.floats(-100, 400), st.floats(1, 300)
SCALE = 4


def make_lazy_image(converted_sizes=None):
    def convert_region(rows, columns):
        (converted_sizes if converted_sizes is not None else []).append(IMAGE[rows, columns].size)
        return IMAGE[rows, columns]

    return LazyImage(*IMAGE.shape[:2], convert_region)


def make_noise_frame(width, height, pixel_format="yuv420p", **tags):
    av_frame = av.VideoFrame(width, height, pixel_format)
    for plane in get_plane_views(av_frame):
        plane[:] = np.random.default_rng(plane.size).integers(0, 256, plane.shape)
    for name, tag in tags.items():
        setattr(av_frame, name, tag)
    return av_frame


@given(
    st.lists(
        st.tuples(COORDINATES, COORDINATES, LENGTHS, LENGTHS, st.floats(-4, 4)),
        min_size=1,
        max_size=3,
    )
)
def test_lazy_patches_equal_eager_patches(regions):
    image = make_lazy_image()
    # An uninitialised buffer could contain the correct pixels from an earlier allocation.
    image._image = ~IMAGE
    for *pose, angle in regions:
        actual, expected = (
            sample(source_image, CentreBox(*pose), 28, 28, angle) for source_image in (image, IMAGE)
        )
        assert_array_equal(actual, expected)


def test_only_accessed_tiles_are_converted_once():
    converted_sizes = []
    image = make_lazy_image(converted_sizes)
    copy_frame(image, 0.5)
    for _ in range(2):
        sample(image, CentreBox(96, 96, 20, 20), 8, 8)
    assert converted_sizes == [64 * 64 * 3]


@pytest.mark.parametrize("scale", [1, 0.5, 0.25])
def test_retained_copies_are_equal_and_independent_of_source_array(scale):
    array = IMAGE.copy()
    shared = SharedImage(array)
    copies = [
        copy_frame(source_image, scale) for source_image in (array, shared, make_lazy_image())
    ]
    array[:] = 0
    assert copy_frame(shared, scale) is copies[1]
    for copy in pickle.loads(pickle.dumps(copies)):
        assert_array_equal(copy, copy_frame(IMAGE, scale))


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuvj420p"])
@pytest.mark.parametrize("size", [(1280, 720), (1002, 564), (1026, 578)])
@pytest.mark.parametrize(("matrix", "colour_range"), [(1, 1), (2, 0), (6, 2), (9, 1)])
def test_region_conversion_equals_full_conversion(pixel_format, size, matrix, colour_range):
    av_frame = make_noise_frame(*size, pixel_format, colorspace=matrix, color_range=colour_range)
    converter, (width, height) = BgrConverter(av_frame), size
    image, expected = converter.convert_frame_lazily(av_frame), converter(av_frame)
    for x, y in ((width - 2, height - 2), (width - 2, 0), (0, height - 2), (0, 0), (300, 200)):
        region = np.s_[y : y + 70, x : x + 70]
        assert_array_equal(image.read_region(x, y, x + 70, y + 70)[region], expected[region])
    assert_array_equal(image.to_array(), expected)


@pytest.mark.parametrize(
    "av_frame",
    [
        make_noise_frame(1281, 721),
        make_noise_frame(1280, 720, "yuv444p"),
        make_noise_frame(1280, 720, colorspace=8),
        make_noise_frame(1280, 720, color_trc=16),
    ],
)
def test_unsupported_frames_are_converted_eagerly(av_frame):
    assert_array_equal(
        BgrConverter(av_frame).convert_frame_lazily(av_frame), BgrConverter(av_frame)(av_frame)
    )


@pytest.mark.parametrize("rotation", [0, 180])
def test_lazy_and_eager_tracks_are_equal(tmp_path, rotation):
    size = np.multiply(FRAME_SIZE, SCALE).tolist()
    options = {"preset": "ultrafast"}
    path = write_clip(tmp_path / "clip.mp4", 20, size=size, rotation=rotation, options=options)
    boxes = [np.multiply(get_ground_truth_box(0, target_id), SCALE) for target_id in (0, 1)]

    def track_all(frames):
        return [tracked.results for tracked in track_frames(frames, boxes)]

    with (
        open_source(path) as eager_source,
        open_source(path) as lazy_source,
        open_reader(path) as reader,
    ):
        lazy_source.is_lazy = True
        expected, frames = track_all(eager_source), list(lazy_source)
        assert {isinstance(frame, LazyFrame) for frame in frames} == {rotation == 0}
        assert (
            track_all(frames) == track_all(reader.read_frames(range(20), lazily=True)) == expected
        )

    class CustomTracker(Tracker):
        def update(self, frame):
            return super().update(frame.copy())

    assert len(list(track_frames(frames, boxes, CustomTracker))) == 20

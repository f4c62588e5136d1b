"""Reads whole recordings, and compares random access with sequential reading."""

import random

import av
import numpy as np
import pytest

from tracker.video.reader import open_reader
from tracker.video.source import open_source


def read_all_frames(path, **options):
    with open_source(path, **options) as source:
        return list(source)


def decode_images_strictly(path):
    """Decode an MP4 with PyAV alone, and fail on the errors that `open_source` tolerates."""
    with av.open(path) as container:
        stream, images = container.streams.video[0], []
        for packet in container.demux(stream):
            assert not packet.is_corrupt
            for av_frame in packet.decode():
                assert not av_frame.is_corrupt
                images.append(av_frame.to_ndarray(format="bgr24"))
        # The header of a partial fragment lists samples that are not in the file.
        assert len(stream.index_entries) == len(images)
    return images


def assert_random_access_matches_sequential(path, corrupt_indices=()):
    """Compare every frame's presence and time, and its pixels unless in `corrupt_indices`."""
    expected = {frame.index: frame for frame in read_all_frames(path, threaded=True)}
    with open_reader(path) as reader:
        reader.set_cache_capacity(10**6)  # Less than one GOP.
        frame_count = len(reader)
        assert frame_count == max(expected) + 1
        indices = range(frame_count)
        seeks = [(index, 1) for index in random.Random(0).sample(indices, min(frame_count, 16))]
        strided_reads = [(index, stride) for stride in (-1, -3, 2) for index in indices[::stride]]
        for index, stride in seeks + strided_reads:
            frame = reader.read_frame(index, stride)
            if index == 20:
                reader.set_cache_capacity(5 * 10**5)
            assert (frame is not None) == (index in expected), index
            if frame:
                assert frame.time_s == pytest.approx(expected[index].time_s, abs=1e-6)
                if index not in corrupt_indices:
                    assert np.array_equal(frame.image, expected[index].image)

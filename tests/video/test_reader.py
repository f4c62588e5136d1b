"""Random access, with sequential decoding as the reference implementation."""

import re

import av
import cv2
import numpy as np
import pytest

from tests.video.clips import CLIP_FORMATS, copy_file, write_clip, zero_bytes
from tests.video.reading import assert_random_access_matches_sequential, read_all_frames
from tracker.video import decoder, index
from tracker.video.reader import open_reader

FRAME_COUNT = 50
VARIABLE_TIMES_MS = np.cumsum([0] + [40] * 20 + [200] * 9 + [30] * 20).tolist()
ALL_FORMATS = CLIP_FORMATS | {
    "open_gop.mp4": {"options": {"x264-params": "open-gop=1:b-adapt=0"}},
    "intra_refresh.mp4": {"options": {"x264-params": "intra-refresh=1"}},
    "hevc.mkv": {
        "codec": "libx265",
        "options": {"x265-params": "log-level=none", "preset": "ultrafast"},
    },
    "b_frames.avi": {"codec": "mpeg4", "options": {"bf": "2"}},
    "vfr.mp4": {"times_ms": VARIABLE_TIMES_MS},
    "vfr.ts": {"times_ms": VARIABLE_TIMES_MS},
    "live.webm": {
        "codec": "libvpx",
        "muxer_options": {"live": "1"},
        "options": {"deadline": "realtime"},
    },
    "fragmented.mp4": {"muxer_options": {"movflags": "frag_keyframe+empty_moov"}},
}


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    directory = tmp_path_factory.mktemp("clips")
    return {
        name: write_clip(directory / name, FRAME_COUNT, **settings)
        for name, settings in ALL_FORMATS.items()
    }


@pytest.mark.parametrize("name", ALL_FORMATS)
def test_random_access_matches_sequential_read(clips, name, caplog):
    assert_random_access_matches_sequential(clips[name])
    assert not caplog.messages


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi", "a.webm"])
def test_random_access_in_truncated_and_corrupt_files(clips, name, tmp_path, caplog):
    read_all_frames(path := copy_file(clips[name], tmp_path, 0.8), threaded=True)
    # FFmpeg's multithreaded error concealment of a partial frame is not deterministic.
    partial_indices = re.findall(r"frame (\d+) is corrupt and may show artefacts", caplog.text)
    assert_random_access_matches_sequential(path, corrupt_indices=[*map(int, partial_indices)])
    path = copy_file(clips[name], tmp_path)
    zero_bytes(path, 0.35, path.stat().st_size // 10)
    # Error concealment in these frames depends on which earlier frames were decoded.
    assert_random_access_matches_sequential(path, corrupt_indices=range(36))


def test_random_access_in_concatenated_recordings(tmp_path):
    paths = [write_clip(tmp_path / f"{first}.ts", 20, first_index=first) for first in (0, 20)]
    (tmp_path / "both.ts").write_bytes(b"".join(path.read_bytes() for path in paths))
    assert_random_access_matches_sequential(tmp_path / "both.ts")


def test_random_access_in_high_bit_depth_images_with_widening_range(tmp_path):
    for frame_index in range(14):
        peak = 4000 if frame_index == 4 else 900
        ramp = np.linspace(0, peak, 32 * 32).reshape(32, 32).astype(np.uint16)
        cv2.imwrite(tmp_path / f"{frame_index}.png", ramp)
    assert_random_access_matches_sequential(tmp_path)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi", "a.webm", "vfr.mp4"])
def test_common_formats_are_indexed_and_seekable_without_full_decode(clips, name, monkeypatch):
    decoded_packets, decode_packet = [], decoder.Decoder._decode_packet

    def record_and_decode(self, packet: av.Packet):
        decoded_packets.append(packet)
        return decode_packet(self, packet)

    monkeypatch.setattr(decoder.Decoder, "_decode_packet", record_and_decode)
    monkeypatch.setattr(index, "PROBE_FRAME_COUNT", 4)
    with open_reader(clips[name]) as reader:
        assert len(decoded_packets) < FRAME_COUNT / 2
        decoded_packets.clear()
        assert [frame.index for frame in reader.read_frames(range(47, 35, -1))] == [
            *range(47, 35, -1)
        ]
        assert len(decoded_packets) <= FRAME_COUNT - 36 + 1

"""Edge-case files from real encoders. Each frame encodes its index as a row of binary cells."""

import numpy as np
import pytest

from tests.video.reading import assert_random_access_matches_sequential, read_all_frames
from tracker.errors import FileError
from tracker.video.source import open_source

INTACT_VIDEOS = [
    *("base_h264.mp4", "vfr.mp4", "av1.mp4", "hevc10_hlg.mp4", "raw.h264", "anamorphic_sar2.mp4"),
    *("sizechange.ts", "vidéo 视频 100%.mp4", "anim.gif"),
]
EXPECTED_INDICES_AND_SIZES = {
    **{name: (range(60), (320, 240)) for name in INTACT_VIDEOS},
    **{name: (range(12), (320, 240)) for name in ("png16", "stack16.tif", "unpadded")},
    "rot90_phone.mp4": (range(60), (240, 320)),
    "exif_rot90.jpg": (range(1), (240, 320)),
    "odd_321x241.webm": (range(60), (321, 241)),
    "truncated_faststart.mp4": (range(25), (320, 240)),
    "damaged_middle.mp4": (sorted({*range(60)} - {10, 11, 12, 13, 17}), (320, 240)),
}
EXPECTED_WARNINGS = {
    "truncated_faststart.mp4": ["frames 25 to 59 are missing"],
    "damaged_middle.mp4": ["10 to 13 are missing", "17 is missing", "8 to 24 are corrupt"],
}


@pytest.fixture
def data_directory(real_data):
    return real_data / "awkward"


@pytest.mark.parametrize("threaded", [False, True])
@pytest.mark.parametrize("name", EXPECTED_INDICES_AND_SIZES)
def test_sequential_read_returns_expected_frames(data_directory, name, threaded, caplog):
    expected_indices, (width, height) = EXPECTED_INDICES_AND_SIZES[name]
    frames = read_all_frames(data_directory / name, threaded=threaded)
    assert [frame.index for frame in frames] == list(expected_indices)
    for index, _, image in frames:
        assert image.shape == (height, width, 3)
        cells = (np.rot90(image) if "rot90" in name else image)[8, 8:128:16].mean(axis=1)
        is_corrupt = name == "damaged_middle.mp4" and 8 <= index <= 24
        assert is_corrupt or (cells > 127) @ 2 ** np.arange(8) == index
    for expected, message in zip(EXPECTED_WARNINGS.get(name, []), caplog.messages, strict=True):
        assert expected in message


@pytest.mark.parametrize("name", EXPECTED_INDICES_AND_SIZES)
def test_random_access_matches_sequential_read(data_directory, name):
    assert_random_access_matches_sequential(data_directory / name)


def test_frame_times_match_timestamps(data_directory):
    expected_times_ms = {
        "vfr.mp4": np.loadtxt(data_directory / "vfr_times_ms.txt"),
        "raw.h264": np.arange(60) * 1000 / 30,
        "anim.gif": np.arange(60) * 40,
    }
    for name, expected in expected_times_ms.items():
        with open_source(data_directory / name) as source:
            assert [1000 * frame.time_s for frame in source] == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize(
    ("name", "cause"), [("empty.mp4", "empty"), ("truncated_nomoov.mp4", "index")]
)
def test_unreadable_file_error_states_cause(data_directory, name, cause):
    with pytest.raises(FileError, match=f"mp4: .*{cause}"):
        open_source(data_directory / name)

"""TIFF stacks and animated images."""

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from tests.video.clips import decode_frame_index, render_frame
from tests.video.reading import read_all_frames
from tracker.video.images import read_image
from tracker.video.source import open_source

GREY_PAGES = np.array([render_frame(index)[..., 1] for index in range(6)])
RGB_PAGES = np.array([render_frame(index)[..., ::-1] for index in range(6)])


def decode_indices(frames, channel=slice(None)):
    return [decode_frame_index(frame.image[..., channel]) for frame in frames]


@pytest.mark.parametrize(
    ("options", "metadata"),
    [
        ({"imagej": True}, {"finterval": 2}),
        ({"imagej": True, "truncate": True, "byteorder": ">"}, {"finterval": 2000, "tunit": "ms"}),
        ({"imagej": True, "compression": "zlib"}, {"fps": 0.5}),
        ({"ome": True}, {"TimeIncrement": 1 / 30, "TimeIncrementUnit": "min"}),
    ],
)
def test_channels_are_merged_and_frame_interval_is_read_from_metadata(
    tmp_path, options, metadata, caplog
):
    path, channels = (
        tmp_path / "视频.tif",
        np.stack([GREY_PAGES, GREY_PAGES[::-1]], axis=1).astype(np.uint16),
    )
    channels[:, 1] += 29000  # Each channel is scaled independently.
    tifffile.imwrite(path, channels, metadata={"axes": "TCYX"} | metadata, **options)
    frames = read_all_frames(path)
    assert decode_indices(frames, [2]) == decode_indices(frames, [1])[::-1] == list(range(6))
    assert [frame.time_s for frame in frames] == pytest.approx([0, 2, 4, 6, 8, 10])
    assert read_all_frames(path, fps=10)[-1].time_s == 0.5
    assert not caplog.messages


def test_time_axis_is_found_in_any_axis_order(tmp_path, caplog):
    layers = np.stack([GREY_PAGES // 2, GREY_PAGES])
    tifffile.imwrite(tmp_path / "a.ome.tif", layers, metadata={"axes": "ZTYX"})
    assert np.array_equal(
        [frame.image[..., 0] for frame in read_all_frames(tmp_path / "a.ome.tif")], GREY_PAGES
    )
    assert "2 layers" in caplog.text


@pytest.mark.parametrize(
    ("pages", "options"),
    [
        (RGB_PAGES, {"compression": "lzw"}),
        (RGB_PAGES, {"imagej": True, "metadata": {"axes": "TYXS"}}),
        (RGB_PAGES, {"compression": "jpeg"}),
        (np.moveaxis(RGB_PAGES, 3, 1), {"photometric": "rgb", "planarconfig": "separate"}),
        (GREY_PAGES, {"imagej": True, "metadata": {"axes": "ZYX"}}),
        (GREY_PAGES, {"photometric": "miniswhite"}),
        (GREY_PAGES, {"colormap": np.uint16(np.outer([257, 100, 0], range(256)))}),
        *(
            (GREY_PAGES, {"extratags": [(274, "H", 1, orientation, False)]})
            for orientation in range(2, 9)
        ),
    ],
)
def test_stack_page_matches_single_page_file(tmp_path, pages, options):
    tifffile.imwrite(tmp_path / "stack.tif", pages, **options)
    tifffile.imwrite(tmp_path / "page.tif", pages[5], **options | {"metadata": {}})
    frames = read_all_frames(tmp_path / "stack.tif")
    assert len(frames) == 6
    assert np.abs(frames[5].image.astype(int) - read_image(tmp_path / "page.tif")).mean() < 1


def test_long_opencv_stack_is_read_completely(tmp_path):
    cv2.imwritemulti(str(tmp_path / "a.tif"), [render_frame(index)[:16] for index in range(120)])
    assert decode_indices(read_all_frames(tmp_path / "a.tif")) == list(range(120))


def test_fallback_to_first_page_logs_warning(tmp_path, monkeypatch, caplog):
    tifffile.imwrite(tmp_path / "a.tif", GREY_PAGES)
    monkeypatch.setattr(tifffile, "TiffFile", None)
    assert decode_indices(read_all_frames(tmp_path / "a.tif")) == [0]
    assert "only its first image" in caplog.text


def test_appended_pages_are_all_read(tmp_path):
    for index in range(6):
        page = cv2.resize(GREY_PAGES[index], None, fx=1 + index % 2, fy=1 + index % 2)
        tifffile.imwrite(tmp_path / "a.tif", page, append=True)
    assert decode_indices(read_all_frames(tmp_path / "a.tif")) == list(range(6))


@pytest.mark.parametrize("big_tiff", [False, True])
def test_truncated_stack_is_reported(tmp_path, big_tiff, caplog):
    path, pages = (
        tmp_path / "stack.tif",
        [Image.fromarray(render_frame(index)) for index in range(8)],
    )
    pages[0].save(path, save_all=True, append_images=pages[1:], big_tiff=big_tiff)
    assert (len(read_all_frames(path)), caplog.messages) == (8, [])
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 9 // 16])
    assert decode_indices(read_all_frames(path)) == [0, 1, 2, 3]
    assert "truncated" in caplog.text


@pytest.mark.parametrize("suffix", ["png", "webp", "avif"])
def test_animation_with_unicode_name_preserves_times(tmp_path, suffix):
    path, (first, *rest) = tmp_path / f"视频.{suffix}", map(Image.fromarray, RGB_PAGES[:3])
    first.save(path, save_all=True, append_images=rest, duration=[100, 300, 50])
    frames = read_all_frames(path)
    assert decode_indices(frames) == [0, 1, 2]
    assert [frame.time_s for frame in frames] == pytest.approx([0, 0.1, 0.4])


def test_instrument_stacks_preserve_times_and_contrast(real_data):
    with open_source(real_data / "misread/two_channels.tif") as source:
        assert [frame.time_s for frame in source] == list(range(0, 24, 2))
    frames, references = (
        read_all_frames(real_data / "misread" / name)
        for name in ("thermal_dead_pixel.tif", "frames12")
    )
    assert all(
        frame.image.std() > 0.95 * cv2.cvtColor(reference.image, cv2.COLOR_BGR2GRAY).std()
        for frame, reference in zip(frames, references, strict=True)
    )

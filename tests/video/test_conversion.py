"""Conversion of decoded frames to BGR: colour matrices, ranges and tone mapping."""

import av
import cv2
import numpy as np
import pytest

from tracker.video.colour import HLG, PQ
from tracker.video.conversion import BgrConverter


@pytest.mark.parametrize("size", [(640, 360), (1922, 1080), (1921, 1081)])
@pytest.mark.parametrize("colour_range", ["MPEG", "JPEG"])
@pytest.mark.parametrize("colour_space", ["ITU601", "ITU709"])
def test_colours_are_preserved_at_any_size(size, colour_range, colour_space):
    colour_cube = np.array(np.meshgrid(*[[0, 90, 255]] * 3), np.uint8).reshape(3, 1, 27).T
    image = cv2.resize(colour_cube.reshape(1, 27, 3), size, interpolation=cv2.INTER_NEAREST)
    av_frame = av.VideoFrame.from_ndarray(image, "bgr24").reformat(
        format="yuv420p", dst_colorspace=colour_space, dst_color_range=colour_range
    )
    columns = ((np.arange(27) + 0.5) * size[0] / 27).astype(int)
    converted = BgrConverter(av_frame)(av_frame)
    assert np.abs(converted[:, columns].astype(int) - image[:, columns]).max() <= 5


COLOURS = np.array([[0] * 3, [60] * 3, [118] * 3, [40, 40, 170], [60, 150, 40], [130, 150, 180]])
BT709_TO_BT2020_BGR = [[0.8956, 0.0880, 0.0164], [0.0114, 0.9195, 0.0691], [0.0433, 0.3293, 0.6274]]


def convert_patch_centres(av_frame):
    return BgrConverter(av_frame)(av_frame)[8, 8::16].astype(int)


def make_patches(colours):
    return np.repeat(np.repeat(colours[None], 16, axis=0), 16, axis=1)


def make_hdr_frame(nits, transfer):
    """Encode linear BGR `nits` in BT.709 primaries as specified by BT.2100."""
    nits = nits @ np.transpose(BT709_TO_BT2020_BGR)
    if transfer == PQ:
        power = (nits / 10_000) ** 0.1593017578125
        signal = ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    else:
        luminance = np.maximum(nits @ [0.0593, 0.678, 0.2627] / 1000, 1e-9)[:, None]
        scene = nits / 1000 * luminance ** (-0.2 / 1.2)
        log_segment = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
        signal = np.where(scene <= 1 / 12, np.sqrt(3 * scene), log_segment)
    bgr48 = av.VideoFrame.from_ndarray(make_patches((65535 * signal).astype(np.uint16)), "bgr48le")
    av_frame = bgr48.reformat(format="yuv420p10le", dst_colorspace="BT2020", dst_color_range="MPEG")
    av_frame.color_trc, av_frame.color_primaries = transfer, 9
    return av_frame


@pytest.mark.parametrize("transfer", [PQ, HLG])
def test_tone_mapping_preserves_midtones_and_separates_highlights(transfer):
    assert (
        np.abs(
            convert_patch_centres(make_hdr_frame(203 * (COLOURS / 255) ** 2.4, transfer)) - COLOURS
        ).max()
        <= 22
    )
    highlights = convert_patch_centres(
        make_hdr_frame(np.outer([203, 400, 1000], [1, 1, 1]), transfer)
    )[:, 1]
    assert highlights[0] > 215
    assert (np.diff(highlights) > 4).all()


@pytest.mark.parametrize("is_full_range", [False, True])
def test_ycgco_is_converted_exactly(is_full_range):
    planes = COLOURS @ np.array([[0.25, 0.5, 0.25], [-0.25, 0.5, -0.25], [-0.5, 0, 0.5]]).T
    planes = planes if is_full_range else planes * np.array([219, 224, 224]) / 255 + [16, 0, 0]
    planes = make_patches((planes + np.array([0, 128, 128])).round().astype(np.uint8))
    av_frame = av.VideoFrame.from_ndarray(np.moveaxis(planes, 2, 0).copy(), "yuv444p")
    av_frame.colorspace, av_frame.color_range = 8, 1 + is_full_range
    assert np.abs(convert_patch_centres(av_frame) - COLOURS).max() <= 2


@pytest.mark.parametrize("matrix", range(1, 18))
def test_every_colour_matrix_is_converted(matrix, caplog):
    av_frame = av.VideoFrame.from_ndarray(np.full((24, 16), 128, np.uint8), "yuv420p")
    av_frame.colorspace = matrix
    assert np.abs(convert_patch_centres(av_frame) - 130).max() <= 2
    assert ("approximate" in caplog.text) == (matrix > 9)


@pytest.mark.parametrize("pixel_format", ["gray12le", "gray16le", "gray16be"])
def test_high_bit_depth_grey_video_is_stretched(pixel_format):
    av_frame = av.VideoFrame.from_ndarray(make_patches(np.uint16([3000, 3040, 3100])), pixel_format)
    assert convert_patch_centres(av_frame)[:, 0].tolist() == [0, 102, 255]

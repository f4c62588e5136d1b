"""Still images and image directories, including high-bit-depth scaling."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from tests.video.clips import decode_frame_index, render_frame
from tests.video.reading import read_all_frames
from tracker.errors import FileError
from tracker.features.intensity import IntensityNormaliser, normalise_image
from tracker.tracking.patches import convert_frame_to_uint8
from tracker.video.images import read_image
from tracker.video.source import open_source

SHAPES = st.sampled_from([(1, 1), (1, 4), (5, 5), (4, 3, 3)])


def test_directory_is_read_in_natural_order_without_other_files(tmp_path):
    for index in range(12):
        cv2.imwrite(
            str(tmp_path / f"{'fF'[index % 2]}{index}.{['png', 'JPG'][index % 2]}"),
            render_frame(index),
        )
    for name in ("._f1.png", "Thumbs.db", "notes.txt"):
        (tmp_path / name).write_text("not an image")
    frames = read_all_frames(tmp_path, start=1, step=2, fps=10)
    assert (
        [frame.index for frame in frames]
        == [decode_frame_index(frame.image) for frame in frames]
        == [1, 3, 5, 7, 9, 11]
    )
    assert frames[-1].time_s == pytest.approx(1.1)


def test_corrupt_image_leaves_gap_and_other_sizes_are_resized(tmp_path, caplog):
    cv2.imwrite(str(tmp_path / "0.png"), render_frame(0))
    (tmp_path / "1.png").write_bytes(b"")
    cv2.imwrite(str(tmp_path / "2.png"), cv2.resize(render_frame(2), (960, 720)))
    assert [
        (frame.index, decode_frame_index(frame.image)) for frame in read_all_frames(tmp_path)
    ] == [
        (0, 0),
        (2, 2),
    ]
    assert "Frame 1 is missing" in caplog.text


@pytest.mark.parametrize(
    ("dtype", "white_level"),
    [(np.uint16, 1023), (np.uint16, 4095), (np.uint16, 65535), (np.float32, 1), (np.float32, 255)],
)
def test_high_bit_depth_image_is_scaled_by_effective_depth(tmp_path, dtype, white_level):
    grey = render_frame(1)[..., 1]
    cv2.imwrite(str(tmp_path / "a.tif"), (grey * (white_level / 255)).astype(dtype))
    assert np.abs(read_image(tmp_path / "a.tif").astype(int) - grey[..., None]).max() <= 1


def test_narrow_range_is_stretched_consistently_across_frames(tmp_path):
    for index, maximum in enumerate([7100, 7400]):
        cv2.imwrite(str(tmp_path / f"{index}.png"), np.array([[7000, 7100, maximum]], np.uint16))
    assert [frame.image[0, :, 0].tolist() for frame in read_all_frames(tmp_path)] == [
        [0, 64, 64],
        [0, 64, 255],
    ]


@pytest.mark.parametrize(
    ("dtype", "offset", "stuck_value"),
    [
        (np.uint16, 29000, 0),
        (np.uint16, 29000, 65535),
        (np.uint16, 0, 65535),
        (np.float32, 290, -1e30),
        (np.float32, 290, np.nan),
        (np.float32, 0, np.inf),
    ],
)
@pytest.mark.parametrize("position", [(0, 0), (99, 99), 0, (slice(None), 50)])
def test_stuck_pixels_do_not_affect_other_pixels(tmp_path, dtype, offset, stuck_value, position):
    """Covers the image source, the tracker's input and the feature engine's input."""
    clean = render_frame(1)[..., 1].astype(dtype) // (8 if offset == 290 else 1) + offset
    defective, valid_mask = clean.copy(), np.ones(clean.shape, bool)
    defective[position], valid_mask[position] = stuck_value, False
    for index, image in enumerate([clean, defective, clean]):
        cv2.imwrite(str(tmp_path / f"{index}.tif"), image)
    expected, levels = read_image(tmp_path / "0.tif")[..., 0], IntensityNormaliser()
    assert np.ptp(expected) == 255
    outputs = [frame.image[..., 0] for frame in read_all_frames(tmp_path)]
    outputs += [convert_frame_to_uint8(image, levels) for image in (defective, clean)]
    outputs += [255 * normalise_image(defective).clip(0, 1)]
    for image in outputs:
        assert np.abs(image.astype(float) - expected)[valid_mask].max() <= 1


def test_small_target_is_not_filtered_as_stuck_pixels():
    image = np.random.default_rng(0).integers(7000, 7010, (480, 640), np.uint16)
    image[50:53, 50:53] = 7500
    scaled = IntensityNormaliser().to_uint8(image)
    assert (scaled[51, 51], np.median(scaled) < 5) == (255, True)


@given(arrays(st.sampled_from(["?", "i1", "u2", ">u2", "i4", "u8", "f2", "f4", "f8"]), SHAPES))
def test_any_dtype_is_normalised_to_finite_values(image):
    normalised = normalise_image(image)
    assert (normalised.shape, normalised.dtype) == (image.shape, np.float32)
    assert np.isfinite(normalised).all()


def test_exif_orientation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # Orientation: rotate 90 degrees clockwise for display.
    Image.fromarray(render_frame(5)[..., ::-1]).save(tmp_path / "写真.jpg", exif=exif)
    assert decode_frame_index(np.rot90(read_image(tmp_path / "写真.jpg"))) == 5


def test_alpha_channel_is_discarded(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), cv2.cvtColor(render_frame(0), cv2.COLOR_BGR2BGRA))
    assert np.array_equal(read_image(tmp_path / "a.png"), render_frame(0))


def test_unreadable_input_error_states_cause(tmp_path):
    with pytest.raises(FileError, match="contains no images"):
        open_source(tmp_path)
    with pytest.raises(FileError, match="No such file"):
        read_image(tmp_path / "a.png")
    (tmp_path / "a.png").write_text("words")
    with pytest.raises(FileError, match="not an image"):
        open_source(tmp_path / "a.png")

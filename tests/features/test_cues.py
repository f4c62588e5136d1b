import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from tests.features import reference
from tracker import TrackerError, l2ecm_image, local_log_covariance
from tracker.features import l2ecm
from tracker.features.cues import CUE_NAMES, DEFAULT_CUES, compute_cue_planes
from tracker.kernels.stencil import apply_stencils

IMAGE = np.random.default_rng(0).integers(0, 256, (30, 41, 3), np.uint8)


@given(st.integers(1, 5), st.integers(1, 100), st.booleans())
def test_stencil_matches_scipy(height, width, absolute):
    rng = np.random.default_rng(width)
    image, weights = rng.random((height, width), np.float32), rng.random((3, 3), np.float32)
    out = np.full_like(image, np.nan)
    apply_stencils(image, weights[None] - 0.5, absolute, out[None])
    expected = ndimage.correlate(image, weights - 0.5, mode="nearest")
    np.testing.assert_allclose(out, abs(expected) if absolute else expected, atol=1e-6)


def test_derivatives_of_a_polynomial():
    y, x = np.indices((9, 9), np.float32) - 4
    image = -3 * x + 4 * y + 5 * x * x + 6 * y * y + 7 * x * y
    expected = {"Ix": -6, "|Ix|": 6, "Iy": 8, "Ixx": 10, "Iyy": 12, "Ixy": 7, "gradient": 10}
    expected |= {"Id": 2**0.5, "Ia": 7 * 2**0.5, "x": 4, "y": 4, "I": 0}
    actual = compute_cue_planes(image, list(expected))[:, 4, 4]
    np.testing.assert_allclose(actual, list(expected.values()), atol=1e-5)


def test_colours_are_read_as_bgr():
    assert compute_cue_planes(np.float32([[[1, 2, 3]]]), "RGB").ravel().tolist() == [3, 2, 1]


def test_energy_is_phase_invariant():
    wave = np.tile(np.cos(np.arange(60, dtype=np.float32)), (9, 1))
    energy = compute_cue_planes(wave, ["energy"])[0, 4, 5:-5]
    assert energy.min() > 0.5
    assert np.ptp(energy) < 1e-4


def test_all_cues_are_independent_of_band_partition(monkeypatch):
    cues = [*CUE_NAMES, "|Ix|"]
    planes = compute_cue_planes(IMAGE.astype(np.float32) / 255, cues)
    expected = local_log_covariance(np.moveaxis(planes, 0, 2), window=3)
    monkeypatch.setattr(l2ecm, "_BAND_OUTPUT_PIXELS", 1)
    np.testing.assert_allclose(l2ecm_image(IMAGE, cues, window=3), expected, atol=1e-3)


@pytest.mark.parametrize(
    "converted_image",
    [
        IMAGE.astype(np.uint16) * 257,
        IMAGE / 255,
        IMAGE.astype(np.float32),
        IMAGE.astype(np.int64),
        cv2.cvtColor(IMAGE, cv2.COLOR_BGR2BGRA),
        np.asfortranarray(IMAGE),
    ],
)
def test_result_is_independent_of_dtype_and_memory_layout(converted_image):
    actual = l2ecm_image(converted_image)
    assert (actual.shape, actual.dtype) == ((30, 41, 15), np.float32)
    np.testing.assert_allclose(actual, l2ecm_image(IMAGE), atol=1e-3)


def test_grey_equals_its_three_channel_copy():
    grey = IMAGE[..., 0]
    np.testing.assert_allclose(l2ecm_image(grey), l2ecm_image(np.dstack([grey] * 3)), atol=1e-3)


def test_non_finite_pixels_give_finite_result():
    image = IMAGE / 255
    image[3, 4], image[9, 9] = np.nan, np.inf
    assert np.isfinite(l2ecm_image(image)).all()


@pytest.mark.parametrize("cues", [["Iz"], [], "I", ["I"] * 25, [3]])
def test_invalid_cues_raise(cues):
    with pytest.raises(TrackerError, match=r"[Cc]ue"):
        l2ecm_image(IMAGE, cues)


def test_real_image_matches_reference(real_data):
    frame = cv2.VideoCapture(str(real_data / "sequences/bike/video.mp4")).read()[1][300:360, :90]
    features = np.moveaxis(compute_cue_planes(frame.astype(np.float32) / 255, DEFAULT_CUES), 0, 2)
    expected = reference.compute_local_log_covariance(features)
    np.testing.assert_allclose(l2ecm_image(frame), expected, rtol=0, atol=1e-3)

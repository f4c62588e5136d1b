import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline

from tests.recognition.reference import compute_packed_log_covariance
from tests.recognition.synthetic import render_texture, render_textures
from tracker import l2ecm_image, local_log_covariance
from tracker.errors import InputError
from tracker.features.cues import compute_cue_planes
from tracker.recognition.descriptors import compute_patch_descriptors, standardise_image
from tracker.recognition.estimators import L2ecmDescriptor
from tracker.recognition.pictures import colour_picture, get_channel_names, render_channel_sheet

CUES = ("I", "|Ix|", "Iy")


@given(st.integers(20, 45), st.integers(20, 45), st.integers(1, 3), st.integers(1, 3))
def test_patch_descriptors_match_reference(height, width, stride, grid):
    image = standardise_image(render_texture("cells", 0)[:height, :width])
    l2ecm = local_log_covariance(np.dstack(compute_cue_planes(image, CUES)), 5)[
        2:-2:stride, 2:-2:stride
    ]
    rows, columns = l2ecm.shape[0] // grid, l2ecm.shape[1] // grid
    patches = [l2ecm[i * rows :, j * columns :][:rows, :columns] for i, j in np.ndindex(grid, grid)]
    expected = [[*compute_packed_log_covariance(p, 1e-3), *p.mean(axis=(0, 1))] for p in patches]
    actual = compute_patch_descriptors(image, CUES, 5, stride, grid=grid, means=True)
    assert_allclose(actual, expected, atol=2e-3)


def test_descriptor_is_invariant_to_brightness_contrast_tint_and_dtype():
    image = render_texture("grain", 0)
    tinted = np.dstack([image / 255, image / 900, image / 400 + 0.3])
    variants = [
        image,
        tinted,
        image / 600 + 0.3,
        image.astype(np.uint16) * 257,
        np.dstack([image] * 4),
    ]
    first, *others = L2ecmDescriptor().transform(variants)
    assert_allclose(others, [first] * 4, atol=1e-3)


def test_constant_images_of_different_sizes_give_same_finite_descriptor():
    images = [np.zeros((20, 30), np.uint8), np.full((50, 9, 3), 77, np.uint8)]
    small, large = L2ecmDescriptor(grid=1).transform(images)
    assert np.isfinite(small).all()
    assert_allclose(small, large, atol=1e-3)


def test_three_principal_components_separate_textures():
    pipeline = clone(make_pipeline(L2ecmDescriptor(means=True), PCA(3), NearestCentroid()))
    pipeline.fit(*render_textures(range(5)))
    assert pipeline[1].n_features_in_ == 135
    assert pipeline.score(*render_textures(range(5, 10))) == 1


def test_gaussian_mixture_clusters_descriptors_by_texture():
    images, labels = render_textures(range(8))
    mixture = GaussianMixture(4, covariance_type="diag", random_state=0)
    clusters = make_pipeline(L2ecmDescriptor(), mixture).fit_predict(images)
    assert adjusted_rand_score(labels, clusters) == 1


def test_gaussian_mixture_segments_two_textures():
    features = l2ecm_image(
        np.hstack([render_texture("grain", 0), render_texture("weave", 0)]), window=11
    )
    pixels = features.reshape(-1, 15).astype(float)
    segments = GaussianMixture(2, random_state=0).fit_predict(pixels).reshape(64, 128)
    assert abs(segments[:, :56].mean() - segments[:, 72:].mean()) > 0.95


@pytest.mark.parametrize(
    ("settings", "message_pattern"),
    [
        ({"window": 65}, "64x64 pixels, smaller than the 65x65 window"),
        ({"grid": 0}, "`grid` must be an integer"),
        ({"stride": 1.5}, "`stride` must be an integer"),
        ({"cues": ["Iz"]}, "Iz"),
        ({"cues": ["I"] * 7}, "28 channels"),
    ],
)
def test_invalid_parameters_raise(settings, message_pattern):
    with pytest.raises(InputError, match=message_pattern):
        L2ecmDescriptor(**settings).transform([render_texture("cells", 0)])


def test_colour_picture_maps_first_cue_to_red_and_second_to_blue():
    stripes = np.tile(np.repeat([0.0, 1.0], 3), (36, 6))
    picture = colour_picture(l2ecm_image(np.hstack([stripes, stripes.T]), ["Ix", "Iy"]))
    assert_allclose(picture[18, 18, [0, 2]], [0, 255], atol=15)
    assert_allclose(picture[18, 54, [0, 2]], [255, 0], atol=15)


def test_channel_sheet_draws_each_channel_in_its_tile():
    features = np.zeros((30, 130, 3), np.float32)
    blank = render_channel_sheet(features, ["Ix", "Iy"])
    features[10, 20, 2] = 1
    changed = (render_channel_sheet(features, ["Ix", "Iy"]) != blank).any(axis=2)
    assert_array_equal(np.argwhere(changed), [[len(blank) - 20, 20]])
    assert get_channel_names(["Ix", "Iy"]) == ["Ix, Ix", "Ix, Iy", "Iy, Iy"]

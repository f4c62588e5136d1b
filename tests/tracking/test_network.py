"""The network's kernels against reference implementations."""

from inspect import isfunction
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba import njit
from numpy.testing import assert_allclose
from scipy.special import softmax

from tests.tracking import reference_network
from tracker.evaluation.scenes import Scene
from tracker.kernels import layers
from tracker.tracking import network
from tracker.tracking.cells import compute_cells
from tracker.tracking.centre_box import CentreBox
from tracker.tracking.patches import sample
from tracker.tracking.search_region import REGION_PX, get_region_bounds
from tracker.tracking.target import TargetModel

# The layers are subroutines, so Python can call them only through a wrapper.
kernels = SimpleNamespace(
    **{name: njit(function) for name, function in vars(layers).items() if isfunction(function)}
)
seeds = st.integers(0, 2**16)


def sample_normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


@given(seeds, st.integers(1, 7), st.integers(1, 3), st.integers(1, 40), st.integers(1, 3))
def test_add_convolution(seed, side, dilation, channel_count, groups):
    image = sample_normal(seed, side, side, channel_count).clip(0)
    weights = sample_normal(1, 3, groups, channel_count, 3, 32)
    out = sample_normal(2, side * side, groups * 32)
    padded, expected = np.pad(image, [(dilation,) * 2] * 2 + [(0, 0)]), out.copy()
    for y, x in np.ndindex(3, 3):
        shifted = padded[y * dilation :, x * dilation :][:side, :side].reshape(-1, channel_count)
        expected += shifted @ np.hstack(weights[y, :, :, x])
    taps = weights.reshape(3, groups, channel_count, -1)
    kernels.add_convolution(image.reshape(-1, channel_count), taps, dilation, out)
    assert_allclose(out, expected, atol=1e-3)


@given(seeds, st.integers(1, 9), st.integers(1, 40))
def test_pointwise_layers(seed, pixels, channel_count):
    image = sample_normal(seed, pixels, channel_count)
    weights = sample_normal(1, channel_count + 1, 96)
    scaling = sample_normal(2, 2, 96)
    out = kernels.apply_linear(image, weights)
    assert_allclose(out, image @ weights[:-1] + weights[-1], atol=1e-4)
    assert_allclose(
        kernels.apply_scaled_relu(out, scaling), (out * scaling[0] + scaling[1]).clip(0), atol=1e-5
    )
    keys = out[:, 32:].reshape(pixels, 2, 32).transpose(1, 0, 2)
    expected = keys / np.linalg.norm(keys, axis=2, keepdims=True)
    assert_allclose(kernels.normalise_keys(out, 2), expected, atol=1e-5)


@given(seeds, st.integers(1, 64), st.floats(1, 48))
def test_attention(seed, count, logit_scale):
    queries = sample_normal(seed, 5, 8)
    keys = sample_normal(seed + 1, 8, 64)
    values = sample_normal(2, count, 32)
    queries /= np.linalg.norm(queries, axis=1, keepdims=True)
    keys /= np.linalg.norm(keys, axis=0)
    # Each query has a key with a non-negative similarity.
    queries[:] *= np.sign(queries @ keys[:, :1])
    bias = np.where(np.arange(64) < count, sample_normal(3, 5, 64), -np.inf)
    attended = kernels.apply_attention(queries, keys, logit_scale, bias, values)
    weights = softmax(logit_scale * queries @ keys + bias, 1)[:, :count]
    assert_allclose(attended, weights @ values, atol=2e-3)
    assert_allclose(kernels.softmax_columns(values * 30), softmax(values * 30, 0), atol=1e-4)


@given(seeds)
@settings(max_examples=3)
def test_network_matches_numpy_reference(seed):
    scene, rng = Scene(seed=seed), np.random.default_rng(seed)
    region = get_region_bounds(CentreBox.from_box(scene.first_box))
    cells = [
        compute_cells(sample(scene.render_frame(k), region, REGION_PX, REGION_PX)).features
        for k in (0, 2, 3)
    ]
    edges = rng.normal((-0.5, -0.5, 0.5, 0.5), 0.1, (2, 4)).astype(np.float32)
    colours = rng.uniform(-1, 1, (100, 32)).astype(np.float32)
    *template_tokens, tokens = map(network.embed_cells, cells)
    templates = tuple(map(network.create_template, template_tokens, edges, strict=True))
    expected = reference_network.run_inference(
        cells[2], zip(cells[:2], edges, strict=True), colours
    )
    assert_allclose(
        np.hstack(network.run_inference(tokens, templates, colours)), expected, atol=0.01
    )


@pytest.mark.parametrize("error", np.vstack([np.eye(4), -np.eye(4)]) * 0.12)
def test_network_corrects_small_box_error(error):
    scene = Scene()
    frame, box = scene.render_frame(0), CentreBox.from_box(scene.first_box)
    perturbed_box = box.translate(*error[:2]).scale(*np.exp(error[2:]))
    observation = TargetModel(frame, box).evaluate_candidate(cv2.blur(frame, (3, 3)), perturbed_box)
    assert_allclose(np.subtract(observation.box, box) / np.tile(box[2:], 2), 0, atol=0.09)
    assert observation.log_odds > 2

"""The hybrid tracker's kernels and components, against reference implementations."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit
from numpy.testing import assert_allclose

from tracker import spd
from tracker.kernels import spectra
from tracker.kernels.alignment import compute_alignment_step
from tracker.kernels.cells import compute_cues_and_colours, normalise_contrast
from tracker.kernels.colours import update_histograms
from tracker.kernels.spectra import compute_windowed_spectrum, correlate_spectra, update_filter
from tracker.tracking import correlation_filter
from tracker.tracking.centre_box import CentreBox
from tracker.tracking.colour_model import ColourHistogramModel, compute_colour_maps
from tracker.tracking.patches import sample
from tracker.tracking.peaks import find_peak
from tracker.tracking.reacquisition_gate import ReacquisitionGate
from tracker.tracking.template_aligner import TemplateAligner

seeds = st.integers(0, 2**16)
transform_planes, invert_spectrum = njit(spectra.transform_planes), njit(spectra.invert_spectrum)
FORWARD = correlation_filter._get_forward_transform()
INVERSE = correlation_filter._get_inverse_transform(32, 1.0)


def sample_normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def convert_to_complex(spectrum):
    return spectrum[..., :32] + 1j * spectrum[..., 32:]


@given(seeds)
def test_spectra_match_numpy_and_invert(seed):
    spectrum = np.fft.fft2(sample_normal(seed, 3, 32, 32))
    spectrum[:, 16] = spectrum[:, :, 16] = 0
    planes = np.fft.ifft2(spectrum).real.astype(np.float32, order="C")
    actual = transform_planes(planes, FORWARD)
    centring_phase = np.exp(2j * np.pi * np.fft.fftfreq(32) * 15.5)
    expected = spectrum * centring_phase * centring_phase[:, None]
    assert_allclose(convert_to_complex(actual), expected[:, :16], atol=1e-3)
    assert_allclose(invert_spectrum(actual, INVERSE), planes, atol=1e-4)


@given(seeds)
def test_compute_windowed_spectrum(seed):
    planes = sample_normal(seed, 3, 32, 32) + 5
    factors = sample_normal(0, 3)
    window = correlation_filter._HANN_WINDOW
    means = np.average(planes, (1, 2), window, keepdims=True)
    windowed = (planes - means) * window * factors[:, None, None]
    expected = transform_planes(windowed / np.sqrt((windowed**2).sum() + 9), FORWARD)
    assert_allclose(
        compute_windowed_spectrum(planes, window, factors, 9.0, FORWARD), expected, atol=1e-3
    )


@given(seeds)
def test_correlate_spectra(seed):
    (example, weights), factors = sample_normal(seed, 2, 5, 16, 64), sample_normal(0, 63, 63)
    product = (convert_to_complex(example) * convert_to_complex(weights).conj()).sum(
        axis=0, keepdims=True
    )
    inverse = correlation_filter._get_inverse_transform(63, 0.5)
    expected = invert_spectrum(np.concatenate([product.real, product.imag], 2), inverse)[0]
    actual = correlate_spectra(example, weights, inverse, 0.3, factors)
    assert_allclose(actual, (expected + 0.3) * factors, atol=1e-4)


@given(seeds)
def test_full_rate_update_reproduces_label(seed):
    example, weights = (
        transform_planes(planes, FORWARD) for planes in sample_normal(seed, 2, 5, 32, 32)
    )
    label_factors = sample_normal(seed + 1, 2, 32)
    weights = update_filter(weights / 1024, example, label_factors, 1e-6, 1.0, FORWARD, INVERSE)
    response = (convert_to_complex(example) * convert_to_complex(weights).conj()).sum(axis=0)
    label = transform_planes(np.outer(label_factors[1], label_factors[0])[None], FORWARD)
    assert_allclose(response, convert_to_complex(label)[0], atol=1e-2)


@given(st.integers(-6, 6), st.integers(-6, 6))
def test_filter_recovers_translation(x, y):
    features = sample_normal(0, 17, 32, 32)
    trained_filter = correlation_filter.CorrelationFilter(
        correlation_filter.compute_spectrum(features)
    )
    shifted = correlation_filter.compute_spectrum(np.roll(features, (y, x), (1, 2)))
    response = trained_filter.compute_response(shifted, 0.0, np.ones((63, 63), np.float32))
    assert_allclose(find_peak(response)[:2], (2 * x, 2 * y), atol=0.4)


@given(seeds, st.floats(0, 1))
def test_update_histograms(seed, rate):
    rng = np.random.default_rng(seed)
    bins, histograms = rng.integers(0, 9, (12, 12), np.uint16), rng.random((2, 9), np.float32)
    edges = np.float32([*rng.uniform(-0.8, -0.3, 2), *rng.uniform(0.3, 0.8, 2)])
    positions = np.dstack(np.indices((12, 12))[::-1]) / 6 - 11 / 12
    squares = ((positions - (edges[:2] + edges[2:]) / 2) / ((edges[2:] - edges[:2]) / 2)) ** 2
    inside = squares.max(axis=2) < 1
    weights = inside * (1 - 0.7 * squares.sum(axis=2)).clip(0), ~inside
    counts = np.array([np.bincount(bins.ravel(), w.ravel() / w.sum(), 9) for w in weights])
    foreground, background = expected = histograms + rate * (counts - histograms)
    scores = np.empty(9, np.float32)
    update_histograms(bins, edges, rate, histograms, scores)
    assert_allclose(histograms, expected, atol=1e-5)
    assert_allclose(scores, (foreground - background) / (foreground + background + 2e-4), atol=1e-4)


def test_colour_scores_agree_for_cells_and_pixels():
    patch = np.random.default_rng(0).integers(0, 256, (80, 80, 3), np.uint8)
    bins = ((patch // 16) @ [256, 16, 1]).astype(np.uint16)
    colour_model = ColourHistogramModel(bins, np.float32([-0.5, -0.5, 0.5, 0.5]))
    assert_allclose(colour_model.score_pixels(patch), colour_model.scores[bins])
    by_cell = (
        colour_model.scores[bins]
        .reshape(10, 4, 2, 10, 4, 2)
        .mean(axis=(2, 5))
        .transpose(0, 2, 1, 3)
    )
    assert_allclose(
        compute_colour_maps([colour_model], bins), by_cell.reshape(10, 10, 16), atol=1e-6
    )


@given(seeds, st.sampled_from([9, 28, 32]))
def test_alignment_step_matches_least_squares(seed, side):
    patches = np.random.default_rng(seed).integers(0, 256, (2, side, side, 3), np.uint8)
    centred = patches - patches.mean(axis=(1, 2), keepdims=True)
    current, reference = centred / np.sqrt(centred.var(axis=(1, 2, 3), keepdims=True) + 20)
    gradient_y, gradient_x = np.gradient((current + reference) / 2, axis=(0, 1))
    v, u = (np.indices((side, side, 1))[:2] - (side - 1) / 2) / side
    columns = (
        gradient_x,
        gradient_y,
        gradient_x * u + gradient_y * v,
        gradient_y * u - gradient_x * v,
        reference - current,
    )
    *jacobian, errors = (column[1:-1, 1:-1].ravel() for column in columns)
    damped = np.vstack([np.transpose(jacobian), np.eye(4) * (1e-3 * len(errors)) ** 0.5])
    expected, (residual,), *_ = np.linalg.lstsq(damped, np.r_[errors, np.zeros(4)])
    *step, mean_residual = compute_alignment_step(*patches, 20.0)
    assert_allclose(
        [*np.multiply(step, side), mean_residual], [*expected, residual / len(errors)], atol=1e-4
    )


@given(st.floats(-1, 1), st.floats(-1, 1), st.floats(0.97, 1.03), st.floats(-0.05, 0.05))
def test_aligner_recovers_box(x, y, scale, angle):
    frame = cv2.resize(np.random.default_rng(0).integers(0, 256, (12, 12, 3), np.uint8), (128, 128))
    box = CentreBox(64, 64, 40, 40)
    rotated = sample(frame, CentreBox(64, 64, 128, 128), 128, 128, angle)
    alignment = TemplateAligner(frame, box, False).align_box(
        rotated, CentreBox(64 + x, 64 + y, 40 * scale, 40 * scale), 0
    )
    assert alignment.can_skip_inference
    assert_allclose(alignment.box, box, atol=0.25)


@pytest.mark.parametrize(("is_stable", "peak_response"), [(True, 0.9), (True, 0.2), (False, 0.9)])
def test_strong_peak_skips_inference_once(is_stable, peak_response):
    frame, changed = np.random.default_rng(0).integers(0, 256, (2, 128, 128, 3), np.uint8)
    aligner = TemplateAligner(frame, box := CentreBox(64, 64, 40, 40), is_stable)
    skipped = [aligner.align_box(changed, box, peak_response).can_skip_inference for _ in range(2)]
    assert skipped == [is_stable and peak_response > 0.5, False]


def update_gate(gate, log_odds, elapsed, count):
    """Return the gate after `count` equal observations, and whether each passed."""
    passed = []
    for _ in range(count):
        gate = gate.update(log_odds, elapsed)
        passed.append(not gate.is_active)
    return gate, passed


def test_reacquisition_threshold_starts_near_mean_and_decays():
    gate, passed = update_gate(ReacquisitionGate(3.0), 3.0, 1, 40)
    assert all(passed)
    gate, passed = update_gate(gate, 1.0, 1, 1)
    assert passed == [True]  # The gate is inactive on an unbroken track.
    gate = gate.activate()
    assert gate.is_full_recovery(3.0)
    assert not gate.is_full_recovery(1.0)
    gate, passed = update_gate(gate, 1.0, 5, 40)
    assert passed == sorted(passed)
    assert 3 < passed.index(True) < 30
    _, passed = update_gate(gate.activate(), -0.5, 50, 40)
    assert not any(passed)


@given(seeds, st.integers(1, 5))
def test_normalise_contrast(seed, n):
    size = n * (n + 1) // 2
    planes = sample_normal(seed, size + n, 64)
    logs, means = spd.unvectorise(planes[:size].T), planes[size:].T
    mean_log_variance = np.trace(logs, axis1=1, axis2=2)[:, None] / n
    logs = spd.vectorise(logs - 0.7 * mean_log_variance[..., None] * np.eye(n))
    means = (
        2 * means / np.sqrt((means**2).sum(axis=1, keepdims=True) + n * np.exp(mean_log_variance))
    )
    normalise_contrast(planes, n, 0.3, 2.0)
    assert_allclose(planes.T, np.hstack([logs, means]), atol=1e-5)


@given(seeds, st.sampled_from([128, 160]))
def test_compute_cues_and_colours(seed, side):
    patch = np.random.default_rng(seed).integers(0, 256, (side, side, 3), np.uint8)
    stencils, colour_matrix = sample_normal(0, 2, 3, 3), sample_normal(1, 3, 3)
    planes = np.empty((3, side // 4, side // 4), np.float32)
    cues, bins = compute_cues_and_colours(patch, stencils, colour_matrix, planes)
    grey = cv2.cvtColor(patch, cv2.COLOR_BGR2GRAY).astype(np.float32)
    expected = [
        abs(cv2.filter2D(grey, -1, stencil, borderType=cv2.BORDER_REPLICATE))
        for stencil in stencils
    ]
    assert_allclose(cues, expected, atol=1e-3)
    halved = (patch.reshape(side // 2, 2, -1, 2, 3).sum(axis=(1, 3)) + 2) // 4
    assert_allclose(bins, (halved // 16) @ [256, 16, 1])
    sums = halved.reshape(side // 4, 2, -1, 2, 3).sum(axis=(1, 3))
    assert_allclose(planes.transpose(1, 2, 0), sums @ colour_matrix.T, atol=1e-3)


@pytest.mark.parametrize("side", [8, 32, 128])
def test_patch_is_sampled_at_pixel_centres(side):
    ramp = np.tile(np.arange(256, dtype=np.uint8), (256, 1))
    patch = sample(ramp, CentreBox(100.25, 128, side, side), 16, 16)
    centres = 100.25 + (np.arange(16) - 7.5) * side / 16
    assert_allclose(patch[8, :, 0], centres - 0.5, atol=0.8)


@given(st.floats(-3, 3), st.floats(-2, 2))
def test_find_peak_is_exact_for_paraboloid(x, y):
    rows, columns = np.mgrid[-3:4, -4:5]
    assert_allclose(find_peak(-((columns - x) ** 2) - (rows - y) ** 2)[:2], (x, y), atol=1e-6)

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.features import reference
from tracker import TrackerError, local_log_covariance, spd
from tracker.features import l2ecm
from tracker.features.windows import Windows, compute_window_statistics, make_inner_windows

TOLERANCE = {np.float32: 1e-3, np.float64: 1e-7}
precisions = st.sampled_from(list(TOLERANCE))
seeds = st.integers(0, 2**16)


def assert_matches_reference(features, window=7, stride=1, epsilon=1e-3, atol=None):
    actual = local_log_covariance(features, window, stride, epsilon)
    expected = reference.compute_local_log_covariance(features, window, epsilon)[::stride, ::stride]
    assert actual.dtype == features.dtype
    np.testing.assert_allclose(
        actual, expected, rtol=0, atol=atol or TOLERANCE[features.dtype.type]
    )


@given(
    seeds,
    st.tuples(st.integers(1, 12), st.integers(1, 70), st.integers(1, 6)),
    st.integers(1, 80),
    st.integers(1, 9),
    precisions,
)
def test_any_shape_window_and_stride(seed, shape, window, stride, dtype):
    assert_matches_reference(np.random.default_rng(seed).random(shape, dtype), window, stride)


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("n", range(1, 25))
def test_every_matrix_size(n, dtype):
    assert_matches_reference(np.random.default_rng(n).random((5, 8, n), dtype), window=5)


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("level", [0, 1, 255, 65535])
def test_constant_patches_adjacent_to_texture(level, dtype):
    features = np.random.default_rng(0).random((24, 40, 3), dtype) * level
    features[10:, 15:] = level
    flat = local_log_covariance(features)[14:, 19:]
    expected = spd.vectorise(np.log(1e-3) * np.eye(3))
    np.testing.assert_allclose(flat, np.broadcast_to(expected, flat.shape), atol=1e-2)


@pytest.mark.parametrize("dtype", TOLERANCE)
def test_repeated_eigenvalues(dtype):
    y, x = np.indices((12, 12))
    assert_matches_reference(np.dstack([x % 2, y % 2, (x + y) % 2]).astype(dtype), window=4)


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("scale", [1, 255])
def test_linearly_dependent_cues(scale, dtype):
    grey, other = np.random.default_rng(0).random((2, 10, 20), dtype) * scale
    assert_matches_reference(np.dstack([grey, grey, grey, other, grey + other]), atol=1e-3)


@given(seeds, precisions)
def test_cues_of_very_different_scale_and_offset(seed, dtype):
    rng = np.random.default_rng(seed)
    features = rng.random((8, 9, 4)) * 10.0 ** rng.integers(-4, 4, 4) + 1e4
    assert_matches_reference(features.astype(dtype), atol=1e-3)


@given(seeds, st.integers(-35, 35), st.sampled_from([0, 1e-12, 1e-3, 1e6]), precisions)
def test_result_is_finite_at_any_scale(seed, exponent, epsilon, dtype):
    features = np.random.default_rng(seed).integers(0, 2, (6, 9, 4)) * 10.0**exponent
    assert np.isfinite(local_log_covariance(features.astype(dtype), 2, 1, epsilon)).all()


@given(seeds, st.floats(-2.5, 1), st.integers(1, 8))
def test_rational_approximation_at_any_condition_number(seed, exponent, n):
    rng = np.random.default_rng(seed)
    features = rng.random((4, 9, n)) @ rng.normal(size=(n, n)) * 10**exponent
    assert_matches_reference(features.astype(np.float32), window=3, atol=3e-4)


@given(seeds, st.floats(5, 9))
def test_result_is_finite_when_rounding_error_exceeds_epsilon(seed, exponent):
    features = np.random.default_rng(seed).random((12, 200, 3), np.float32) * 10**exponent
    features[4:] = features[0, 0]
    assert np.isfinite(local_log_covariance(features, 3)).all()


@given(seeds)
def test_distances_are_invariant_to_cue_rotation(seed):
    rng = np.random.default_rng(seed)
    features, rotation = rng.random((6, 6, 4)), np.linalg.qr(rng.normal(size=(4, 4)))[0]
    before, after = local_log_covariance(features), local_log_covariance(features @ rotation)
    np.testing.assert_allclose(
        np.linalg.norm(before - before[0, 0], axis=2),
        np.linalg.norm(after - after[0, 0], axis=2),
        atol=1e-9,
    )


@pytest.mark.parametrize(("window", "stride"), [(3, 1), (4, 3), (2, 5)])
def test_result_is_independent_of_bands_and_thread_count(monkeypatch, window, stride):
    monkeypatch.setattr(l2ecm, "_BAND_OUTPUT_PIXELS", 1)
    features = np.random.default_rng(0).random((41, 9, 3), np.float32)
    assert_matches_reference(features, window, stride)
    results = []
    for threads in (1, 3):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        results.append(local_log_covariance(features, window, stride))
    monkeypatch.undo()
    np.testing.assert_array_equal(*results)


def test_views_read_only_arrays_and_integers():
    features = np.random.default_rng(0).integers(0, 256, (20, 20, 3), np.uint8)
    view = features[::-2, ::2, ::-1]
    view.flags.writeable = False
    expected = local_log_covariance(view.astype(np.float32))
    np.testing.assert_array_equal(local_log_covariance(view), expected)


@given(seeds, st.tuples(*[st.integers(1, 9)] * 4))
def test_window_statistics_with_means_and_relative_epsilon(seed, geometry):
    height, width, stride_y, stride_x = geometry
    planes = np.random.default_rng(seed).random((3, 11, 37))
    windows, shape = make_inner_windows(planes, (height, width), (stride_y, stride_x))
    actual = compute_window_statistics(
        planes, windows, shape, epsilon=1e-4, relative_epsilon=0.1, means=True
    )
    planar = compute_window_statistics(
        planes, windows, shape, epsilon=1e-4, relative_epsilon=0.1, means=True, planar=True
    )
    np.testing.assert_array_equal(planar.transpose(1, 2, 0), actual)
    for row, column in np.ndindex(shape):
        block = (
            planes[:, row * stride_y :, column * stride_x :][:, :height, :width].reshape(3, -1).T
        )
        expected = [*reference.compute_log_covariance(block, 1e-4, 0.1), *block.mean(axis=0)]
        np.testing.assert_allclose(actual[row, column], expected, atol=1e-8)


def test_covariance_without_the_logarithm():
    planes = np.random.default_rng(0).random((3, 5, 6))
    actual = compute_window_statistics(
        planes, Windows(0, 0, 5, 6, 1, 1), (1, 1), epsilon=0, log=False
    )
    np.testing.assert_allclose(
        actual[0, 0], spd.vectorise(np.cov(planes.reshape(3, -1), bias=True))
    )


@pytest.mark.parametrize(
    ("features", "options", "message_pattern"),
    [
        (np.zeros((4, 4)), {}, "shape"),
        (np.zeros((0, 4, 2)), {}, "shape"),
        (np.zeros((4, 4, 2), complex), {}, "real"),
        (np.zeros((4, 4, 25)), {}, "24"),
        (np.full((4, 4, 2), np.nan), {}, "finite"),
        (np.full((4, 4, 2), np.inf), {}, "finite"),
        (np.zeros((4, 4, 2)), {"window": 0}, "window"),
        (np.zeros((4, 4, 2)), {"stride": 1.5}, "stride"),
        (np.zeros((4, 4, 2)), {"epsilon": -1}, "epsilon"),
        (np.broadcast_to(0.0, (9000, 9000, 24)), {}, "GiB"),
    ],
)
def test_invalid_input_raises(features, options, message_pattern):
    with pytest.raises(TrackerError, match=message_pattern):
        local_log_covariance(features, **options)


@pytest.mark.parametrize("window", [3, 7, 15, 31])
def test_coordinate_cues_mixed_with_low_variance_cues(window):
    y, x = np.mgrid[:33, :40]
    texture = np.random.default_rng(0).random((33, 40, 3)) * (0.01, 0.1, 1)
    features = np.dstack([texture, x, y, x / 40 + texture[..., 0]]).astype(np.float32)
    assert_matches_reference(features, window, atol=3e-4)

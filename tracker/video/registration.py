"""Estimates camera motion by registering each frame's background to a keyframe.

Corners of the keyframe are tracked with pyramidal Lucas-Kanade, and a similarity or a homography
is fitted with RANSAC. Error accumulates only when the keyframe is replaced, not on every frame.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import cv2
import numpy as np

IMAGE_AREA_PX = 480 * 270
"""The image area to which frames should be resized; all lengths below assume it."""
CELL_SIDE_PX = 24
"""Each cell contributes one corner, so that a region's weight is its area and not its contrast."""
MIN_CORNER_RESPONSE = 0.15
"""The smaller eigenvalue of the mean gradient covariance, in squared 8-bit levels per pixel."""
MIN_LEVEL_RANGE = 4
MIN_EIGENVALUE_RATIO = 0.1
"""Excludes points on an edge, whose motion along it cannot be observed."""
PATCH_SIDE_PX, PYRAMID_LEVELS = 15, 3
NORMALISATION_SIDE_PX = 25
MIN_PATCH_CORRELATION = 0.7
MAX_RESIDUAL_PX = 2.0
MIN_INLIER_COUNT, MIN_INLIER_FRACTION = 10, 0.5
MIN_COVERAGE = 0.05
"""The fraction of the image inside the convex hull of the inliers."""
WIDESPREAD_COVERAGE, WIDESPREAD_WIDTH_FRACTION = 0.3, 0.75
"""The second admits a strip of ground under a plain sky."""
KEYFRAME_MATCH_FRACTION = 0.6
"""The keyframe is replaced when a smaller fraction of its corners is matched."""
MAX_HOMOGRAPHY_ERROR_RATIO = 0.7
"""A homography extrapolates badly, so it must reduce the squared error to this fraction."""
STATIONARY_TOLERANCE_PX, STATIONARY_SAMPLE_COUNT = 0.15, 24
MIN_DIRECTION_COHERENCE = 0.6
"""The length of the mean unit displacement."""
IDENTITY = np.eye(3)
IDENTITY.flags.writeable = False


class Registration(NamedTuple):
    """The camera's pose on one frame.

    Attributes:
        homography: (3, 3) from the frame's pixel indices to those of the first registered frame.
        is_widespread: Whether the inliers span too much of the image to be one object.
    """

    homography: np.ndarray
    is_widespread: bool


class _Keyframe(NamedTuple):
    frame_index: int
    image: np.ndarray
    corners: np.ndarray
    registration: Registration


class _Match(NamedTuple):
    to_keyframe: np.ndarray
    inliers: np.ndarray
    """(n, 2), and empty if the matched corners have no single motion."""
    matched_fraction: float


class BackgroundRegistrar:
    """Registers consecutive frames, in constant time and memory per frame.

    Args:
        get_mask: Returns a frame index's (height, width) uint8 mask, nonzero on the background.
    """

    def __init__(self, get_mask: Callable[[int], np.ndarray]) -> None:
        self._get_mask = get_mask
        self._keyframe: _Keyframe | None = None
        self._first_keyframe: _Keyframe
        self._to_keyframe = self._last_step = IDENTITY
        self._previous: tuple[int, np.ndarray, Registration]

    def register_frame(self, frame_index: int, image: np.ndarray) -> Registration | None:
        """Register the next frame, which may be earlier or later than the previous one.

        Args:
            frame_index: Passed to `get_mask`.
            image: (height, width) uint8, with square pixels and no lens distortion.

        Returns:
            None if the background has too little texture, does not match the last registered
            frame, or has no single motion.
        """
        if self._keyframe is None:
            self._previous = frame_index, image, Registration(IDENTITY, False)
            if not self._replace_keyframe():
                return None
            assert self._keyframe
            self._first_keyframe = self._keyframe
            return self._previous[2]
        normalised = _normalise_contrast(image)
        # Returning to the first keyframe removes drift, as after an object has filled the image.
        if _is_stationary(self._first_keyframe, normalised):
            self._keyframe, self._to_keyframe = self._first_keyframe, IDENTITY
        match = self._match_frame(normalised)
        if match is None and self._keyframe.frame_index != self._previous[0]:
            match = self._match_frame(normalised) if self._replace_keyframe() else None
        if match is None or not len(match.inliers):
            self._last_step = IDENTITY
            return None
        homography = self._keyframe.registration.homography @ match.to_keyframe
        homography /= np.cbrt(np.linalg.det(homography))
        registration = Registration(homography, _is_widespread(match.inliers, image))
        self._last_step = np.linalg.solve(self._to_keyframe, match.to_keyframe)
        self._to_keyframe, self._previous = match.to_keyframe, (frame_index, image, registration)
        if match.matched_fraction < KEYFRAME_MATCH_FRACTION:
            self._replace_keyframe()
        return registration

    def _replace_keyframe(self) -> bool:
        """Make the last registered frame the keyframe, if it has enough corners."""
        frame_index, image, registration = self._previous
        if np.ptp(image) < MIN_LEVEL_RANGE:  # Avoids the cost of the mask and the detector.
            return False
        corners = _detect_corners(image, self._get_mask(frame_index))
        if len(corners) < MIN_INLIER_COUNT:
            return False
        self._keyframe = _Keyframe(frame_index, _normalise_contrast(image), corners, registration)
        self._to_keyframe = IDENTITY
        return True

    def _match_frame(self, normalised: np.ndarray) -> _Match | None:
        """Return None if too few corners match, and no inliers if their motions disagree."""
        assert self._keyframe
        match = None
        if self._to_keyframe is IDENTITY and _is_stationary(self._keyframe, normalised):
            return _Match(IDENTITY, self._keyframe.corners, 1.0)
        for prediction in self._generate_predictions(normalised):
            match = _match_keyframe(self._keyframe, normalised, prediction) or match
            if match and len(match.inliers):
                break
        return match

    def _generate_predictions(self, normalised: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the constant-velocity prediction, then one that allows any shift."""
        yield self._to_keyframe @ self._last_step
        previous = _normalise_contrast(self._previous[1])
        (dx, dy), _ = cv2.phaseCorrelate(np.float32(normalised), np.float32(previous))  # type: ignore[call-overload]
        yield self._to_keyframe @ np.array([[1, 0, dx], [0, 1, dy], [0, 0, 1]])


def has_background_moved(previous: np.ndarray, image: np.ndarray, mask: np.ndarray) -> bool:
    """Detect a background that moves although it cannot be registered, as with parallax.

    Args:
        previous: (height, width) uint8.
        image: The next frame.
        mask: Nonzero on the background of `previous`.

    Returns:
        Whether widespread corners move in a common direction, and few others are stationary.
    """
    corners = _detect_corners(previous, mask)
    if len(corners) < MIN_INLIER_COUNT:
        return False
    images = _normalise_contrast(previous), _normalise_contrast(image)
    positions, is_found = _track_corners(*images, corners, PYRAMID_LEVELS)
    displacements = (positions - corners)[is_found] @ (1, 1j)
    is_displaced = abs(displacements) > 2 * STATIONARY_TOLERANCE_PX
    if not _is_widespread(corners[is_found][is_displaced], image) or is_displaced.mean() < 0.8:
        return False
    # Independent objects, such as cells on a plain background, have no common direction.
    return bool(abs(np.sign(displacements).mean()) > MIN_DIRECTION_COHERENCE)


def apply_homography(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Map points by one homography, or each by its own.

    Args:
        homography: (3, 3) or (n, 3, 3).
        points: (n, 2) of x and y.

    Returns:
        (n, 2), which is NaN where the homogeneous coordinate is not positive.
    """
    homogeneous = np.matvec(homography[..., :2], points) + homography[..., 2]
    return homogeneous[:, :2] / np.where(homogeneous[:, 2:] > 0, homogeneous[:, 2:], np.nan)


def _normalise_contrast(image: np.ndarray) -> np.ndarray:
    """Remove the local mean and gain, because Lucas-Kanade assumes constant brightness."""
    window = NORMALISATION_SIDE_PX, NORMALISATION_SIDE_PX
    detail = image - cv2.boxFilter(image, cv2.CV_32F, window)
    detail /= cv2.blur(np.abs(detail), window) + 1
    return cv2.addWeighted(detail, 30, detail, 0, 128, dtype=cv2.CV_8U)


def _detect_corners(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the (n, 2) strongest corner of each cell whose patch lies inside `mask`."""
    eigenvalues = cv2.cornerEigenValsAndVecs(image, PATCH_SIDE_PX, 3)[..., :2] * 255**2 / 4
    larger, response = eigenvalues[..., 0], eigenvalues[..., 1].copy()
    response[response < MIN_EIGENVALUE_RATIO * larger] = 0
    kernel = np.ones((PATCH_SIDE_PX + 2,) * 2, np.uint8)
    response[cv2.erode(mask, kernel, borderType=cv2.BORDER_CONSTANT, borderValue=(0,)) == 0] = 0
    side = CELL_SIDE_PX
    response = np.pad(response, [(0, -length % side) for length in response.shape])
    blocks = response.reshape(len(response) // side, side, -1, side).swapaxes(1, 2)
    cells = blocks.reshape(*blocks.shape[:2], -1)
    rows, columns = np.nonzero(cells.max(axis=2) > MIN_CORNER_RESPONSE)
    y, x = np.divmod(cells[rows, columns].argmax(axis=1), side)
    return np.c_[columns * side + x, rows * side + y].astype(np.float32)


def _track_corners(
    keyframe_image: np.ndarray, image: np.ndarray, corners: np.ndarray, level_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (n, 2) positions of `corners` in `image`, and the (n,) mask of those found."""
    positions, status, _ = cv2.calcOpticalFlowPyrLK(
        keyframe_image, image, corners, None, winSize=(PATCH_SIDE_PX,) * 2, maxLevel=level_count
    )
    positions = positions.reshape(-1, 2)
    first, second = _sample_patches(keyframe_image, corners), _sample_patches(image, positions)
    return positions, (status.ravel() > 0) & (np.vecdot(first, second) > MIN_PATCH_CORRELATION)


def _sample_patches(image: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return one row per centre, with zero mean and unit norm."""
    offsets = np.indices((PATCH_SIDE_PX,) * 2).reshape(2, -1).T - PATCH_SIDE_PX // 2
    coordinates = (centres[:, None] + offsets).astype(np.float32)
    patches = cv2.remap(image, coordinates, None, cv2.INTER_LINEAR).astype(np.float32)
    patches -= patches.mean(axis=1, keepdims=True)
    return patches / (np.linalg.norm(patches, axis=1, keepdims=True) + 1e-6)


def _is_stationary(keyframe: _Keyframe, image: np.ndarray) -> bool:
    """Test a sample of the corners, which makes a still camera cheap and free of drift."""
    corners = keyframe.corners[:: max(len(keyframe.corners) // STATIONARY_SAMPLE_COUNT, 1)].copy()
    positions, is_found = _track_corners(keyframe.image, image, corners, 0)
    distances = np.linalg.norm(positions - corners, axis=1)
    return bool(np.mean(is_found & (distances < STATIONARY_TOLERANCE_PX)) > 0.6)


def _match_keyframe(
    keyframe: _Keyframe, image: np.ndarray, prediction: np.ndarray
) -> _Match | None:
    size = np.array(image.shape[::-1])
    # Warping removes the rotation and zoom, which Lucas-Kanade does not model.
    warped = cv2.warpPerspective(image, prediction, size.tolist(), borderValue=(128,))
    positions, is_found = _track_corners(keyframe.image, warped, keyframe.corners, PYRAMID_LEVELS)
    points = apply_homography(np.linalg.inv(prediction), positions)
    is_found &= (np.abs(points - (size - 1) / 2) < (size - PATCH_SIDE_PX) / 2).all(axis=1)
    if is_found.sum() < MIN_INLIER_COUNT:
        return None
    points, corners = points[is_found], keyframe.corners[is_found].astype(float)
    homography, is_inlier = _fit_motion(points, corners)
    coverage = _compute_coverage(points[is_inlier], image)
    # A large foreground object can outnumber the background, but does not surround it.
    residuals = np.linalg.norm(apply_homography(homography, points) - corners, axis=1)
    noise_px = np.fmin(np.quantile(residuals, 0.25), MAX_RESIDUAL_PX / 4)
    tolerance_px = max(2 * STATIONARY_TOLERANCE_PX, 1.5 * noise_px)
    is_fixed = np.linalg.norm(points - corners, axis=1) < tolerance_px
    fixed_coverage = _compute_coverage(points[is_fixed], image)
    if is_fixed.mean() > 1 / 4 and fixed_coverage >= max(coverage / 2, MIN_COVERAGE):
        return _Match(IDENTITY, points[is_fixed], is_found.mean())
    if is_inlier.mean() < MIN_INLIER_FRACTION:
        return _Match(prediction, points[:0], is_found.mean())
    if coverage < MIN_COVERAGE:
        return None
    return _Match(homography, points[is_inlier], is_found.mean())


def _fit_motion(points: np.ndarray, corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the transform from `points` to `corners`, and the (n,) mask of its inliers."""
    homography, _ = cv2.findHomography(points, corners, cv2.RANSAC, MAX_RESIDUAL_PX, maxIters=200)
    if homography is None or not 1 / 4 < np.linalg.det(homography) < 4:
        return IDENTITY, np.zeros(len(points), bool)
    residuals = np.linalg.norm(apply_homography(homography, points) - corners, axis=1)
    is_inlier = residuals < MAX_RESIDUAL_PX
    if is_inlier.sum() < MIN_INLIER_COUNT:
        return IDENTITY, np.zeros(len(points), bool)
    # Slow objects and fixed captions are within the threshold, but would bias the fit.
    is_precise = residuals <= min(3 * np.median(residuals[is_inlier]), MAX_RESIDUAL_PX)
    points, corners = points[is_precise], corners[is_precise]
    models = [_fit_similarity(points, corners), cv2.findHomography(points, corners)[0]]
    if models[1] is None:
        return models[0], is_inlier
    errors = [np.square(apply_homography(model, points) - corners).sum() for model in models]
    return models[int(errors[1] < MAX_HOMOGRAPHY_ERROR_RATIO * errors[0])], is_inlier


def _fit_similarity(points: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Solve `corners = a * points + b` by least squares, with x and y as one complex number."""
    a, b = np.polyfit(points @ (1, 1j), corners @ (1, 1j), 1)
    return np.array([[a.real, -a.imag, b.real], [a.imag, a.real, b.imag], [0, 0, 1]])


def _is_widespread(points: np.ndarray, image: np.ndarray) -> bool:
    coverage = _compute_coverage(points, image)
    if coverage < MIN_COVERAGE:
        return False
    is_wide = np.ptp(points[:, 0]) > WIDESPREAD_WIDTH_FRACTION * image.shape[1]
    return bool(is_wide or coverage > WIDESPREAD_COVERAGE)


def _compute_coverage(points: np.ndarray, image: np.ndarray) -> float:
    if len(points) < MIN_INLIER_COUNT:
        return 0.0
    return cv2.contourArea(cv2.convexHull(points.astype(np.float32))) / image.size

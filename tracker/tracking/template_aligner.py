"""Alignment to the patch that the network last confirmed. While it aligns, inference is skipped.

Neither the template nor the filter is updated from a rigid alignment, so a stationary target
cannot drift.
"""

import math
from typing import NamedTuple

import numpy as np

from tracker.kernels.alignment import compute_alignment_step
from tracker.tracking.centre_box import CentreBox
from tracker.tracking.images import Pixels
from tracker.tracking.patches import sample

TEMPLATE_SIZE_PX = 28
CONTEXT_FACTOR = 1.15
ITERATION_COUNT = 2
NOISE_VARIANCE = 20.0  # In grey levels squared. A patch with less contrast is mostly noise.
# Residuals range from 0 for equal patches to 2 for unrelated ones.
NOISE_RESIDUAL = 0.03
MAX_RIGID_RESIDUAL = 0.35
MAX_ACCUMULATED_RESIDUAL = 0.35  # Of the excess over NOISE_RESIDUAL; then the network runs again.
STRONG_PEAK_RESPONSE = 0.45  # A filter peak above this can replace inference, once per template.
MIN_STATIONARY_OVERLAP = 0.95
MAX_ROTATION = 0.25  # In radians. An axis-aligned box changes shape as its contents rotate.


class Alignment(NamedTuple):
    """The result of aligning the template to a frame."""

    box: CentreBox
    rigidity: float = 0.0
    """From 1 if the template aligns exactly, to 0 if it gives no information on the box."""
    rotation: float = 0.0
    """Clockwise from the template, in radians."""
    can_skip_inference: bool = False


class TemplateAligner:
    """Gauss-Newton alignment of one template, in translation, scale and rotation.

    Args:
        frame: The image that the template is sampled from.
        box: The target in `frame`.
        is_stable: Whether the network was confident of `box`, and barely corrected it.
    """

    def __init__(self, frame: Pixels, box: CentreBox, is_stable: bool) -> None:
        self._box, self._is_stable = box, is_stable
        self._template = _sample_context(frame, box, 0)
        self._accumulated_residual = self._rotation = 0.0

    def align_box(self, frame: Pixels, initial_box: CentreBox, peak_response: float) -> Alignment:
        """Align the template, starting at the filter's `initial_box` with its `peak_response`."""
        # On a low-contrast patch the filter's box follows the noise, so first test for no motion.
        if initial_box.is_coincident_with(self._box):
            box, _, residual = self._run_iteration(frame, self._box, 0)
            is_unchanged = residual < NOISE_RESIDUAL
            if is_unchanged and box.compute_overlap_fraction(self._box) > MIN_STATIONARY_OVERLAP:
                return Alignment(box.clamp_to_frame(frame), 1, 0, True)
        box = initial_box
        for _ in range(ITERATION_COUNT):
            box, self._rotation, residual = self._run_iteration(frame, box, self._rotation)
        self._accumulated_residual += max(residual - NOISE_RESIDUAL, 0)
        rigidity = max(1 - residual / MAX_RIGID_RESIDUAL, 0)
        is_template_valid = self._accumulated_residual < MAX_ACCUMULATED_RESIDUAL
        if is_template_valid and abs(self._rotation) < MAX_ROTATION:
            return Alignment(box.clamp_to_frame(frame), rigidity, self._rotation, True)
        can_skip_inference = self._is_stable and peak_response > STRONG_PEAK_RESPONSE
        self._is_stable = False
        box = initial_box.interpolate(box, rigidity).clamp_to_frame(frame)
        return Alignment(box, rigidity, self._rotation * (rigidity > 0), can_skip_inference)

    def _run_iteration(
        self, frame: Pixels, box: CentreBox, angle: float
    ) -> tuple[CentreBox, float, float]:
        """Return the box, the angle and the residual after one step."""
        x, y, log_scale, rotation, residual = compute_alignment_step(
            _sample_context(frame, box, angle), self._template, NOISE_VARIANCE
        )
        scale = math.exp(log_scale)
        box = box.translate(x * CONTEXT_FACTOR, y * CONTEXT_FACTOR).scale(scale, scale)
        return box, angle + rotation, residual


def _sample_context(frame: Pixels, box: CentreBox, angle: float) -> np.ndarray:
    region = box.scale(CONTEXT_FACTOR, CONTEXT_FACTOR)
    return sample(frame, region, TEMPLATE_SIZE_PX, TEMPLATE_SIZE_PX, angle)

"""Cues, the L2ECM image and window statistics."""

from tracker.opencv import require_opencv

require_opencv()

"""Cues: the per-pixel measurements whose local covariance forms the L2ECM image."""

from collections.abc import Callable, Sequence
from functools import cache

import cv2
import numpy as np

from tracker.errors import InputError
from tracker.kernels.logarithm import MAX_MATRIX_SIZE
from tracker.kernels.stencil import apply_stencils
lazy from tracker.quadratic import teager_kaiser

DEFAULT_CUES = ("I", "|Ix|", "|Iy|", "|Ixx|", "|Iyy|")
# The largest support radius of any cue, in pixels.
MAX_CUE_RADIUS = 3

# Correlated with the grey image; y points down.
STENCILS = frozendict(
    {
        name: np.array(weights, np.float32)
        for name, weights in {
            "Ix": [[0, 0, 0], [-1, 0, 1], [0, 0, 0]],
            "Iy": [[0, -1, 0], [0, 0, 0], [0, 1, 0]],
            "Ixx": [[0, 0, 0], [1, -2, 1], [0, 0, 0]],
            "Iyy": [[0, 1, 0], [0, -2, 0], [0, 1, 0]],
            "Ixy": [[0.25, 0, -0.25], [0, 0, 0], [-0.25, 0, 0.25]],
            "Id": [[-(0.5**0.5), 0, 0], [0, 0, 0], [0, 0, 0.5**0.5]],
            "Ia": [[0, 0, -(0.5**0.5)], [0, 0, 0], [0.5**0.5, 0, 0]],
        }.items()
    }
)


# Takes the grey image and the original image; the result must broadcast to (H, W).
type _CueFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _make_channel_selector(channel: int) -> _CueFunction:
    return lambda grey, image: image[..., channel] if image.ndim == 3 else grey


def _compute_gradient_magnitude(grey: np.ndarray, _: np.ndarray) -> np.ndarray:
    return cv2.magnitude(*compute_cue_planes(grey, ("Ix", "Iy")))


def _compute_energy(grey: np.ndarray, _: np.ndarray) -> np.ndarray:
    """Return the signed square root of the Teager-Kaiser energy, which is linear in contrast."""
    centred = grey - cv2.blur(grey, (5, 5))
    energy = teager_kaiser(centred, axis=0) + teager_kaiser(centred, axis=1)
    return np.copysign(np.sqrt(np.abs(energy)), energy)


_CUE_FUNCTIONS: frozendict[str, _CueFunction] = frozendict(
    {
        "I": lambda grey, _: grey,
        "R": _make_channel_selector(2),
        "G": _make_channel_selector(1),
        "B": _make_channel_selector(0),
        "x": lambda grey, _: np.arange(grey.shape[1]),
        "y": lambda grey, _: np.arange(grey.shape[0])[:, None],
        "gradient": _compute_gradient_magnitude,
        "energy": _compute_energy,
    }
)
CUE_NAMES = (*_CUE_FUNCTIONS, *STENCILS)


@cache
def _parse_cue(cue: str) -> tuple[str, bool]:
    is_absolute = cue.startswith("|") and cue.endswith("|")
    return cue[1:-1] if is_absolute else cue, is_absolute


def validate_cues(cues: Sequence[str]) -> tuple[str, ...]:
    """Validate a list of cue names.

    Args:
        cues: 1 to 24 of `CUE_NAMES`, each optionally between bars for its absolute value.

    Returns:
        The names as a tuple.

    Raises:
        InputError: A name is unknown, or their number is out of range.
    """
    if isinstance(cues, str) or not 1 <= len(cues) <= MAX_MATRIX_SIZE:
        raise InputError(f"`cues` must be a list of 1 to {MAX_MATRIX_SIZE} names, not {cues!r}.")
    for cue in cues:
        if not isinstance(cue, str) or _parse_cue(cue)[0] not in CUE_NAMES:
            raise InputError(
                f"Unknown cue {cue!r}: choose from {', '.join(CUE_NAMES)}, "
                "with bars for the absolute value, as in |Ix|."
            )
    return tuple(cues)


def compute_cue_planes(image: np.ndarray, cues: Sequence[str]) -> np.ndarray:
    """Compute cues at every pixel, without validating the arguments.

    Args:
        image: Contiguous float32, grey (H, W) or BGR (H, W, 3).
        cues: n valid cue names.

    Returns:
        Float32 (n, H, W).
    """
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) if image.ndim == 3 else image
    planes = np.empty((len(cues), *grey.shape), np.float32)
    for plane, cue in zip(planes, cues, strict=True):
        name, is_absolute = _parse_cue(cue)
        if name in STENCILS:
            apply_stencils(grey, STENCILS[name][None], is_absolute, plane[None])
        else:
            values = _CUE_FUNCTIONS[name](grey, image)
            plane[...] = np.abs(values) if is_absolute else values
    return planes

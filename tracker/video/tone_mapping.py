"""Tone mapping from HDR (BT.2020 with the HLG or PQ transfer function) to SDR.

FFmpeg's tone mapping either clips everything above reference white or dims the whole image, and
takes seconds to initialise. The formulas are from ITU-R BT.2100.
"""

import cv2
import numpy as np

from tracker.video.colour import HLG, PQ

REFERENCE_WHITE_NITS, HLG_PEAK_NITS = 203, 1000
HLG_SYSTEM_GAMMA, DISPLAY_GAMMA = 1.2, 2.4
KNEE_POINT = 0.5
"""Luminance up to this fraction of reference white is unchanged; higher values are compressed."""
BT2020_TO_BT709_BGR = np.array(
    [[1.1187, -0.1006, -0.0182], [-0.0083, 1.1329, -0.1246], [-0.0728, -0.5876, 1.6605]]
)
UINT16_MAX = 65535


class ToneMapper:
    """Maps 8-bit BGR with an HDR transfer function to 8-bit SDR BGR.

    Args:
        transfer: `PQ` or `HLG`.
        is_wide_gamut: Whether the input has BT.2020 primaries.
    """

    def __init__(self, transfer: int, is_wide_gamut: bool) -> None:
        signal = np.linspace(0, 1, 256)
        nits = _pq_to_nits(signal) if transfer == PQ else _hlg_to_nits(signal)
        linear = nits / REFERENCE_WHITE_NITS
        excess = np.maximum(linear - KNEE_POINT, 0) / (1 - KNEE_POINT)
        linear = np.minimum(linear, KNEE_POINT) + (1 - KNEE_POINT) * excess / (1 + excess)
        # HLG converts primaries in scene light, before the system gamma.
        gamma = HLG_SYSTEM_GAMMA if transfer == HLG else 1
        self._linear_lut = (UINT16_MAX * linear ** (1 / gamma)).round().astype(np.uint16)
        display_signal = np.linspace(0, 1, UINT16_MAX + 1) ** (gamma / DISPLAY_GAMMA)
        self._display_lut = (255 * display_signal).round().astype(np.uint8)
        self._gamut_matrix = BT2020_TO_BT709_BGR if is_wide_gamut else np.eye(3)

    def __call__(self, image: np.ndarray) -> np.ndarray:
        linear: np.ndarray = cv2.transform(cv2.LUT(image, self._linear_lut), self._gamut_matrix)
        return self._display_lut.take(linear)


def _pq_to_nits(signal: np.ndarray) -> np.ndarray:
    root = signal ** (32 / 2523)
    ratio = np.maximum(root - 107 / 128, 0) / (2413 / 128 - 299 / 16 * root)
    return 10_000 * ratio ** (8192 / 1305)


def _hlg_to_nits(signal: np.ndarray) -> np.ndarray:
    log_segment = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return HLG_PEAK_NITS * np.where(signal <= 0.5, signal**2 / 3, log_segment) ** HLG_SYSTEM_GAMMA

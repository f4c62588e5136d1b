"""Visualisation of the L2ECM image."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from tracker.errors import InputError
from tracker.video.frames import Size

_CLIPPED_PERCENT = 1  # At each end, so that outliers do not reduce the contrast.
_MAX_SHEET_SIDE = 4096
_MIN_TILE_WIDTH = 120  # Wide enough for a caption.
_CAPTION_HEIGHT, _GAP = 20, 4
_FONT, _FONT_SCALE, _TEXT_COLOUR = cv2.FONT_HERSHEY_SIMPLEX, 0.45, (0, 0, 0)


def get_channel_names(cues: Sequence[str]) -> list[str]:
    """Return the pair of cue names of each L2ECM channel."""
    return [f"{row}, {column}" for j, column in enumerate(cues) for row in cues[: j + 1]]


def colour_picture(features: np.ndarray) -> np.ndarray:
    """Render the three L2ECM channels of two cues as red, green and blue.

    Args:
        features: (H, W, 3). Each channel is stretched from its 1st to its 99th percentile.

    Returns:
        A uint8 BGR image, (H, W, 3).
    """
    if features.shape[2:] != (3,):
        raise InputError(f"`features` must have 3 channels, not shape {features.shape}.")
    return cv2.merge([_stretch_contrast(features[..., channel]) for channel in (2, 1, 0)])


def render_channel_sheet(features: np.ndarray, cues: Sequence[str]) -> np.ndarray:
    """Render every L2ECM channel as a heat map, captioned with its pair of cues.

    Args:
        features: (H, W, n(n+1)/2).
        cues: The n cue names.

    Returns:
        A uint8 BGR image of at most about 4096 pixels a side.
    """
    names = get_channel_names(cues)
    if features.shape[2:] != (len(names),):
        raise InputError(f"`features` must have {len(names)} channels, not shape {features.shape}.")
    zoom = min(_MAX_SHEET_SIDE / (get_sheet_column_count(features) * max(features.shape[:2])), 1)
    height, width = (math.ceil(zoom * side) for side in features.shape[:2])
    pitch = max(width, _MIN_TILE_WIDTH) + _GAP, height + _CAPTION_HEIGHT
    return tile_channels(features, (width, height), pitch, 255, names)[:, :-_GAP].copy()


def get_sheet_column_count(features: np.ndarray) -> int:
    """Return the number of columns of a near-square grid of the channels of (H, W, C)."""
    return math.ceil(math.sqrt(features.shape[2]))


def tile_channels(
    features: np.ndarray, tile: Size, pitch: Size, background: int, captions: Sequence[str] = ()
) -> np.ndarray:
    """Render each channel as a heat map at the bottom left of a grid cell.

    Args:
        features: (H, W, C).
        tile: The width and height of a heat map in pixels.
        pitch: The width and height of a cell in pixels.
        background: The grey level between the heat maps.
        captions: The text above each heat map, if any.

    Returns:
        A uint8 BGR image.
    """
    channel_count, columns = features.shape[2], get_sheet_column_count(features)
    shape = math.ceil(channel_count / columns) * pitch[1], columns * pitch[0], 3
    sheet = np.full(shape, background, np.uint8)
    for channel in range(channel_count):
        top, left = (channel // columns + 1) * pitch[1] - tile[1], channel % columns * pitch[0]
        sheet[top : top + tile[1], left : left + tile[0]] = render_heat_map(
            features[..., channel], tile
        )
        if captions:
            origin = left, top - _GAP
            cv2.putText(
                sheet, captions[channel], origin, _FONT, _FONT_SCALE, _TEXT_COLOUR, 1, cv2.LINE_AA
            )
    return sheet


def render_heat_map(
    values: np.ndarray,
    size: Size,
    colour_map: int = cv2.COLORMAP_VIRIDIS,
    clipped_percent: float = _CLIPPED_PERCENT,
) -> np.ndarray:
    """Render values with a colour map.

    Args:
        values: (H, W). Non-finite values are drawn as the minimum.
        size: The width and height of the result in pixels.
        colour_map: One of OpenCV's COLORMAP constants.
        clipped_percent: The percentage of the values that saturate at each end.

    Returns:
        A uint8 BGR image.
    """
    if not (is_finite := np.isfinite(values)).all():
        values = np.where(is_finite, values, values[is_finite].min() if is_finite.any() else 0)
    interpolation = cv2.INTER_AREA if size[0] < values.shape[1] else cv2.INTER_LINEAR
    tile = cv2.resize(values, size, interpolation=interpolation)
    return cv2.applyColorMap(_stretch_contrast(tile, clipped_percent), colour_map)


def _stretch_contrast(channel: np.ndarray, clipped_percent: float = _CLIPPED_PERCENT) -> np.ndarray:
    low, high = np.percentile(channel, [clipped_percent, 100 - clipped_percent]).tolist()
    if low == high:  # All variation is in the clipped tails.
        low, high = float(channel.min()), float(channel.max())
    return np.clip((channel - low) * (255 / (high - low or 1)), 0, 255).round().astype(np.uint8)

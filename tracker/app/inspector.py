"""A panel that shows what a tracker sees: its L2ECM channels and its match map."""

import cv2
import numpy as np

from tracker.app.canvas import Canvas
from tracker.recognition.pictures import get_sheet_column_count, render_heat_map, tile_channels

PANEL_SHARE = 0.3
"""The panel's width, as a share of the picture's."""
GAP_PX = 2


def draw_inspector(canvas: Canvas, tracker: object, title: str) -> None:
    """Draw the panel at the right edge, between the status line and the key help."""
    features = getattr(tracker, "feature_image", None)
    match_map = getattr(tracker, "match_map", None)
    room = canvas.height - 7 * canvas.line_height
    side = min(round(PANEL_SHARE * canvas.width), room // 2)
    left, top = canvas.width - side, 2 * canvas.line_height
    if features is None or match_map is None or side < canvas.line_height:
        canvas.tag(f"{title}: nothing to show yet", left, top)
        return
    panels = {
        f"{title} L2ECM channels": _sheet(features, side),
        f"{title} match map": render_heat_map(match_map, (side, side), cv2.COLORMAP_INFERNO, 0),
    }
    for caption, picture in panels.items():
        canvas.tag(caption, left, top)
        top += canvas.line_height
        canvas.image[top : top + len(picture), left : left + picture.shape[1]] = picture
        top += len(picture)


def _sheet(features: np.ndarray, side: int) -> np.ndarray:
    pitch = max(side // get_sheet_column_count(features), 1)
    tile = max(pitch - GAP_PX, 1)
    return tile_channels(features, (tile, tile), (pitch, pitch), 0)[:side, :side]

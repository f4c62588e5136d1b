"""Where things are in the window: the picture, and under it the text and the timeline."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tracker.app.canvas import Canvas
from tracker.box import Box
from tracker.video.frames import Size

SCREEN_SHARE = 0.85
"""The rest is for the title bar and the desktop's panels."""
MIN_LONG_SIDE = 800
"""Smaller video is enlarged, to make room for the key help and for drawing."""
TEXT_PX, TEXT_SHARE = 11, 1 / 90
"""The height of a capital letter: at least this, and this share of the screen's height."""
TIMELINE_LINES = 3


class Layout(NamedTuple):
    size: Size
    picture: Size
    text_px: int
    timeline: Box
    """Above it are a line for the status and one for hints, and below it is the key help."""


def layout_for(video: Size, screen: Box, key_help: Sequence[str], has_timeline: bool) -> Layout:
    text_px = max(TEXT_PX, round(TEXT_SHARE * screen.height))
    room = SCREEN_SHARE * screen.width, SCREEN_SHARE * screen.height
    least_width = round(min(MIN_LONG_SIDE * text_px / TEXT_PX, room[0]))
    ruler = Canvas(np.empty((1, least_width, 3), np.uint8), text_px)
    line, lanes = ruler.line_height, TIMELINE_LINES * has_timeline
    panel = line * (2 + lanes + len(ruler.wrapped(key_help)))
    most = min(room[0] / video[0], (room[1] - panel) / video[1])
    zoom = min(most, max(1, least_width / max(video)))
    width, height = max(round(video[0] * zoom), least_width), max(round(video[1] * zoom), 1)
    timeline = Box(0, height + 2 * line, width, lanes * line)
    return Layout((width, height + panel), (width, height), text_px, timeline)

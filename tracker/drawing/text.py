"""Measures and draws one line of text in any script. Control characters are drawn as escapes."""

import unicodedata
from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from threading import Lock

import cv2
import numpy as np

from tracker.drawing.fonts import TextRun, load_font, match_font_size, split_by_font
from tracker.drawing.style import Colour, Style
from tracker.messages.sanitisation import escape_control_characters

ITEM_SEPARATOR = "    "

_font_lock = Lock()
"""OpenCV mutates a font to set its size and weight, and the fonts are shared between threads."""


@lru_cache(1024)
def measure_text_width(text: str, style: Style) -> int:
    """Return the width in pixels of `text`, with the padding of `style` on both sides."""
    with _font_lock:
        return sum(_measure_run(run, style) for run in _split_text(text)) + 2 * style.padding


def draw_text(
    image: np.ndarray, text: str, left: int, top: int, colour: Colour, style: Style
) -> None:
    """Draw `text` in place, without a background.

    Args:
        image: (height, width, 3) or (height, width) uint8.
        text: One line.
        left: The left edge of the padded text, in pixels.
        top: The top edge of the padded text, in pixels.
        colour: The text colour. A single-channel image takes its first value.
        style: The font size, font weight and padding.
    """
    x, baseline = left + style.padding, top + style.padding + style.font_size
    with _font_lock:
        for run in _split_text(text):
            font, size = load_font(run.font), match_font_size(run.font, style.font_size)
            (x, _), _ = cv2.putText(
                image, run.text, (x, baseline), colour, font, size, style.font_weight
            )


@lru_cache(256)
def truncate_text(text: str, max_width: int, style: Style) -> str:
    """Return the longest prefix of `text`, at least one character, within `max_width` pixels."""
    if measure_text_width(text, style) <= max_width:
        return text
    length = bisect_right(
        range(1, len(text)), max_width, key=lambda end: measure_text_width(text[:end], style)
    )
    return text[: max(length, 1)]


def wrap_items(items: Sequence[str], max_width: int, style: Style) -> list[str]:
    """Join `items` into lines of at most `max_width` pixels. An item is never split."""
    lines: list[str] = []
    for item in items:
        joined = ITEM_SEPARATOR.join([*lines[-1:], item])
        if lines and measure_text_width(joined, style) <= max_width:
            lines[-1] = joined
        else:
            lines.append(item)
    return lines


def _split_text(text: str) -> list[TextRun]:
    # Fonts have more precomposed letters than combining marks.
    return split_by_font(unicodedata.normalize("NFC", escape_control_characters(text)))


def _measure_run(run: TextRun, style: Style) -> int:
    font, size = load_font(run.font), match_font_size(run.font, style.font_size)
    return cv2.getTextSize((0, 0), run.text, (0, 0), font, size, style.font_weight)[2]

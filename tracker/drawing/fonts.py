"""Font fallback: finds an installed font for the characters that OpenCV's built-in font lacks.

OpenCV shapes text with HarfBuzz on every platform and loads any TrueType or OpenType file, but
does not search for one. Pillow shapes Arabic and Indic scripts only where FriBiDi is installed.
"""

import re
import unicodedata
from functools import cache, lru_cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
lazy from matplotlib import font_manager, ft2font, get_data_path

from tracker.messages.sanitisation import get_sanitised_logger

BUILTIN_FONT = "sans"
"""Covers most Latin, Cyrillic, Hebrew and Arabic. OpenCV also falls back to it from other fonts."""
_BUILTIN_ASCENDER_EM = 0.935
_PROBE_FONT_SIZE = 16
_REGULAR_STYLES = frozenset({"Regular", "Book", "Normal", "Roman"})
_ASCII_AFFIXES = re.compile(r"([#A-Za-z][ -~]* )?(.*?)( [A-Za-z][ -~]*)?", re.DOTALL)
"""Splits off leading and trailing ASCII words, such as the "#0" and "lost" around a label."""

log = get_sanitised_logger(__name__)


class TextRun(NamedTuple):
    """A substring, and the path or built-in name of the font that draws it."""

    text: str
    font: str


@cache
def load_font(font: str) -> cv2.FontFace:
    """Load a font from its path or built-in name. The result is not thread-safe."""
    return cv2.FontFace(font)


@cache
def match_font_size(font: str, builtin_size: int) -> int:
    """Return the size at which `font` has the same em as the built-in font at `builtin_size`.

    OpenCV's font size is the ascender height, whose ratio to the em differs between fonts.
    """
    if font == BUILTIN_FONT:
        return builtin_size
    face = ft2font.FT2Font(font)
    return round(builtin_size * face.ascender / face.units_per_EM / _BUILTIN_ASCENDER_EM)


def split_by_font(text: str) -> list[TextRun]:
    """Split `text` into runs that one font each can draw.

    Args:
        text: One line without control characters.

    Returns:
        The runs, in logical order, to be drawn from left to right.
    """
    if text.isascii() or not (match := _ASCII_AFFIXES.fullmatch(text)):
        return [TextRun(text, BUILTIN_FONT)]
    prefix, body, suffix = match.groups("")
    runs = TextRun(prefix, BUILTIN_FONT), *_split_by_coverage(body), TextRun(suffix, BUILTIN_FONT)
    return [run for run in runs if run.text]


def _split_by_coverage(text: str) -> list[TextRun]:
    """End a run only where its font lacks a glyph: shaping and reordering do not cross runs."""
    missing = frozenset(character for character in text if not _has_glyph(BUILTIN_FONT, character))
    fallbacks = _select_fallback_fonts(missing)
    runs, start, font = [], 0, BUILTIN_FONT
    for index, character in enumerate(text):
        if character in fallbacks and not _has_glyph(font, character):
            if font != BUILTIN_FONT:
                runs.append(TextRun(text[start:index], font))
                start = index
            font = _select_run_font(text[index:], sorted(set(fallbacks.values())))
    return [*runs, TextRun(text[start:], font)]


def _select_run_font(text: str, fonts: list[str]) -> str:
    """Return the font that covers the longest prefix of `text`, so that words stay in one run."""

    def count_covered(font: str) -> int:
        return len(list(takewhile(lambda character: _has_glyph(font, character), text)))

    return max(fonts, key=count_covered)


@lru_cache(256)
def _select_fallback_fonts(characters: frozenset[str]) -> frozendict[str, str]:
    """Map each character to a font, by a greedy set cover."""
    fallbacks: dict[str, str] = {}
    candidates = _find_candidate_fonts(characters) if characters else {}
    while candidates and (remaining := characters - fallbacks.keys()):
        best = max(candidates, key=lambda font: len(candidates[font] & remaining))
        # FreeType may list a glyph that OpenCV cannot rasterise, such as a colour emoji.
        listed = candidates.pop(best) & remaining
        fallbacks |= {character: best for character in listed if _has_glyph(best, character)}
    if unsupported := characters - fallbacks.keys():
        _warn_missing_glyph(min(unsupported))
    return frozendict(fallbacks)


@cache
def _warn_missing_glyph(character: str) -> None:
    log.warning(
        "No installed font has a glyph for U+%04X (%s), so it is drawn as '?'. "
        "Install one, such as fonts-noto-core or fonts-noto-cjk on Debian and Ubuntu.",
        ord(character),
        unicodedata.name(character, "unnamed"),
    )


@lru_cache(4096)
def _has_glyph(font: str, character: str) -> bool:
    """OpenCV has no query for this, so compare the rendered character with its placeholder."""
    if character.isascii() or unicodedata.category(character) in ("Cf", "Zs"):
        return True
    glyph = _rasterise_glyph(font, character)
    return bool(glyph.any()) and not any(
        np.array_equal(glyph, _rasterise_glyph(name, "?")) for name in (font, BUILTIN_FONT)
    )


def _rasterise_glyph(font: str, character: str) -> np.ndarray:
    """Render one character, cropped to its bounding box."""
    size = _PROBE_FONT_SIZE
    mask = np.zeros((4 * size, 4 * size), np.uint8)
    cv2.putText(mask, character, (2 * size, 2 * size), 255, load_font(font), size)
    x, y, width, height = cv2.boundingRect(mask)
    return mask[y : y + height, x : x + width]


def _find_candidate_fonts(characters: frozenset[str]) -> dict[str, set[str]]:
    """Map font paths to the `characters` in their character maps, regular sans-serif first."""
    candidates = []
    for path in _list_font_files():
        try:
            face = ft2font.FT2Font(path)
        except OSError, RuntimeError:
            continue
        family = face.family_name.replace(" ", "")
        listed = {character for character in characters if face.get_char_index(ord(character))}
        # A last-resort font maps every code point to a placeholder.
        if listed and "LastResort" not in family:
            rank = face.style_name not in _REGULAR_STYLES, "Mono" in family, "Sans" not in family
            candidates.append((rank, path, listed))
    return {path: listed for _, path, listed in sorted(candidates)}


@cache
def _list_font_files() -> frozenset[str]:
    # Matplotlib ships DejaVu Sans, so Greek and Vietnamese need no system font.
    bundled = Path(get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
    return frozenset({str(bundled), *font_manager.findSystemFonts()})

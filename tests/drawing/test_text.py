import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
from matplotlib import font_manager

from tracker.drawing import fonts
from tracker.drawing.style import WHITE, Style
from tracker.drawing.text import draw_text, measure_text_width, truncate_text

STYLE = Style.from_font_size(24)


def render_text(text):
    image = np.zeros((STYLE.line_height, 600), np.uint8)
    draw_text(image, text, 0, 0, WHITE, STYLE)
    return image


def has_placeholder(image):
    placeholder = render_text("?")
    x, y, width, height = cv2.boundingRect(placeholder)
    template = placeholder[y : y + height, x : x + width]
    return cv2.matchTemplate(image, template, cv2.TM_CCOEFF_NORMED).max() > 0.95


def assert_is_drawn(text):
    image = render_text(text)
    assert not has_placeholder(image)
    x, _, width, _ = cv2.boundingRect(image)
    assert x == pytest.approx(STYLE.padding, abs=5)
    assert x + width == pytest.approx(measure_text_width(text, STYLE) - STYLE.padding, abs=5)


def require_system_font(language):
    command = ["fc-list", f":lang={language}"]
    if not shutil.which("fc-list") or not subprocess.check_output(command):
        pytest.skip(f"no installed font supports the language {language!r}")


def clear_font_caches():
    for function in (
        fonts._list_font_files,
        fonts._select_fallback_fonts,
        fonts._warn_missing_glyph,
        measure_text_width,
    ):
        function.cache_clear()


@pytest.fixture
def system_fonts(monkeypatch):
    """Replaces the system's font files with a list that is initially empty."""
    paths = []
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: paths)
    clear_font_caches()
    yield paths
    clear_font_caches()


@pytest.mark.parametrize(
    "text", ["Łódź", "Машина", "Αυτοκίνητο", "chiếc xe", "سيارة حمراء", "מכונית", "#0 אב 12 lost"]
)
def test_common_scripts_need_no_system_font(system_fonts, text):
    assert_is_drawn(text)


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("ja", "車 くるま"),
        ("zh-cn", "汽车"),
        ("ko", "자동차"),
        ("hi", "गाड़ी हिन्दी"),
        ("th", "รถยนต์ที่"),
        ("ur", "بڑے گاڑی"),
    ],
)
def test_other_scripts_use_system_fonts(language, text):
    require_system_font(language)
    assert_is_drawn(f"#0 {text} Ω tracking")


def test_right_to_left_words_stay_in_one_run():
    require_system_font("ur")
    assert "بڑے گاڑی" in fonts.split_by_font("بڑے گاڑی Ω")[0].text


def test_label_can_combine_several_fallback_fonts():
    for language in ("hi", "th", "ja"):
        require_system_font(language)
    assert_is_drawn("गाड़ी รถ 車 car")


def test_ascii_prefix_and_suffix_use_builtin_font(system_fonts):
    runs = fonts.split_by_font("#0 Ω 12 lost 5%")
    assert [run.text for run in runs] == ["#0 ", "Ω 12", " lost 5%"]
    assert [run.font == fonts.BUILTIN_FONT for run in runs] == [True, False, True]


def test_arabic_letters_are_joined():
    component_count, _ = cv2.connectedComponents((render_text("سلم") > 64).astype(np.uint8))
    assert component_count == 2  # The background and one word.


def test_hebrew_is_drawn_right_to_left():
    image, last_letter = render_text("אבל"), render_text("ל")
    width = measure_text_width("ל", STYLE) - STYLE.padding - 2
    assert np.array_equal(image[:, :width], last_letter[:, :width])


def test_missing_glyph_warns_once_and_corrupt_font_is_skipped(system_fonts, tmp_path, caplog):
    (tmp_path / "corrupt.ttf").write_text("not a font")
    system_fonts += [str(tmp_path / "corrupt.ttf"), str(tmp_path / "missing.ttf")]
    for text in ("車 1", "車 2"):
        assert has_placeholder(render_text(text))
    (record,) = caplog.records
    assert "U+8ECA" in record.message


def test_control_characters_and_surrogates_are_escaped():
    assert np.array_equal(render_text("a\0\n\udc80"), render_text(r"a\x00\n\udc80"))


def test_truncation_returns_longest_prefix_that_fits():
    assert truncate_text("balloon", measure_text_width("ball", STYLE), STYLE) == "ball"
    assert truncate_text("balloon", 0, STYLE) == "b"
    assert truncate_text("balloon", 1000, STYLE) == "balloon"


def test_builtin_font_does_not_import_matplotlib():
    script = (
        "import sys; from tracker.drawing import style, text;"
        "text.measure_text_width('\\u042f \\u00e9', style.Style.from_font_size(12));"
        "sys.exit('matplotlib' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0

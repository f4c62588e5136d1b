from pathlib import PurePosixPath, PureWindowsPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracker.messages.sanitisation import redact_url, sanitise_text
from tracker.video import decoder

USER_INFO_URLS = ["rtsp://admin:{}@camera.invalid:554/live", "https://me:{}@camera.invalid"]
QUERY_AND_PATH_URLS = [
    "http://camera.invalid/video.cgi?user=admin&pwd={}",
    "rtsp://camera.invalid/user=admin_password={}_channel=1.sdp",
]


@given(st.sampled_from(USER_INFO_URLS + QUERY_AND_PATH_URLS), st.text("@:/?#&=% a", max_size=4))
def test_password_is_redacted_from_url(template, middle):
    assert "X" not in redact_url(template.format(f"X{middle}X"))


@given(
    st.sampled_from([*USER_INFO_URLS, *QUERY_AND_PATH_URLS, "admin:{}@camera.invalid/live"]),
    st.text("@:/?#&=%'a", max_size=4),
    st.sampled_from([str, PurePosixPath, PureWindowsPath, lambda text: f"/home/me/{text}", repr]),
)
def test_password_is_redacted_from_message_with_transformed_url(template, middle, transform):
    line = sanitise_text(f"Cannot read {transform(template.format(f'X{middle}X'))}: gone.")
    assert "X" not in line
    assert line.endswith(": gone.")
    assert sanitise_text(line) == line


def test_password_with_space_is_redacted():
    assert (
        sanitise_text("No rtsp://me:two words@camera.invalid/a.")
        == "No rtsp://***@camera.invalid/a."
    )


@pytest.mark.parametrize(
    "text",
    [
        r"Cannot read C:\Users\me@work\vidéo 视频.mp4: gone.",
        "Fetch http://127.0.0.1:8080/a.mp4, and save it as /home/me@work/icon@2x.png.",
        "Target 0 on frame 12: 1.0,2.0 (tracking).",
    ],
)
def test_text_without_credentials_is_unchanged(text):
    assert sanitise_text(text) == text


@given(st.text(st.characters(categories=["Cc", "Cs", "Zl", "Zp"]), min_size=1))
def test_control_characters_are_escaped(text):
    assert sanitise_text(text).isprintable()
    assert sanitise_text(text).encode().decode("unicode_escape") == text


def test_log_records_are_sanitised_for_any_handler(caplog):
    decoder.log.warning("In %s, 100%% of frames.", "a\x1b[2J%s.mp4")
    assert caplog.messages == [r"In a\x1b[2J%s.mp4, 100% of frames."]

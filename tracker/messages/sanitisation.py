"""Removal of credentials and control characters from messages, reports and CSV cells."""

import logging
import re
from functools import lru_cache

# Conversion to a Path collapses a URL's two slashes to one, which is a backslash on Windows.
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]{1,20}:[/\\]{1,2}", re.IGNORECASE)
_USER_AND_PASSWORD = r"[^\s/\\:@]*:(?!\d+(?:[/\\\s,;:.]|$))[^@\n]*@"
_URL = re.compile(
    rf"(?:{_SCHEME.pattern}(?:{_USER_AND_PASSWORD})?|(?<![\w.-])[\w.-]{{2,64}}:(?=\S+@))"
    r"(?:\S*[^\s.,:;)'\"])?",
    re.IGNORECASE,
)
# Many cameras take the password in the path: /user=admin_password=secret_channel=1.sdp
_SECRET_IN_PATH = re.compile(r"(pass|pwd|psw|token|secret|key|auth)(\w*=).*", re.IGNORECASE)
# Control characters, line separators, bidirectional controls, surrogates and noncharacters.
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# Also after a semicolon, which is the CSV delimiter in many European locales.
_FORMULA_START = re.compile(r"(?:^|;)(?=['\"\s]*[=+@-])")
_FORMULA_ESCAPE = re.compile(r"(?:^|(?<=;))'(?=['\"\s]*[=+@-])")


def sanitise_text(text: object) -> str:
    """Return `str(text)` as one line, with URLs redacted and control characters escaped."""
    return escape_control_characters(_URL.sub(lambda match: redact_url(match[0]), str(text)))


def escape_control_characters(text: str) -> str:
    """Replace control characters with backslash escapes, which makes `text` valid in XML."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


@lru_cache(1024)
def escape_csv_cell(text: str) -> str:
    """Escape `text` so that a spreadsheet never evaluates it as a formula."""
    return _FORMULA_START.sub(r"\g<0>'", escape_control_characters(text))


def unescape_csv_cell(cell: str) -> str:
    """Remove the apostrophes that were inserted to escape formulas."""
    return _FORMULA_ESCAPE.sub("", cell)


def get_sanitised_logger(name: str) -> logging.Logger:
    """Return the logger `name`, with a filter that sanitises its records for every handler."""

    def sanitise_record(record: logging.LogRecord) -> bool:
        record.msg, record.args = sanitise_text(record.getMessage()), ()
        return True

    logger = logging.getLogger(name)
    logger.addFilter(sanitise_record)
    return logger


def is_url(source: str) -> bool:
    """Return whether `source` starts with a URL scheme and two slashes."""
    scheme = _SCHEME.match(source)
    return scheme is not None and scheme[0].endswith("//")


def redact_url(url: str) -> str:
    """Replace the user, password and query of `url`, and any secret in its path, with ***."""
    scheme = _SCHEME.match(url)
    prefix = scheme[0] if scheme else ""
    remainder = url.removeprefix(prefix)
    # urlsplit misparses a password that contains an unescaped "/", "?" or "@".
    user_info, at_sign, location = remainder.rpartition("@")
    if "=" in user_info and re.search(r"[/\\]", user_info):  # The "@" may be in the query.
        return f"{prefix}***"
    host_and_path, question_mark, _ = location.partition("?")
    host_and_path = _SECRET_IN_PATH.sub(r"\1\2***", host_and_path)
    return f"{prefix}{'***@' if at_sign else ''}{host_and_path}{'?***' if question_mark else ''}"

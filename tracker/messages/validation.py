"""Rewrites the validation errors of msgspec and Typer for users."""

import re

_TYPE_NAMES = frozendict(
    {
        "int": "an integer",
        "float": "a number",
        "str": "a string",
        "bool": "true or false",
        "array": "a list",
        "object": "a set of `name: value` lines",
    }
)
_BOUND_TEMPLATES = frozendict(
    {">=": "{} or more", "<=": "at most {}", ">": "above {}", "<": "below {}"}
)
_OPTION_ERROR_REPLACEMENTS = frozendict(
    {
        r"Input should be a valid integer.*|Unable to parse input string as an integer.*": (
            "it takes an integer."
        ),
        r"Input should be a (valid|finite) number.*": "it takes a number.",
        r"Input should be greater than or equal to (\S+)": r"it must be \1 or more.",
        r"Input should be less than or equal to (\S+)": r"it must be at most \1.",
        r"Input should be (.*)": r"it must be \1.",
        r"Value error, ": "",
    }
)


def format_validation_error(error: Exception, noun: str = "entry") -> str:
    """Rewrite a msgspec validation error.

    Args:
        error: The `msgspec.ValidationError`.
        noun: The term for a key of the file, such as "setting".

    Returns:
        A clause that names the key and the violated constraint, without a full stop.
    """
    message, _, key_path = str(error).partition(" - at ")
    key_path = key_path.rpartition("`$")[2].strip(".`")
    name, location = (f"`{key_path}`", f" at `{key_path}`") if key_path else ("the file", "")
    if match := re.fullmatch(r"Object contains unknown field (.*)", message, re.DOTALL):
        return f"there is no {noun} {match[1]}{location}"
    if match := re.fullmatch(r"Object missing required field (.*)", message):
        return f"{match[1]} is missing{location}"
    if match := re.fullmatch(r"Invalid (?:enum )?value (.*)", message, re.DOTALL):
        return f"{match[1]}{location} is not one of the choices"
    if " - at `key`" in str(error):
        return f"{name} has a key that is not a string"
    if match := re.fullmatch(r"Expected `\w+` (of length )?(?:([<>]=?) )?([-\d.e+]+)", message):
        number = f"{float(match[3]):g}"
        bound = _BOUND_TEMPLATES.get(match[2], "{}").format(number)
        return f"the length of {name} must be {bound}" if match[1] else f"{name} must be {bound}"
    if match := re.match(r"Expected `([\w |]+)`, got", message):
        types = [_TYPE_NAMES[key] for key in match[1].split(" | ") if key in _TYPE_NAMES]
        return f"{name} must be {' or '.join(types) or 'empty'}"
    if error.__cause__:  # Raised by a `__post_init__` method.
        return f"{message[0].lower()}{message[1:].removesuffix('.')}{location}"
    return f"{name} has an invalid format"


def format_option_error(message: str) -> str:
    """Rewrite Typer's message for an invalid option value. Other messages are unchanged."""
    for pattern, replacement in _OPTION_ERROR_REPLACEMENTS.items():
        message = re.sub(f"^(?:{pattern})", replacement, message)
    return message

"""Maps the parameter names in the library's messages to command-line flags."""

# The flag of any other parameter is derived from its name.
_FLAGS = frozendict(
    {
        "SavedResults.format": "--results-format",
        "SavedResults.name": "--results NAME=PATH",
        "SavedResults.object_id": "--results-object",
        "certificate": "--certificate FILE",
        "format_name": "--format",
        "names": "--method",
        "object_id": "--object",
        "overwrite": "--force",
        "processes": "--jobs",
        "reuse": "--fresh",
        "tolerance_px": "--tolerance",
        "truth": "--truth FILE",
    }
)


def format_flag(name: str, value: object) -> str:
    """Format the parameter `name` as its flag, followed by `value` unless it is None or a bool."""
    flag = _FLAGS.get(name, f"--{name.replace('_', '-')}")
    return flag if value is None or isinstance(value, bool) else f"{flag} {value}"

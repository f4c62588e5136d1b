"""Class lists of formats that identify a class by its number."""

from collections.abc import Iterable

MAX_CLASSES = 10_000


def make_unique_names(names: Iterable[str]) -> list[str]:
    """Append its index to each empty or repeated name, since classes are identified by name."""
    unique_names: dict[str, None] = {}
    for index, name in enumerate(map(str.strip, names)):
        while not name or name in unique_names:
            name = f"{name} {index}".lstrip()
        unique_names[name] = None
    return list(unique_names)

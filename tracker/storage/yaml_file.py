"""A size-limited reader for user-written YAML files."""

from pathlib import Path
from typing import Any

import yaml

from tracker.errors import FileError, InputError

MAX_BYTES = 1 << 16
"""The size limit of a file, both before and after alias expansion."""
_TOO_LARGE = f"it exceeds {MAX_BYTES >> 10} KiB"


class _StrictLoader(yaml.SafeLoader):
    """Lower-cases keys, rejects duplicate keys, and limits alias expansion."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        node: Any = super().compose_node(parent, index)
        if isinstance(node, yaml.ScalarNode):
            size = max(len(node.value), 1)
        else:
            children = sum(node.value, ()) if isinstance(node, yaml.MappingNode) else node.value
            # A recursive alias refers to a node that has no end mark yet.
            size = 1 + sum(child.size for child in children) if node.end_mark else MAX_BYTES + 1
        if size > MAX_BYTES:
            raise yaml.YAMLError(f"{_TOO_LARGE} with its aliases expanded")
        vars(node)["size"] = size
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen_keys = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                key.value = key.value.lower()
                if key.value in seen_keys:
                    raise yaml.YAMLError(f"`{key.value}` is set twice")
                seen_keys.add(key.value)
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> Any:
    """Parse a YAML file in UTF-8 or UTF-16.

    Args:
        path: A file of at most `MAX_BYTES`.

    Returns:
        The document with lower-case keys, or None if it is empty.

    Raises:
        FileError: The file cannot be read.
        InputError: The file is not YAML, is too large, or has a duplicate key.
    """
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise yaml.YAMLError(_TOO_LARGE)
        return yaml.load(content, _StrictLoader)
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = "a tab, where spaces are needed" if "'\\t'" in str(error) else error.problem
        raise InputError(f"{path} is not YAML: {problem}{line}.") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is invalid: {str(error).splitlines()[0]}.") from None

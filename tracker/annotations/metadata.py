"""Conversion between typed values and the JSON values that a project stores for its formats."""

from typing import Any

import msgspec

from tracker.errors import InputError


def to_json_value(value: object) -> Any:
    """Return `value` as it will be after saving and loading: dicts, lists and scalars."""
    return msgspec.json.decode(msgspec.json.encode(value))


def from_json_value[T](value: object, value_type: type[T]) -> T:
    """Convert a stored JSON `value` to `value_type`, or raise `InputError` if it does not match."""
    try:
        return msgspec.convert(value, value_type, str_keys=True)
    except msgspec.ValidationError as error:
        raise InputError(f"The project's annotation metadata is invalid: {error}.") from None

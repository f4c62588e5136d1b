"""Typed access to the values of a JSON annotation file."""

from typing import Annotated, Any

import msgspec

from tracker.annotations.parsing.file import MAX_MAGNITUDE, AnnotationFile
from tracker.annotations.shapes import AttributeValue

type Number = Annotated[float, msgspec.Meta(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)]
type JsonObject = dict[str, Any]


def convert_json[T](file: AnnotationFile, value: object, schema: type[T], location: str = "$") -> T:
    """Validate a decoded JSON value. Numbers and booleans may be written as strings.

    Args:
        file: The source of `value`.
        value: The value to convert.
        schema: The expected type.
        location: The JSON path of `value`, for the error message.

    Raises:
        InputError: If `value` does not match `schema`. The message has the JSON path.
    """
    try:
        return msgspec.convert(value, schema, strict=False)
    except msgspec.ValidationError as error:
        cause, _, relative_path = str(error).replace("`", "").partition(" - at $")
        raise file.make_error(f"{location}{relative_path} is invalid ({cause})") from None


def select_scalars(values: JsonObject) -> dict[str, AttributeValue]:
    """Return the items of `values` that are valid as `Shape.attributes`."""
    return {name: value for name, value in values.items() if isinstance(value, str | int | float)}

"""Parameter names in error messages: Python keywords by default, or command-line flags."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

type ParameterFormatter = Callable[[str, object], str]
"""Maps a parameter's name and its value (or None) to the text that a user would type."""


def _format_keyword(name: str, value: object) -> str:
    return f"`{name}`" if value is None else f"`{name}={value!r}`"


_formatter: ContextVar[ParameterFormatter] = ContextVar(
    "parameter_formatter", default=_format_keyword
)
get_parameter_formatter = _formatter.get


def format_parameter(name: str, value: object = None) -> str:
    """Format a parameter for an error message with the current formatter.

    Args:
        name: The Python keyword.
        value: The value to show, or None for the name alone.

    Returns:
        For example `overwrite=True` in a program, or its flag in a command.
    """
    return get_parameter_formatter()(name, value)


@contextmanager
def use_parameter_formatter(formatter: ParameterFormatter) -> Iterator[None]:
    """Set the formatter within the block. Other threads and processes must set it themselves."""
    token = _formatter.set(formatter)
    try:
        yield
    finally:
        _formatter.reset(token)


@contextmanager
def rename_parameters(**names: str) -> Iterator[None]:
    """Report a callee's parameters under the caller's names within the block.

    Args:
        **names: The caller's name for each of the callee's keywords.
    """
    outer_formatter = get_parameter_formatter()
    with use_parameter_formatter(lambda name, value: outer_formatter(names.get(name, name), value)):
        yield

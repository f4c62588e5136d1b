"""The `l2ecm` command. Commands import heavy libraries lazily, so that --help starts quickly."""

import io
import os
import sys
from typing import Annotated, Any
lazy from importlib import metadata

import typer
from typer.core import TyperGroup

from tracker.cli.demo import demo
from tracker.cli.detect import detect
from tracker.cli.evaluate import evaluate
from tracker.cli.export import export, import_
from tracker.cli.features import features
from tracker.cli.flags import format_flag
from tracker.cli.measure import measure
from tracker.cli.progress import print_result
from tracker.cli.render import render
from tracker.cli.texture import texture
from tracker.cli.track import track
from tracker.errors import TrackerError
from tracker.messages.parameters import use_parameter_formatter
from tracker.messages.sanitisation import sanitise_text
from tracker.messages.validation import format_option_error
from tracker.opencv import require_opencv

OUT_OF_MEMORY_MESSAGE = (
    "Error: Out of memory. A project needs about 41 bytes per frame and target, and `track` up to "
    "three times that: raise the memory limit, or split the targets among several projects."
)
ALLOCATION_FAILURES = (
    "can't start new thread",
    "failed to map segment",
    "Insufficient memory",
    "std::bad_alloc",
)
"""How Python, the dynamic loader and OpenCV report it without raising `MemoryError`."""


class _CommandGroup(TyperGroup):
    """Makes messages name command-line flags, and redacts credentials in usage errors."""

    def invoke(self, context: Any) -> Any:
        try:
            with use_parameter_formatter(format_flag):
                return super().invoke(context)
        except typer.TyperException as error:
            error.message = format_option_error(
                " ".join(map(sanitise_text, error.message.splitlines()))
            )
            raise


app = typer.Typer(
    cls=_CommandGroup,
    help="Track objects in video with Local Log-Euclidean Covariance Matrix features.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(demo)
app.command(context_settings={"allow_extra_args": True})(track)
app.command()(measure)
app.command()(export)
app.command("import")(import_)
app.command()(render)
app.command()(evaluate)
app.command()(features)
app.add_typer(texture, name="texture")
app.add_typer(detect, name="detect")


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print_result(f"l2ecm {metadata.version('l2ecm-tracker')}")
        raise typer.Exit


@app.callback()
def _handle_global_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", metavar="", help="Show the version.", callback=_show_version, is_eager=True
        ),
    ] = False,
) -> None:
    pass


def main() -> None:
    # OpenCV's failures are reported as TrackerError instead.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    if isinstance(sys.stdout, io.TextIOWrapper):  # On Windows a pipe uses a legacy code page.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            app(prog_name="l2ecm")
        except ImportError, AttributeError:
            require_opencv()
            raise
    except (TrackerError, OSError) as error:
        sys.exit(f"Error: {sanitise_text(error)}")
    except Exception as error:
        if not _is_out_of_memory(error):
            raise
        sys.exit(OUT_OF_MEMORY_MESSAGE)


def _is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or any(text in str(error) for text in ALLOCATION_FAILURES)

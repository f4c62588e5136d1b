"""`l2ecm evaluate`: score trackers against annotations."""

from pathlib import Path
from typing import Annotated, Any

import typer
lazy from rich.box import HORIZONTALS
lazy from rich.console import Console
lazy from rich.table import Table
lazy from rich.text import Text

from tracker.cli.options import ConfigOption, load_settings
from tracker.cli.progress import (
    console,
    create_progress_bar,
    print_message,
    print_result,
    show_warnings,
)
from tracker.messages.sanitisation import sanitise_text
lazy from tracker.cli.compiling import report_compilation
lazy from tracker.evaluation import experiment
lazy from tracker.evaluation.discovery import find_sequences
lazy from tracker.evaluation.methods import TrackerMethod, choose_methods
lazy from tracker.evaluation.report import tables
lazy from tracker.evaluation.running.saved import SavedResults
lazy from tracker.evaluation.running.starts import StartConfig
lazy from tracker.evaluation.scoring.summary import Summary
lazy from tracker.evaluation.sequences.downloads import BUILTIN_CLIPS
lazy from tracker.evaluation.sequences.sequence import Failure

MAX_EXTRA_STARTS = 200
"""The limit of --jittered and of --later. All of a sequence's trackers are in memory at once."""
_MIN_TERMINAL_WIDTH, _MIN_REDIRECTED_WIDTH = 72, 160
_ANNOTATIONS_PANEL, _METHODS_PANEL = "Annotations", "Methods"
_STARTS_PANEL, _BATCH_PANEL = "Additional starts", "Batches"


def _create_option(
    name: str, metavar: str, help_text: str, panel: str | None = None, **limits: Any
) -> Any:
    return typer.Option(name, metavar=metavar, help=help_text, rich_help_panel=panel, **limits)


FormatOption = Annotated[
    str | None,
    _create_option(
        "--format",
        "NAME",
        "The annotation format, overriding detection: xywh, otb, tld, corners, vot, mot...",
        _ANNOTATIONS_PANEL,
    ),
]
ObjectOption = Annotated[
    str | None, _create_option("--object", "ID", "The annotated object to use.", _ANNOTATIONS_PANEL)
]


def evaluate(
    inputs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="SEQUENCE",
            help="Sequence or data set directories, a video, or car, face and mall (the default).",
        ),
    ] = None,
    output_directory: Annotated[
        Path, _create_option("--out", "DIR", "The output directory.")
    ] = Path("results"),
    list_file: Annotated[
        Path | None, _create_option("--list", "FILE", "Evaluate only the sequences in this list.")
    ] = None,
    config: ConfigOption = None,
    truth: Annotated[
        Path | None, _create_option("--truth", "FILE", "The annotation file.", _ANNOTATIONS_PANEL)
    ] = None,
    format_name: FormatOption = None,
    object_id: ObjectOption = None,
    first_frame: Annotated[
        int | None,
        _create_option(
            "--first-frame", "N", "The 0-based frame of the first row.", _ANNOTATIONS_PANEL, min=0
        ),
    ] = None,
    end: Annotated[
        int | None,
        _create_option("--end", "N", "Stop before this frame.", _ANNOTATIONS_PANEL, min=1),
    ] = None,
    method_names: Annotated[
        list[str] | None,
        _create_option(
            "--method",
            "NAME",
            "hybrid, l2ecm, tuzel, csrt, kcf, mosse, nano, vit or a settings file; repeat it to "
            "compare. Default: the first three.",
            _METHODS_PANEL,
        ),
    ] = None,
    weights: Annotated[
        Path | None,
        _create_option(
            "--weights", "DIR", "The directory of nano's and vit's ONNX files.", _METHODS_PANEL
        ),
    ] = None,
    results: Annotated[
        list[str] | None,
        _create_option(
            "--results",
            "[NAME=]PATH",
            "Score any tracker's saved boxes; repeatable.",
            _METHODS_PANEL,
        ),
    ] = None,
    results_format: Annotated[
        str | None,
        _create_option("--results-format", "NAME", "As --format, for --results.", _METHODS_PANEL),
    ] = None,
    results_object: Annotated[
        str | None,
        _create_option("--results-object", "ID", "As --object, for --results.", _METHODS_PANEL),
    ] = None,
    jittered: Annotated[
        int,
        _create_option(
            "--jittered",
            "N",
            "Extra runs from a jittered box.",
            _STARTS_PANEL,
            min=0,
            max=MAX_EXTRA_STARTS,
        ),
    ] = 0,
    jitter: Annotated[
        float,
        _create_option(
            "--jitter", "FRACTION", "The maximum jitter, relative to the box size.", _STARTS_PANEL
        ),
    ] = 0.05,
    later: Annotated[
        int,
        _create_option(
            "--later",
            "N",
            "Extra runs from later frames.",
            _STARTS_PANEL,
            min=0,
            max=MAX_EXTRA_STARTS,
        ),
    ] = 0,
    seed: Annotated[
        int,
        _create_option(
            "--seed", "N", "The seed of the jitter and the bootstrap.", _STARTS_PANEL, min=0
        ),
    ] = 0,
    jobs: Annotated[
        int, _create_option("--jobs", "N", "Parallel processes; -1 for all cores.", _BATCH_PANEL)
    ] = 1,
    scheduler: Annotated[
        str | None,
        _create_option("--scheduler", "ADDRESS", "Run on this Dask cluster.", _BATCH_PANEL),
    ] = None,
    fresh: Annotated[
        bool,
        typer.Option(
            "--fresh", metavar="", help="Ignore cached runs.", rich_help_panel=_BATCH_PANEL
        ),
    ] = False,
) -> None:
    """Score trackers on annotated sequences, side by side, and write a report."""
    report_compilation()
    show_warnings()
    saved = [
        SavedResults.from_argument(argument, results_format, results_object)
        for argument in results or ()
    ]
    methods = choose_methods(
        method_names or (), load_settings(config) if config else None, saved, weights
    )
    starts = StartConfig(jittered, later, jitter, seed)
    sequences, failures = find_sequences(
        inputs or ([] if truth else BUILTIN_CLIPS),
        truth,
        format_name=format_name,
        object_id=object_id,
        first_frame=first_frame,
        end=end,
        list_file=list_file,
        on_download=lambda path: print_message(f"Downloading {path}"),
    )
    if sequences:
        if jobs != 1 and not scheduler:
            # Fill Numba's cache first; otherwise each worker would compile, without a message.
            for method in methods:
                if isinstance(method, TrackerMethod):
                    method.prepare_factory()
        with create_progress_bar(disable=not console.is_terminal) as progress:
            task = progress.add_task("Sequences", total=len(sequences))
            summary = experiment.evaluate(
                sequences,
                methods,
                output_directory,
                starts=starts,
                processes=jobs,
                scheduler=scheduler,
                reuse=not fresh,
                known_failures=failures,
                on_finished=lambda: progress.advance(task),
            )
        failures = summary.failures
        if summary.sequences:
            print_summary(summary, output_directory)
    _exit_on_failures(failures)


def print_summary(summary: Summary, output_directory: Path) -> None:
    """Print the score tables, the notes and the output paths to standard output.

    Args:
        summary: The result of an evaluation with at least one scored sequence.
        output_directory: The directory to which that evaluation wrote.
    """
    stdout = Console(markup=False, highlight=False, emoji=False)
    min_width = _MIN_TERMINAL_WIDTH if stdout.is_terminal else _MIN_REDIRECTED_WIDTH
    stdout.width = max(stdout.width, min_width)
    for table in (
        tables.build_sequence_table(summary),
        tables.build_overall_table(summary),
        tables.build_difference_table(summary),
    ):
        if table.groups:
            stdout.print(table.title, style="bold")
            stdout.print(_convert_to_rich_table(table), "")
    stdout.print(tables.METRIC_DEFINITIONS)
    for line in tables.collect_notes(summary):
        print_result(line)
    print_result(f"Per-frame logs: {output_directory / 'frames'}")
    print_result(f"Report: {output_directory / 'report.html'}")


def _convert_to_rich_table(table: tables.Table) -> Table:
    rich_table = Table(box=HORIZONTALS, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, heading in enumerate(map(sanitise_text, table.headings)):
        if index < table.name_column_count:
            rich_table.add_column(heading, overflow="fold")
        else:  # A narrow terminal wraps the names, and never truncates a number.
            rich_table.add_column(heading, justify="right", no_wrap=True, overflow="fold")
    for group in table.groups:
        for row in group:
            cells = (
                Text(sanitise_text(cell), "bold" if isinstance(cell, tables.BestCell) else "")
                for cell in row
            )
            rich_table.add_row(*cells, end_section=len(group) > 1 and row is group[-1])
    return rich_table


def _exit_on_failures(failures: list[Failure]) -> None:
    for failure in failures:
        print_message(f"Error: {failure.name}: {failure.cause}")
    if failures:
        raise typer.Exit(1)

"""`l2ecm detect`: detect people in an image, and train and evaluate the detector."""

from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer
lazy import numpy as np

from tracker.cli.options import ForceOption
from tracker.cli.progress import create_progress_bar, print_message, print_result
from tracker.errors import TrackerError
lazy from tracker.cli.compiling import report_compilation
lazy from tracker.cli.image_output import check_suffix, write_image
lazy from tracker.drawing.annotators import AnnotatedBox, BoxAnnotator, LabelAnnotator
lazy from tracker.drawing.style import Style
lazy from tracker.drawing.surface import BgrSurface
lazy from tracker.recognition.blocks import LAYOUTS
lazy from tracker.recognition.datasets import read_people
lazy from tracker.recognition.det_curve import DetCurve
lazy from tracker.recognition.detector import (
    BUNDLED_MODEL_PATH,
    DEFAULT_THRESHOLD,
    Detection,
    PersonDetector,
)
lazy from tracker.recognition.detector_training import MINING_ROUNDS, train_detector
lazy from tracker.storage.output_checks import check_outputs, translate_write_errors
lazy from tracker.video.images import read_image

detect = typer.Typer(help="Detect people: mark, train, evaluate.", no_args_is_help=True)

_REPORTED_RATES = (1e-2, 1e-3, 1e-4)
_BOX_COLOUR = (80, 220, 80)


class LayoutName(StrEnum):
    DENSE = "dense"
    PAPER = "paper"


DirectoryArgument = Annotated[
    Path, typer.Argument(metavar="DIRECTORY", help="Contains people/ and background/.")
]
ModelOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="From `l2ecm detect train`. By default, the bundled one."),
]


@detect.command("mark")
def mark_people(
    image: Annotated[Path, typer.Argument(metavar="IMAGE", help="A still image.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the image with the boxes drawn.")
    ] = None,
    model: ModelOption = None,
    threshold: Annotated[
        float | None, typer.Option(help="Lower gives more detections and false positives.")
    ] = None,
    min_height: Annotated[
        float | None,
        typer.Option(
            metavar="PIXELS", help="The smallest person; by default a tenth of the image."
        ),
    ] = None,
    force: ForceOption = False,
) -> None:
    """Detect the people in an image, and print their boxes as CSV."""
    report_compilation()
    model = model or BUNDLED_MODEL_PATH
    if out:
        check_suffix(out)
        check_outputs([out], [image, model], force)
    pixels = read_image(image)
    threshold = DEFAULT_THRESHOLD if threshold is None else threshold
    people = PersonDetector.load(model).detect(pixels, threshold, min_height)
    print_message(f"People found: {len(people)}.")
    print_result("x,y,width,height,score")
    for box, score in people:
        print_result(",".join(f"{value:.1f}" for value in box) + f",{score:.2f}")
    if out:
        draw_people(pixels, people)
        write_image(out, pixels)


def draw_people(image: np.ndarray, people: list[Detection]) -> None:
    """Draw each detection's box and score on the uint8 BGR `image`, in place."""
    surface, style = BgrSurface(image), Style.from_image_size((image.shape[1], image.shape[0]))
    boxes = [AnnotatedBox(box, _BOX_COLOUR, f"{score:.1f}") for box, score in people]
    BoxAnnotator(style.box_thickness).annotate(surface, boxes)
    LabelAnnotator(style, protect_boxes=False).annotate(surface, boxes)


@detect.command("train")
def train_model(
    directory: DirectoryArgument,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The model to write (.npz).")],
    layout: Annotated[
        LayoutName, typer.Option(help="The descriptor's block grid.")
    ] = LayoutName.DENSE,
    rounds: Annotated[
        int | None, typer.Option(min=0, max=20, help="Hard-negative mining rounds; by default 3.")
    ] = None,
    credit: Annotated[str, typer.Option(help="The data's attribution, stored in the model.")] = "",
    force: ForceOption = False,
) -> None:
    """Train a detector. Needs scikit-learn."""
    if not find_spec("sklearn"):
        raise TrackerError("Training needs scikit-learn: install l2ecm-tracker[learn].")
    report_compilation()
    people, backgrounds = read_people(directory)
    check_outputs([out], people.paths + backgrounds.paths, force)
    rounds = MINING_ROUNDS if rounds is None else rounds
    with create_progress_bar() as progress:
        task = progress.add_task("Passes over the backgrounds", total=2 * (rounds + 1))
        detector = train_detector(
            people,
            backgrounds,
            LAYOUTS[layout],
            rounds=rounds,
            on_pass=lambda: progress.advance(task),
        )
    detector.save(out, credit)
    print_result(
        f"Trained on {len(people)} people and {len(backgrounds)} backgrounds; saved to {out}."
    )


@detect.command("evaluate")
def evaluate_model(
    directory: DirectoryArgument,
    model: ModelOption = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the DET curve: .png, .svg or .pdf.")
    ] = None,
    force: ForceOption = False,
) -> None:
    """Print the miss rate against false positives per window."""
    report_compilation()
    model = model or BUNDLED_MODEL_PATH
    people, backgrounds = read_people(directory)
    if plot:
        check_suffix(plot, (".png", ".svg", ".pdf"))
        check_outputs([plot], [model, *people.paths, *backgrounds.paths], force)
    detector = PersonDetector.load(model)
    with create_progress_bar() as progress:
        images = progress.track(backgrounds, description="Backgrounds")
        curve = DetCurve.from_detector(detector, people, images)
    print_result(
        f"{len(curve.positive_scores):,} people and {len(curve.negative_scores):,} background "
        "windows."
    )
    for rate in _REPORTED_RATES:
        if rate * len(curve.negative_scores) < 1:
            result = "too few windows to estimate"
        else:
            result = (
                f"{curve.get_miss_rate(rate):.1%} missed, threshold {curve.get_threshold(rate):.2f}"
            )
        print_result(f"At {rate:g} false positives per window: {result}")
    if plot:
        with translate_write_errors(plot):
            curve.plot(plot)

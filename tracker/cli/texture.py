"""`l2ecm texture`: train, apply and evaluate a texture classifier."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated
lazy from statistics import mean, pstdev

import typer
lazy import numpy as np

from tracker.cli.options import ForceOption
from tracker.cli.progress import create_progress_bar, print_result
lazy from tracker.cli.compiling import report_compilation
lazy from tracker.recognition.datasets import (
    ImageFiles,
    list_images,
    make_texture_files,
    read_textures,
)
lazy from tracker.recognition.splits import evaluate_splits, make_training_masks
lazy from tracker.recognition.texture import TextureModel, describe_textures
lazy from tracker.storage.output_checks import check_outputs

texture = typer.Typer(help="Classify textures: train, predict, evaluate.", no_args_is_help=True)


class Method(StrEnum):
    MULTISCALE = "multiscale"
    PAPER = "paper"


DirectoryArgument = Annotated[
    Path, typer.Argument(metavar="DIRECTORY", help="Contains one subdirectory per class.")
]
TilesOption = Annotated[
    int | None,
    typer.Option(
        min=1, max=100, metavar="N", help="DIRECTORY has one image per class: cut each into N×N."
    ),
]


@texture.command("train")
def train_classifier(
    directory: DirectoryArgument,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The model to write (.npz).")],
    method: Annotated[
        Method, typer.Option(help="The descriptor and classifier.")
    ] = Method.MULTISCALE,
    tiles: TilesOption = None,
    force: ForceOption = False,
) -> None:
    """Train on the classes in a directory, and save the model."""
    report_compilation()
    images, labels = read_textures(directory, tiles)
    check_outputs([out], images.paths, force)
    model = TextureModel.train(_describe_images(images, method), labels, method)
    model.save(out)
    print_result(
        f"Trained on {len(model.classes)} classes from {len(images)} images; saved to {out}."
    )


@texture.command("predict")
def predict_classes(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="From `l2ecm texture train`.")],
    images: Annotated[
        list[Path], typer.Argument(metavar="IMAGE...", help="Images, or directories of them.")
    ],
) -> None:
    """Print each image's path, a tab, and its class."""
    report_compilation()
    texture_model = TextureModel.load(model)
    paths = [
        path for entry in images for path in (list_images(entry) if entry.is_dir() else [entry])
    ]
    labels = texture_model.predict(
        _describe_images(make_texture_files(paths), texture_model.method)
    )
    for path, label in zip(paths, labels, strict=True):
        print_result(path, label)


@texture.command("evaluate")
def evaluate_classifier(
    directory: DirectoryArgument,
    method: Annotated[
        list[Method] | None, typer.Option(help="Repeatable. By default, both.")
    ] = None,
    per_class: Annotated[
        int | None,
        typer.Option(
            "--train", min=1, metavar="N", help="Training images per class; by default half."
        ),
    ] = None,
    splits: Annotated[int, typer.Option(min=1, max=1000, help="Random splits to average.")] = 10,
    seed: Annotated[int, typer.Option(min=0, help="The random seed of the splits.")] = 0,
    tiles: TilesOption = None,
) -> None:
    """Print the test accuracy over seeded random splits of a directory."""
    report_compilation()
    images, labels = read_textures(directory, tiles)
    masks = make_training_masks(labels, per_class, splits, seed)
    print_result(
        f"{len(set(labels))} classes; {masks[0].sum()} training and {(~masks[0]).sum()} test "
        f"images in each of {splits} splits."
    )
    for name in method or Method:
        results = evaluate_splits(_describe_images(images, name), labels, name, masks)
        with create_progress_bar() as progress:
            accuracies = list(progress.track(results, splits, description="Splits"))
        print_result(f"{name}: {_format_accuracy(accuracies)}")


def _describe_images(images: ImageFiles, method: str) -> np.ndarray:
    with create_progress_bar(disable=len(images) == 1) as progress:
        return describe_textures(progress.track(images, description="Images"), method)


def _format_accuracy(accuracies: list[float]) -> str:
    return f"{mean(accuracies):.1%} ± {pstdev(accuracies):.1%} correct"

"""`l2ecm features`: the L2ECM image of a photograph, as an array or a visualisation."""

from pathlib import Path
from typing import Annotated

import typer
lazy import numpy as np

from tracker.cli.options import ForceOption
from tracker.cli.progress import print_result
lazy from tracker.cli.compiling import report_compilation
lazy from tracker.cli.image_output import IMAGE_SUFFIXES, check_suffix, write_image
lazy from tracker.features.cues import DEFAULT_CUES
lazy from tracker.features.l2ecm import l2ecm_image
lazy from tracker.recognition.descriptors import require_size
lazy from tracker.recognition.pictures import colour_picture, render_channel_sheet
lazy from tracker.storage.output_checks import check_outputs, translate_write_errors
lazy from tracker.video.images import read_image


def features(
    image: Annotated[Path, typer.Argument(metavar="IMAGE", help="A still image.")],
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="A .npy array, or an image such as .png.")
    ],
    cues: Annotated[
        str | None,
        typer.Option(
            metavar="A,B,...",
            help="By default I,|Ix|,|Iy|,|Ixx|,|Iyy|. Two cues give a colour image.",
        ),
    ] = None,
    window: Annotated[int, typer.Option(help="The side of each pixel's neighbourhood.")] = 7,
    stride: Annotated[int, typer.Option(help="Keep every Nth pixel.")] = 1,
    epsilon: Annotated[float, typer.Option(help="Added to the variances.")] = 1e-3,
    sheet: Annotated[
        bool, typer.Option("--sheet", metavar="", help="Draw each channel, even for two cues.")
    ] = False,
    force: ForceOption = False,
) -> None:
    """Save the L2ECM image of a photograph, as an array or as an image of its channels."""
    report_compilation()
    check_suffix(out, (".npy", *IMAGE_SUFFIXES))
    check_outputs([out], [image], force)
    cue_names = DEFAULT_CUES if cues is None else cues.replace(",", " ").split()
    pixels = read_image(image)
    require_size(pixels, window, window, f"The image {image}")
    channels = l2ecm_image(pixels, cue_names, window, stride, epsilon)
    if out.suffix.lower() == ".npy":
        with translate_write_errors(out), out.open("wb") as file:
            np.save(file, channels)
    elif len(cue_names) == 2 and not sheet:
        write_image(out, colour_picture(channels))
    else:
        write_image(out, render_channel_sheet(channels, cue_names))
    height, width, channel_count = channels.shape
    print_result(f"Saved {channel_count} channels of {width}x{height} to {out}.")

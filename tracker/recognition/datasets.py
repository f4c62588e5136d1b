"""Loading of training and test images from directories."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from natsort import natsorted

from tracker.errors import FileError
from tracker.messages.parameters import format_parameter
from tracker.recognition.blocks import WINDOW_HEIGHT, WINDOW_WIDTH, check_example_size
from tracker.recognition.descriptors import convert_to_grey, require_size
from tracker.recognition.texture import MIN_SIDE
from tracker.video.images import list_image_files, read_image

_MACOS_METADATA_DIRECTORY = "__MACOSX"


@dataclass(frozen=True)
class ImageFiles:
    """Grey images that are read on each iteration, so that a data set may exceed memory.

    Attributes:
        paths: The image files.
        validate: Called with each image and its name for messages; raises if it is invalid.
        tiles: Each file is cut into `tiles`×`tiles` images.
    """

    paths: list[Path]
    validate: Callable[[np.ndarray, str], None]
    tiles: int = 1

    def __len__(self) -> int:
        return len(self.paths) * self.tiles**2

    def __iter__(self) -> Iterator[np.ndarray]:
        for path in self.paths:
            image = convert_to_grey(read_image(path))
            height, width = image.shape[0] // self.tiles, image.shape[1] // self.tiles
            name = f"The image {path}" if self.tiles == 1 else f"A tile of {path}"
            for row, column in np.ndindex(self.tiles, self.tiles):
                tile = image[row * height :, column * width :][:height, :width]
                self.validate(tile, name)
                yield tile


def make_texture_files(paths: list[Path], tiles: int = 1) -> ImageFiles:
    """Return the texture images in `paths`, each cut into `tiles`×`tiles` samples."""
    return ImageFiles(
        paths, lambda image, name: require_size(image, MIN_SIDE, MIN_SIDE, name), tiles
    )


def read_textures(directory: Path, tiles: int | None = None) -> tuple[ImageFiles, np.ndarray]:
    """List a texture data set.

    Args:
        directory: Contains one subdirectory per class or, with `tiles`, one image per class.
        tiles: Cut each image into `tiles`×`tiles` samples.

    Returns:
        The images, and their class names, (images,).
    """
    if tiles:
        paths = list_images(directory)
        return make_texture_files(paths, tiles), np.repeat([path.stem for path in paths], tiles**2)
    class_directories = _list_subdirectories(directory)
    if not class_directories:
        raise FileError(
            f"The directory {directory} has no class subdirectories; if each image in it is a "
            f"class, give {format_parameter('tiles')}."
        )
    paths = [path for subdirectory in class_directories for path in list_images(subdirectory)]
    return make_texture_files(paths), np.array([path.parent.name for path in paths])


def read_people(directory: Path) -> tuple[ImageFiles, ImageFiles]:
    """List a person detection data set.

    Args:
        directory: Contains the subdirectories people/ and background/, in any letter case.

    Returns:
        The positive examples and the background images.
    """
    subdirectories = {path.name.lower(): path for path in _list_subdirectories(directory)}
    people, backgrounds = (
        list_images(subdirectories.get(name, directory / name)) for name in ("people", "background")
    )
    return ImageFiles(people, check_example_size), ImageFiles(
        backgrounds, lambda image, name: require_size(image, WINDOW_WIDTH, WINDOW_HEIGHT, name)
    )


def list_images(directory: Path) -> list[Path]:
    """Return the image files in `directory`, or raise FileError if there are none."""
    paths = list_image_files(_require_directory(directory))
    if not paths:
        raise FileError(f"The directory {directory} contains no images.")
    return paths


def _list_subdirectories(directory: Path) -> list[Path]:
    return natsorted(
        path
        for path in _require_directory(directory).iterdir()
        if path.is_dir() and not path.name.startswith((".", _MACOS_METADATA_DIRECTORY))
    )


def _require_directory(directory: Path) -> Path:
    if not directory.is_dir():
        raise FileError(f"There is no directory {directory}.")
    return directory

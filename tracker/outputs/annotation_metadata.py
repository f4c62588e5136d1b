"""What an import stores in a project's metadata, so that an export can write it back."""

from typing import Any

import msgspec

from tracker.annotations.metadata import from_json_value
from tracker.annotations.shapes import Shape
from tracker.project import Project, Target

METADATA_KEY = "annotations"
"""The key in `Project.metadata` and in `Target.metadata`."""


class FileMetadata(msgspec.Struct, frozen=True, omit_defaults=True):
    """The imported file's values that concern no single object.

    Attributes:
        annotated_ranges: The start and end of each range of frames that the file covers.
        image_names: The file's name for each frame's image, if it has names.
        formats: `ParseResult.metadata`.
    """

    annotated_ranges: list[tuple[int, int]] = []
    image_names: dict[int, str] = {}
    formats: dict[str, Any] = {}


class ObjectMetadata(msgspec.Struct, frozen=True, omit_defaults=True):
    """One imported object's values.

    Attributes:
        shapes: `Annotation.shapes`, by frame of the video.
        is_untracked: `Annotation.is_untracked`.
        unlisted_ranges: The start and end of each range of annotated frames that omit the object.
    """

    shapes: dict[int, Shape] = {}
    is_untracked: bool = False
    unlisted_ranges: list[tuple[int, int]] = []


def get_file_metadata(project: Project) -> FileMetadata:
    """Return the values of the file that `project` was imported from, or else the defaults."""
    return from_json_value(project.metadata.get(METADATA_KEY, {}), FileMetadata)


def get_object_metadata(target: Target) -> ObjectMetadata:
    """Return the values of the object that `target` was imported from, or else the defaults."""
    return from_json_value(target.metadata.get(METADATA_KEY, {}), ObjectMetadata)

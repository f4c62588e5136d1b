"""The sidecar files in which LaSOT and GOT-10k flag the frames where the target is absent."""

from pathlib import Path

import numpy as np

from tracker.annotations.parsing.file import AnnotationFile

_COVER_FILE_NAME = "cover.label"
"""Holds visibility levels from 0 (absent) to 8. In every other file, 1 means absent."""


def find_lasot_flag_files(annotation_path: Path) -> list[Path]:
    """Return the LaSOT dataset's two flag files, or its toolkit's single one, where they exist."""
    own_names = [f"{annotation_path.stem}_absent.txt", f"absent/{annotation_path.name}"]
    return _find_sidecars(annotation_path, ["full_occlusion.txt", "out_of_view.txt"], own_names)


def find_got10k_flag_files(annotation_path: Path) -> list[Path]:
    """Return GOT-10k's flag files, where they exist."""
    return _find_sidecars(annotation_path, ["absence.label", _COVER_FILE_NAME], [])


def read_absence_flags(annotation_path: Path, frame_count: int) -> tuple[np.ndarray, list[str]]:
    """Read all flag files of an annotation.

    Args:
        annotation_path: The annotation file.
        frame_count: The number of flags that each file must contain.

    Returns:
        A (frame_count,) mask of the frames that any file flags, and the files' relative paths.
    """
    paths = find_lasot_flag_files(annotation_path) + find_got10k_flag_files(annotation_path)
    is_absent = np.zeros(frame_count, bool)
    for file in map(AnnotationFile, paths):
        flags = np.array(
            [file.parse_number(text, row.line) for row in file.rows for text in row.values]
        )
        if len(flags) != frame_count:
            raise file.make_error(
                f"found {len(flags)} flags for the {frame_count} rows of {annotation_path.name}"
            )
        is_absent |= flags == 0 if file.path.name == _COVER_FILE_NAME else flags > 0
    return is_absent, [path.relative_to(annotation_path.parent).as_posix() for path in paths]


def _find_sidecars(
    annotation_path: Path, directory_names: list[str], own_names: list[str]
) -> list[Path]:
    # Per-directory flags describe the ground truth, not tracker results stored next to it.
    is_ground_truth = annotation_path.stem.lower().startswith("groundtruth")
    names = directory_names + own_names if is_ground_truth else own_names
    return [path for name in names if (path := annotation_path.parent / name).is_file()]

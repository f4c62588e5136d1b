"""`measure`: computes a measurement and writes its output files."""

from pathlib import Path

from tracker.errors import FileError
from tracker.outputs.measuring.camera_motion import CameraMode, FrameProgressCallback
from tracker.outputs.measuring.measurement import Measurement, compute_measurement
from tracker.outputs.measuring.tables import TABLE_SPECS, build_tables
from tracker.outputs.tables import open_text_output, write_table
from tracker.outputs.targets import TargetSelector, check_is_project
from tracker.project import Project
from tracker.storage.output_checks import check_outputs, translate_write_errors
lazy from tracker.outputs.measuring.report import write_report  # Matplotlib is slow to import.

REPORT_FILENAME = "motion.html"


def measure(
    project: Project,
    out: str | Path | None = None,
    *,
    targets: TargetSelector = None,
    smooth: int | None = None,
    jitter_px: float | None = None,
    start: int = 0,
    end: int | None = None,
    overwrite: bool = False,
    camera: CameraMode = "auto",
    on_progress: FrameProgressCallback = lambda count, total: None,
) -> Measurement:
    """Measure the motion of a project's targets, in the units of the project's calibration.

    Args:
        project: A tracked project whose video is available.
        out: The output directory for the CSV tables and the HTML report. None writes nothing.
        targets: One or more target IDs or labels; the default is all targets.
        smooth: The smoothing window in frames: odd, from 3 to 1001. The default is chosen from the
            data for each frame.
        jitter_px: Path lengths and counts ignore smaller displacements. The default is 15% of the
            box's shorter side, and at least 3 px; a vibration lowers it for path lengths.
        start: The index of the first frame to measure.
        end: The index of the frame to stop before; the default is the project's end.
        overwrite: Whether to replace existing output files.
        camera: "moving" removes the camera's motion, which is estimated from the background;
            "still" does not examine the video; "auto" decides from the background.
        on_progress: Receives the number of frames examined for camera motion, and their total.

    Returns:
        The measurement, whose `motions` maps each target ID to its `Motion`.

    Raises:
        TrackerError: If an argument is invalid, the video is missing or `out` cannot be written.
    """
    output_directory = None if out is None else Path(out)
    check_is_project(project)
    if output_directory:
        check_output_directory(output_directory, project, overwrite)
    measurement = compute_measurement(
        project, targets, smooth, jitter_px, start, end, camera, on_progress
    )
    if output_directory:
        write_outputs(measurement, output_directory)
    return measurement


def check_output_directory(output_directory: Path, project: Project, overwrite: bool) -> None:
    """Raise `TrackerError` if `write_outputs` would replace a file that it must keep."""
    if output_directory.exists():
        if not output_directory.is_dir():
            raise FileError(f"Cannot write into {output_directory}: it is not a directory.")
        output_paths = [output_directory / name for name in (*TABLE_SPECS, REPORT_FILENAME)]
        check_outputs(output_paths, [project.video.path], overwrite)


def write_outputs(measurement: Measurement, output_directory: Path) -> None:
    """Write the tables and the report into a directory that `check_output_directory` accepted."""
    tables = build_tables(measurement)
    with translate_write_errors(output_directory):
        output_directory.mkdir(parents=True, exist_ok=True)
        for stale_filename in TABLE_SPECS.keys() - tables.keys():
            _remove_stale_table(output_directory / stale_filename)
    for filename, table in tables.items():
        write_table(output_directory / filename, *table)
    with open_text_output(output_directory / REPORT_FILENAME) as file:
        write_report(measurement, file)


def _remove_stale_table(path: Path) -> None:
    """Remove an earlier measurement's table, but not another file that has the same name."""
    # Earlier releases wrote the same leading columns.
    expected_prefix = ",".join(TABLE_SPECS[path.name].columns.split()[:5]).encode()
    if path.is_file():
        with path.open("rb") as file:
            is_table = file.read(len(expected_prefix)) == expected_prefix
        if is_table:
            path.unlink()

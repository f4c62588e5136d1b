"""Object tracking on Local Log-Euclidean Covariance Matrix (L2ECM) features."""

# Lazy, so that `import tracker` and `l2ecm --help` load neither Numba nor OpenCV.
lazy from tracker.box import Box
lazy from tracker.config import Config, load_config
lazy from tracker.errors import TrackerError
lazy from tracker.features.l2ecm import l2ecm_image, local_log_covariance
lazy from tracker.loop import track_frames
lazy from tracker.outputs.exporting.formats import export
lazy from tracker.outputs.importing import import_annotation
lazy from tracker.outputs.measuring.output import measure
lazy from tracker.outputs.rendering.blur import Blur
lazy from tracker.outputs.rendering.follow import Follow
lazy from tracker.outputs.rendering.marks import Marks
lazy from tracker.outputs.rendering.video import render
lazy from tracker.project import Project, load_project, new_project, save_project, track_project
lazy from tracker.tracking.opencv_adapter import OpenCVTracker
lazy from tracker.tracking.result import Result, State
lazy from tracker.tracking.tracker import Tracker, warm_up
lazy from tracker.video.frames import Frame
lazy from tracker.video.source import open_source
lazy from tracker.video.writer import VideoWriter

__all__ = [
    "Blur",
    "Box",
    "Config",
    "Follow",
    "Frame",
    "Marks",
    "OpenCVTracker",
    "Project",
    "Result",
    "State",
    "Tracker",
    "TrackerError",
    "VideoWriter",
    "export",
    "import_annotation",
    "l2ecm_image",
    "load_config",
    "load_project",
    "local_log_covariance",
    "measure",
    "new_project",
    "open_source",
    "render",
    "save_project",
    "track_frames",
    "track_project",
    "warm_up",
]

"""The project: keyframes and tracks, the file format, and tracking between keyframes."""

from tracker.project.calibration import Calibration
from tracker.project.document import Project, Video
from tracker.project.file import load_project, locked, save_project
from tracker.project.shots import mark_absent_in_shot
from tracker.project.target import Target
from tracker.project.track import Track
from tracker.project.video import find_video, new_project, open_video, track_project

__all__ = [
    "Calibration",
    "Project",
    "Target",
    "Track",
    "Video",
    "find_video",
    "load_project",
    "locked",
    "mark_absent_in_shot",
    "new_project",
    "open_video",
    "save_project",
    "track_project",
]

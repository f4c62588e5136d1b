"""Marks a target absent from a whole shot."""

from contextlib import closing

from tracker.project.document import Project
from tracker.project.video import find_video, open_project_reader
from tracker.video.reader import IndexedReader
from tracker.video.shot_cuts import DECISION_DELAY_FRAMES, detect_shot_cuts

INITIAL_RADIUS_FRAMES = 64
RADIUS_GROWTH = 4


def find_shot(reader: IndexedReader, frame: int) -> range:
    """Return the frames of the shot that contains `frame`, in time linear in the shot's length."""
    radius = INITIAL_RADIUS_FRAMES
    while True:
        indices = range(max(frame - radius, 0), min(frame + radius, len(reader)))
        with closing(reader.read_frames(indices)) as frames:
            cuts = detect_shot_cuts((item.index, item.image) for item in frames)
        boundaries = [0, *cuts, len(reader)]
        start = max(index for index in boundaries if index <= frame)
        end = min(index for index in boundaries if index > frame)
        # Near an end of the examined frames, a flash cannot be told from a cut.
        has_start = indices.start == 0 or start > indices.start + DECISION_DELAY_FRAMES
        has_end = indices.stop == len(reader) or end < indices.stop - DECISION_DELAY_FRAMES
        if (has_start and has_end) or reader.is_stopped:
            return range(start, end)
        radius *= RADIUS_GROWTH


def mark_absent_in_shot(project: Project, target_id: int, frame: int) -> range:
    """State that a target is not in view in one shot of the project's video.

    Args:
        project: The project, which is modified in place and not saved.
        target_id: An existing target.
        frame: The 0-based index of any frame of the shot.

    Returns:
        The frames that were marked. They extend over any cut that was not detected.

    Raises:
        InputError: If the target has a box keyframe in the shot.
    """
    project.get_target(target_id)
    frame = project.validate_frame(frame)
    find_video(project)
    with open_project_reader(project) as reader:
        shot = find_shot(reader, frame)
    project.mark_absent(target_id, shot.start, shot.stop)
    return shot

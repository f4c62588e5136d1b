"""Generates docs/images/window.jpg: the window on a synthetic clip."""

import tempfile
from pathlib import Path

import cv2

from tracker.app.editing import HELP, EditingControls
from tracker.app.layout import layout_for
from tracker.app.overlay import Overlay
from tracker.app.player import Player
from tracker.app.recording_editor import RecordingEditor
from tracker.app.view import View
from tracker.app.window import SMALL_SCREEN
from tracker.evaluation.scenes import Scene
from tracker.project.scheduler import TrackingScheduler
from tracker.project.video import create_project_from_reader
from tracker.video.reader import open_reader
from tracker.video.writer import VideoWriter

scene = Scene()
size = scene.width, scene.height
with tempfile.TemporaryDirectory() as directory:
    with VideoWriter(path := Path(directory, "clip.mp4"), size, scene.fps) as writer:
        for image in scene:
            writer.write(image)
    with open_reader(path) as reader:
        project = create_project_from_reader(reader)
        project.set_keyframes((0, frame, scene.get_box(frame)) for frame in (30, 200))
        project.set_keyframes([(1, 60, (487, 91, 57, 75)), (1, 250, None)])
        project.rename(0, "balloon")
        project.rename(1, "twin")
        scheduler = TrackingScheduler(project, reader)
        scheduler.track_pending()
        with RecordingEditor(scheduler, reader.clone()) as editor:
            layout = layout_for(size, SMALL_SCREEN, HELP, has_timeline=True)
            view = View(size, layout.picture)
            controls = EditingControls(editor, view, layout.timeline, fast=False, paused=True)
            editor.seek_frame(60)
            while editor.current.frame.index != editor.cursor_index:
                editor.poll(playing=False)
            window = Player(editor, controls, layout, Overlay()).paint()
cv2.imwrite(Path(__file__).with_name("window.jpg"), window, [cv2.IMWRITE_JPEG_QUALITY, 85])

"""`--force` replaces only the named output, and a failure changes nothing."""

import errno
import shutil
from pathlib import Path

import cv2
import pytest

from tests.outputs.projects import add_finished_target, invoke_cli
from tests.video.clips import get_ground_truth_box, render_frame
from tracker import TrackerError, export, new_project
from tracker.outputs.exporting import staging

pytestmark = pytest.mark.usefixtures("project_path")


def read_tree(directory="."):
    return {path: path.is_file() and path.read_bytes() for path in Path(directory).rglob("*")}


def make_image_project(directory):
    Path(directory).mkdir(parents=True)
    for frame in range(3):
        cv2.imwrite(f"{directory}/{frame}.jpg", render_frame(frame))
    project = new_project(directory)
    add_finished_target(project, 0, [get_ground_truth_box(frame) for frame in range(3)])
    return project


@pytest.mark.parametrize(
    ("source", "format_name", "out"),
    [("im", "csv", "im/1.jpg"), ("im", "mot", "im/1.jpg"), ("set/train/images", "yolo", "set")],
)
def test_source_frames_are_never_replaced(source, format_name, out):
    project = make_image_project(source)
    files = read_tree()
    with pytest.raises(TrackerError, match="an input"):
        export(project, format_name, out, frames=format_name == "yolo", overwrite=True)
    assert read_tree() == files


@pytest.mark.parametrize("name", ["clip.l2ecm.old", "clip.l2ecm.old.2"])
def test_project_backup_is_never_replaced(project, name):
    shutil.copy("clip.l2ecm", name)
    with pytest.raises(TrackerError, match="use the suffix"):
        export(project, "csv", name, overwrite=True)


@pytest.mark.parametrize(("first", "second"), [("yolo", "coco"), ("coco", "yolo")])
def test_dataset_of_another_format_is_kept(project, first, second):
    export(project, first, "set", frames=True, every=5)
    files = read_tree("set")
    for step in (10, 25):
        export(project, second, "set", frames=True, every=step, overwrite=True)
        assert files.items() <= read_tree("set").items()
    Path("set/images/frame_000000.jpg").write_bytes(b"A frame of another video.")
    files = read_tree("set")
    with pytest.raises(TrackerError, match=f"its {first} dataset has a different image"):
        export(project, second, "set", frames=True, every=10, overwrite=True)
    assert read_tree("set") == files


def test_images_that_no_export_wrote_are_kept(project):
    Path("set/images").mkdir(parents=True)
    Path("set/images/frame_000001.jpg").touch()
    export(project, "coco", "set", every=10, overwrite=True)
    assert Path("set/images/frame_000001.jpg").exists()


def test_export_without_frames_keeps_the_earlier_images(project):
    export(project, "yolo", "set", frames=True, every=10)
    files = read_tree("set")
    export(project, "yolo", "set", every=10, overwrite=True)
    assert read_tree("set") == files


def test_unrelated_class_list_is_kept(project):
    Path("labels.txt").write_text("dog\n")
    export(project, "mot", "gt.txt", overwrite=True)
    assert Path("labels.txt").read_text() == "dog\n"
    assert Path("gt.labels.txt").read_text() == "ball\ncube\n"


@pytest.mark.parametrize("failing_call", [1, 9, 25, 40])
def test_failure_while_replacing_restores_the_dataset(project, monkeypatch, failing_call):
    export(project, "yolo", "set", frames=True, every=10)
    files, move_file, calls = read_tree(), shutil.move, []

    def move_until_full(source, destination):
        calls.append(source)
        if len(calls) == failing_call:
            raise OSError(errno.ENOSPC, "No space left on device")
        return move_file(source, destination)

    monkeypatch.setattr(staging.shutil, "move", move_until_full)
    with pytest.raises(TrackerError, match="No space left"):
        export(project, "yolo", "set", frames=True, every=7, overwrite=True)
    assert read_tree() == files


@pytest.mark.parametrize("out", ["set", "new", "set.zip"])
def test_interrupted_export_changes_nothing(project, out):
    def interrupt(completed_count, total_count):
        raise KeyboardInterrupt

    export(project, "coco", "set", frames=True, every=10)
    files = read_tree()
    with pytest.raises(KeyboardInterrupt):
        export(project, "coco", out, frames=True, every=7, overwrite=True, progress=interrupt)
    assert read_tree() == files


def test_repeated_or_failed_import_keeps_every_project(clip, monkeypatch):
    def fill_disk(project, path):
        raise TrackerError("No space left on device.")

    versions, arguments = [], ("import", clip, "a.txt", "--project=clip.l2ecm", "--force")
    for x in (10, 20):
        versions.append(Path("clip.l2ecm").read_bytes())
        Path("a.txt").write_text(f"1,1,{x},10,20,20\n")
        assert "kept as" in invoke_cli(*arguments)
    assert [Path(f"clip.l2ecm.old{suffix}").read_bytes() for suffix in ("", ".2")] == versions
    files = read_tree()
    monkeypatch.setattr("tracker.cli.export.save_project", fill_disk)
    with pytest.raises(TrackerError, match="No space"):
        invoke_cli(*arguments)
    assert read_tree() == files

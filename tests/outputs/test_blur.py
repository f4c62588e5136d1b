"""The blur on clips that the tests render and track: no leak, a small area and a true report."""

from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from tests.outputs.projects import add_finished_target, make_trajectory_project, set_state
from tests.video.audio_clips import read_audio_packets
from tests.video.reading import read_all_frames
from tracker import (
    Follow,
    State,
    TrackerError,
    import_annotation,
    new_project,
    render,
    track_project,
)
from tracker.outputs.rendering.effect import RenderContext
from tracker.outputs.rendering.redaction import MAX_SEARCHED_TARGETS, plan_redactions
from tracker.outputs.rendering.report import ReportBuilder, UnblurredReason, compute_union_area
from tracker.outputs.rendering.target_regions import Region
from tracker.outputs.targets import select_targets
from tracker.video.colour import ColourTags
from tracker.video.frames import Span
from tracker.video.shot_cuts import find_shot_cuts
from tracker.video.source import open_source
from tracker.video.source_file import SourceFile
from tracker.video.spherical import Projection
from tracker.video.writer import VideoWriter

SIZE, SIDE = (320, 240), 32
EQUIRECTANGULAR = Projection(True, (90, 0, 0))


def make_texture(seed, size, grain_px):
    shape = size[1] // grain_px, size[0] // grain_px, 3
    noise = np.random.default_rng(seed).integers(0, 256, shape, np.uint8)
    return cv2.resize(noise, size, interpolation=cv2.INTER_CUBIC)


def write_scene(path, frames, projection=None):
    """Write one frame per (background seed, texture seed, box or None). Boxes wrap around."""
    with VideoWriter(path, SIZE, 25, offline=True, projection=projection) as writer:
        for background_seed, texture_seed, box in frames:
            grey = make_texture(100 + background_seed, SIZE, 20).mean(axis=2, keepdims=True)
            image = (grey / 2 + 50).astype(np.uint8).repeat(3, axis=2)
            if box:
                columns = np.arange(box[0], box[0] + SIDE) % SIZE[0]
                image[box[1] : box[1] + SIDE, columns] = make_texture(texture_seed, (SIDE, SIDE), 4)
            writer.write(image)
    return path


def list_exposed_frames(output_path, source_path, boxes):
    """Return the frames on which either half of the box keeps a quarter of its detail."""
    exposed = []
    frames = (read_all_frames(path) for path in (output_path, source_path))
    for new, old, box in zip(*frames, boxes, strict=True):
        for offset in (0, SIDE // 2) if box else ():
            columns = (box[0] + offset + np.arange(SIDE // 2)) % SIZE[0]
            crops = (
                item.image[box[1] : box[1] + SIDE, columns].mean(axis=2) for item in (new, old)
            )
            new_detail, old_detail = (crop - cv2.GaussianBlur(crop, (0, 0), 2) for crop in crops)
            if (new_detail * old_detail).sum() > (old_detail**2).sum() / 4:
                exposed.append(new.index)
    return exposed


def plan_regions(project, shot_cuts=()):
    builder = ReportBuilder(project.video.size)
    regions = dict(plan_redactions(project, project.targets, shot_cuts, builder, margin=0.5))
    return regions, builder.build_report()


def get_mean_area_fraction(regions):
    return np.mean([compute_union_area(items) for items in regions.values()]) / np.prod(SIZE)


def test_three_targets_in_three_shots_leave_most_of_the_frame_clear(tmp_path):
    boxes = [(40 + 2 * index, 40 + 60 * (index // 20), SIDE, SIDE) for index in range(60)]
    frames = [(index // 20, index // 20, box) for index, box in enumerate(boxes)]
    project = new_project(path := write_scene(tmp_path / "in.mp4", frames))
    project.set_keyframes((shot, 20 * shot + 5, boxes[20 * shot + 5]) for shot in range(3))
    assert get_mean_area_fraction(plan_regions(project, [20, 40])[0]) == 1  # Not yet tracked.
    track_project(project)
    assert find_shot_cuts(path) == [20, 40]
    regions, _ = plan_regions(project, [20, 40])
    assert get_mean_area_fraction(regions) < 0.15
    for frame, (x, y, _, _) in enumerate(boxes):
        assert any(
            r.left <= x <= r.right - SIDE and r.top <= y <= r.bottom - SIDE for r in regions[frame]
        )


def test_search_finds_a_lost_target_in_another_shot_and_reports_its_absence(tmp_path):
    boxes = [(30, 30, SIDE, SIDE)] * 10 + [None] * 10 + [(250, 180, SIDE, SIDE)] * 10
    frames = [(index // 10, 0, box) for index, box in enumerate(boxes)]
    project = new_project(path := write_scene(tmp_path / "in.mp4", frames))
    set_state(add_finished_target(project, 0, [boxes[0]] * 30), range(10, 30), State.LOST)
    report = render(project, "blur", tmp_path / "out.mp4")
    assert list_exposed_frames(tmp_path / "out.mp4", path, boxes) == []
    assert report.unblurred_ranges == ((0, range(10, 20), UnblurredReason.NOT_FOUND),)
    ((target_id, uncertain_frames, area_fraction),) = report
    assert (target_id, uncertain_frames) == (0, range(20, 30))
    assert area_fraction < 0.15


@pytest.mark.parametrize("step", [3, 15])
def test_frames_between_and_after_the_steps_are_covered(tmp_path, step):
    boxes = [
        (10 + 2 * i, 100 + round(60 * np.sin(2 * np.pi * i / 15)), SIDE, SIDE) for i in range(42)
    ]
    path = write_scene(tmp_path / "in.mp4", [(0, 0, box) for box in boxes])
    project = new_project(path, span=Span(step=step))
    project.set_keyframe(0, 0, boxes[0])
    track_project(project)
    assert render(project, "blur", tmp_path / "out.mp4").unblurred_ranges == ()
    assert list_exposed_frames(tmp_path / "out.mp4", path, boxes) == []


def test_target_that_returns_before_its_next_box_is_covered(tmp_path):
    boxes = [None if 10 <= i < 25 else (10 + 5 * i, 100, SIDE, SIDE) for i in range(50)]
    project = new_project(path := write_scene(tmp_path / "in.mp4", [(0, 0, box) for box in boxes]))
    project.set_keyframes([(0, 0, boxes[0]), (0, 10, None), (0, 45, boxes[45])])
    track_project(project)
    report = render(project, "blur", tmp_path / "out.mp4")
    assert list_exposed_frames(tmp_path / "out.mp4", path, boxes) == []
    unblurred = [frame for item in report.unblurred_ranges for frame in item.frames]
    assert set(range(10, 20)) <= set(unblurred) <= set(range(10, 25))


def test_blur_wraps_at_the_seam_and_keeps_the_projection(tmp_path):
    boxes = [(30 - 3 * index, 100, SIDE, SIDE) for index in range(35)]
    path = write_scene(tmp_path / "in.mp4", [(0, 0, box) for box in boxes], EQUIRECTANGULAR)
    project = new_project(path)
    project.set_keyframe(0, 0, boxes[0])
    track_project(project)
    render(project, "blur", tmp_path / "out.mp4")
    assert list_exposed_frames(tmp_path / "out.mp4", path, boxes) == []
    render(project, Follow(), tmp_path / "crop.mp4")
    for name, expected in (("out.mp4", EQUIRECTANGULAR), ("crop.mp4", None)):
        with av.open(tmp_path / name) as container:
            assert Projection.from_stream(container.streams.video[0]) == expected
    with pytest.raises(TrackerError, match=r"only in \.mp4"):
        render(project, "blur", tmp_path / "out.mkv")
    assert not (tmp_path / "out.mkv").exists()


def test_projection_tag_leaves_the_audio_intact(clip, tmp_path):
    with open_source(clip) as source:
        source_file = SourceFile.from_source(source)
        with VideoWriter(
            path := tmp_path / "a.mp4",
            source.size,
            source.fps,
            source_file=source_file,
            offline=True,
            projection=EQUIRECTANGULAR,
        ) as writer:
            for frame in source:
                writer.write(frame.image, frame.time_s)
    assert read_audio_packets(path) == read_audio_packets(clip)
    with open_source(path) as source:
        assert SourceFile.from_source(source).projection == EQUIRECTANGULAR


def test_frames_missing_from_an_import_are_covered(tmp_path):
    boxes = [(10 + 4 * index, 100, SIDE, SIDE) for index in range(30)]
    path = write_scene(tmp_path / "in.mp4", [(0, 0, box) for box in boxes])
    rows = [f"{i + 1},1,{boxes[i][0] + 1},101,{SIDE},{SIDE},1,1,1\n" for i in (10, 15, 20)]
    (tmp_path / "gt.txt").write_text("".join(rows))
    project = import_annotation(path, tmp_path / "gt.txt", format="mot")
    assert render(project, "blur", tmp_path / "out.mp4").unblurred_ranges == ()
    assert list_exposed_frames(tmp_path / "out.mp4", path, boxes) == []


def test_stereoscopic_360_video_is_refused(tmp_path):
    path = write_scene(tmp_path / "in.mp4", [(0, 0, None)] * 2, EQUIRECTANGULAR)
    old = b'xmlns:GSpherical="http://ns.google.com/videos/1.0/spherical/">'
    new = b"><GSpherical:StereoMode>top-bottom</GSpherical:StereoMode>".ljust(len(old))
    path.write_bytes(path.read_bytes().replace(old, new).replace(b"sv3d", b"free"))
    project = new_project(path)
    project.set_keyframe(0, 0, (10, 10, SIDE, SIDE))
    with pytest.raises(TrackerError, match="stereoscopic"):
        render(project, "blur", tmp_path / "out.mp4")


@pytest.fixture(scope="module")
def blank_clip(tmp_path_factory):
    """A clip on which the search finds nothing."""
    with VideoWriter(path := tmp_path_factory.mktemp("blur") / "blank.mp4", SIZE, 25) as writer:
        for _ in range(200):
            writer.write(np.zeros((*SIZE[::-1], 3), np.uint8))
    return path


def test_region_grows_with_time_and_is_limited_while_the_target_is_located(blank_clip):
    project = make_trajectory_project(blank_clip, [(160, 120)] * 200)
    set_state(project.targets[0], [*range(50, 70), 105, 115], State.UNCERTAIN)
    set_state(project.targets[0], range(150, 200), State.LOST)
    regions, report = plan_regions(project)
    left = {frame: min(region.left for region in items) for frame, items in regions.items()}
    assert regions[0] == regions[90] == [(140, 100, 180, 140, 20)]
    assert 140 > left[50] > left[53] > left[57] == left[59] > 100
    assert compute_union_area(regions[199]) == np.prod(SIZE)
    assert [item.frames for item in report] == [range(50, 70), range(105, 116), range(150, 200)]


def test_margin_is_kept_after_box_shrinks(blank_clip):
    project = make_trajectory_project(blank_clip, [(160, 120)] * 200)
    project.targets[0].track.boxes[100:] = 155, 115, 10, 10
    regions, _ = plan_regions(project)
    assert [regions[frame][0][:4] for frame in (120, 190)] == [
        (145, 105, 175, 135),
        (150, 110, 170, 130),
    ]


def test_region_and_crop_do_not_cross_a_cut(blank_clip):
    project = make_trajectory_project(blank_clip, [(60, 120)] * 40 + [(260, 120)] * 40)
    regions, _ = plan_regions(project, [40])
    assert (regions[39], regions[40]) == ([(40, 100, 80, 140, 20)], [(240, 100, 280, 140, 20)])
    context = RenderContext(project, project.targets, ColourTags(), Fraction(1), lambda: [40])
    crop = Follow(aspect=1, zoom=3).create_plan(context).crop
    ramp = [np.tile(np.arange(320 // n, dtype=np.uint16), (240 // n, 1)) for n in (1, 2, 2)]
    assert [crop(frame, ramp)[0][0, 0] for frame in range(80)] == [20] * 40 + [220] * 40


def test_too_many_unknown_targets_redact_the_whole_frame(blank_clip):
    project = new_project(blank_clip, span=Span(0, 20))
    project.set_keyframes((index, 0, (index, 0, 9, 9)) for index in range(MAX_SEARCHED_TARGETS + 1))
    assert plan_regions(project)[0][1] == [(0, 0, *SIZE, 0)]


@pytest.mark.parametrize("seed", range(3))
def test_every_frame_is_either_redacted_or_reported(blank_clip, seed):
    generator = np.random.default_rng(seed)
    project = make_trajectory_project(blank_clip, generator.uniform(20, 200, (40, 2)))
    absence_start = int(generator.integers(1, 30))
    project.mark_absent(0, absence_start, absence_start + 5)
    target = add_finished_target(project, 0, [(50, 50, 20, 20)] * 40)
    set_state(target, range(generator.integers(1, 40), 40), State.LOST)
    regions, report = plan_regions(
        project, sorted(generator.choice(range(1, 40), 3, False).tolist())
    )
    unblurred = [frame for item in report.unblurred_ranges for frame in item.frames]
    assert unblurred == [frame for frame in range(40) if not regions[frame]]
    assert set(range(absence_start, absence_start + 5)) <= set(unblurred)


@pytest.mark.parametrize("seed", range(5))
def test_union_area_equals_the_pixel_count(seed):
    mask, regions = np.zeros((60, 60), bool), []
    for x, y, width, height in np.random.default_rng(seed).integers(1, 30, (6, 4)):
        mask[y : y + height, x : x + width] = True
        regions.append(Region(x, y, x + width, y + height, 0))
    assert compute_union_area(regions) == mask.sum()


def test_name_that_is_a_number_and_another_label_is_an_error(project):
    project.rename(0, "1")
    project.rename(1, "2")
    with pytest.raises(TrackerError, match=r"ambiguous.*id:1 or label:1"):
        select_targets(project, "1")
    selectors = 1, "id:1", "label:1", "2", "0"
    assert [list(select_targets(project, item)) for item in selectors] == [[1], [1], [0], [1], [0]]
    project.rename(0, "0")
    assert list(select_targets(project, "0")) == [0]

from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from tests.app.commands import run_command
from tests.outputs.projects import (
    ABSENCE_START,
    ABSENCE_STOP,
    LOST_FRAMES,
    add_finished_target,
    invoke_cli,
    make_trajectory_project,
)
from tests.video.audio_clips import measure_beep_offset_s, read_audio_packets
from tests.video.clips import decode_frame_index, get_ground_truth_box, write_clip
from tests.video.reading import read_all_frames
from tracker import Blur, Box, Follow, Marks, TrackerError, new_project, render
from tracker.outputs.rendering.effect import RenderContext
from tracker.video.colour import ColourTags
from tracker.video.frames import Span

EMPTY_OVERLAY = Marks(boxes=False, labels=False, trails=False)


def crop_box(image, box):
    x, y, width, height = box
    return image[y : y + height, x : x + width].astype(float)


def measure_retained_detail(new, old, box):
    """Return the fraction of the high-frequency content of `box` that remains, from 0 to 1."""
    new, old = (crop_box(image, box).mean(axis=2) for image in (new, old))
    new, old = (image - cv2.GaussianBlur(image, (0, 0), 3) for image in (new, old))
    return (new * old).sum() / (old * old).sum()


def decode_first_frame(path):
    with av.open(path) as container:
        return next(container.decode(video=0))


@pytest.mark.parametrize("effect", ["blur", "pixelate"])
def test_blur_redacts_targets_while_they_are_lost(project, clip, tmp_path, effect):
    project.targets[0].track.boxes[LOST_FRAMES] = (280, 0, 10, 10)
    project.mark_absent(1, ABSENCE_START, ABSENCE_STOP)
    for target in project.targets.values():
        target.pending.clear()
    report = render(project, effect, tmp_path / "a.mp4")
    for (frame, _, new), (_, _, old) in zip(
        read_all_frames(tmp_path / "a.mp4"), read_all_frames(clip), strict=True
    ):
        assert measure_retained_detail(new, old, get_ground_truth_box(frame)) < 0.15
        expected_detail = float(ABSENCE_START <= frame < ABSENCE_STOP)
        assert measure_retained_detail(new, old, get_ground_truth_box(frame, 1)) == pytest.approx(
            expected_detail, abs=0.15
        )
    # The run of `tracking` after the loss is too short to be trusted.
    assert [segment[:2] for segment in report] == [(0, range(20, 50))]
    assert report.unblurred_ranges == ((1, range(ABSENCE_START, ABSENCE_STOP), "marked absent"),)


def test_blur_copies_audio_strips_location_and_lists_uncertain_segments(
    project_path, clip, tmp_path
):
    output = invoke_cli("render", project_path, "--effect", "blur", "--out", "blurred.mp4")
    assert "ball: frames 20 to 49 (0.80 to 1.96 s), up to " in output
    assert "cube: frames 40 to 40 (1.60 to 1.60 s), unblurred: marked absent" in output
    assert read_audio_packets("blurred.mp4") == read_audio_packets(clip)
    for metadata in (b"Eiffel", b"loci"):
        assert metadata in clip.read_bytes()
        assert metadata not in (tmp_path / "blurred.mp4").read_bytes()


def test_skipped_frames_are_blurred_and_output_is_trimmed_to_span(clip, tmp_path):
    project = new_project(clip, span=Span(0, 41, 4))
    add_finished_target(project, 0, [get_ground_truth_box(frame) for frame in range(50)])
    assert render(project, Blur(margin=0), tmp_path / "a.mp4") == ()
    pairs = list(zip(read_all_frames(tmp_path / "a.mp4"), read_all_frames(clip)[:41], strict=True))
    for new, old in pairs:
        assert measure_retained_detail(new.image, old.image, get_ground_truth_box(old.index)) < 0.15


@pytest.mark.parametrize("element", ["boxes", "labels", "trails"])
def test_overlay_elements_are_independent_and_omitted_for_lost_target(project, element):
    context = RenderContext(project, {0: project.targets[0]}, ColourTags(), Fraction(1))
    draw = Marks(**vars(EMPTY_OVERLAY) | {element: True}).create_plan(context).draw
    located, lost = np.zeros((2, 240, 320), np.uint8)
    for frame, luma in ((15, located), (LOST_FRAMES[1], lost)):
        draw(frame, [luma, *np.zeros((2, 120, 160), np.uint8)])
    x, y, _, _ = get_ground_truth_box(15)
    regions = {
        "boxes": (x, y + 40, 40, 2),
        "labels": (x, y - 12, 20, 6),
        "trails": (x + 16, y + 16, 8, 8),
    }
    assert {name for name, region in regions.items() if crop_box(located, region).any()} == {
        element
    }
    assert not lost.any()


def test_overlay_has_target_colour_and_synchronised_audio(project, tmp_path):
    project.set_span(Span(0, 48))
    render(project, "overlay", tmp_path / "a.mkv")
    x, y, _, _ = get_ground_truth_box(0, 1)
    edge = crop_box(read_all_frames(tmp_path / "a.mkv")[0].image, (x + 5, y + 40, 30, 2)).mean(
        axis=(0, 1)
    )
    assert edge == pytest.approx((0xF6, 0xB6, 0x29), abs=25)
    assert measure_beep_offset_s(tmp_path / "a.mkv") == pytest.approx(0, abs=0.002)


def test_follow_keeps_target_inside_crop_of_requested_aspect_ratio(project_path, clip):
    invoke_cli(
        "render", project_path, "--effect=follow", "--aspect=9:16", "--target=0", "--out=a.mp4"
    )
    left_edges = []
    for (frame, _, crop), old in zip(read_all_frames("a.mp4"), read_all_frames(clip), strict=True):
        assert crop.shape == (240, 136, 3)
        errors = cv2.matchTemplate(old.image, crop, cv2.TM_SQDIFF_NORMED)[0]
        left_edges.append(left := errors.argmin())
        assert errors[left] < 0.005
        assert left <= get_ground_truth_box(frame)[0] <= left + 136 - 40
    assert left_edges[-1] - left_edges[0] > 25
    assert np.abs(np.diff(left_edges, 2)).max() <= 1


def test_follow_ignores_jitter_and_tracks_fast_motion(clip):
    x = np.interp(np.arange(200), (0, 100, 115, 200), (60, 60, 260, 260))
    project = make_trajectory_project(clip, np.c_[x + np.tile((3, -3), 100), np.full(200, 120)])
    context = RenderContext(project, project.targets, ColourTags(), Fraction(1))
    plan = Follow(aspect=1, zoom=3).create_plan(context)
    ramp = [np.tile(np.arange(320 // n, dtype=np.uint16), (240 // n, 1)) for n in (1, 2, 2)]
    left_edges = np.array([plan.crop(frame, ramp)[0][0, 0] for frame in range(200)], int)
    assert plan.size == (80, 80)
    assert np.ptp(left_edges[:50]) == 0
    assert (np.abs(left_edges + 40 - project.targets[0].track.boxes[:, 0] - 10) <= 30).all()
    assert np.abs(np.diff(left_edges, 2)).max() <= 4


@pytest.mark.parametrize("name", ["a.mp4", "a.webm"])
def test_timestamps_pixel_aspect_rotation_and_colour_tags_are_preserved(tmp_path, name):
    times_ms = [0, 40, 50, 300, 340, 500]
    tags = {"colorspace": "bt709", "color_primaries": "smpte432", "color_trc": "bt709"}
    settings = {
        "pixel_aspect": Fraction(4, 3),
        "rotation": 90,
        "options": tags | {"color_range": "pc"},
    }
    clip = write_clip(tmp_path / "in.mp4", 6, times_ms=times_ms, **settings)
    project = new_project(clip)
    project.set_keyframe(0, 0, (10, 10, 20, 20))
    render(project, EMPTY_OVERLAY, tmp_path / name)
    for new, old in zip(read_all_frames(tmp_path / name), read_all_frames(clip), strict=True):
        assert new.time_s == pytest.approx(old.time_s, abs=0.0012)
        assert np.abs((new.image.astype(int) - old.image).mean(axis=(0, 1))).max() < 0.4
    assert ColourTags.from_av_frame(decode_first_frame(tmp_path / name)) == (1, 2, 12, 1)
    render(project, Follow(aspect=1), tmp_path / "b.mp4")
    with av.open(tmp_path / "b.mp4") as container:
        assert container.streams.video[0].sample_aspect_ratio == Fraction(3, 4)
    assert read_all_frames(tmp_path / "b.mp4")[0].image.shape == (180, 240, 3)


@pytest.mark.parametrize(("suffix", "transfer", "bit_depth"), [(".mov", 18, 10), (".webm", 13, 8)])
def test_hdr_is_preserved_if_container_supports_it(tmp_path, suffix, transfer, bit_depth):
    tags = {"colorspace": "bt2020nc", "color_primaries": "bt2020", "color_trc": "arib-std-b67"}
    project = new_project(clip := write_clip(tmp_path / "in.mp4", 3, options=tags))
    project.set_keyframe(0, 0, get_ground_truth_box(0))
    render(project, "overlay", tmp_path / f"a{suffix}")
    frame = decode_first_frame(tmp_path / f"a{suffix}")
    assert (frame.color_trc, frame.format.components[0].bits) == (transfer, bit_depth)
    new, old = (
        read_all_frames(path)[2].image.astype(int) for path in (tmp_path / f"a{suffix}", clip)
    )
    assert np.abs(new - old).mean() < 5


def test_edge_case_videos_render_frame_for_frame(real_data, tmp_path):
    names = "av1.mp4 hevc10_hlg.mp4 odd_321x241.webm raw.h264 sizechange.ts anim.gif png16"
    for name in (*names.split(), "stack16.tif", "damaged_middle.mp4", "rot90_phone.mp4"):
        project = new_project(original := real_data / "awkward" / name)
        project.set_keyframe(0, 0, Box(20, 100, 40, 40))
        render(project, EMPTY_OVERLAY, tmp_path / "a.mp4", overwrite=True)
        for new, old in zip(
            read_all_frames(tmp_path / "a.mp4"), read_all_frames(original), strict=True
        ):
            assert new.time_s == pytest.approx(old.time_s, abs=0.002), name
            unpadded = new.image[: len(old.image), : old.image.shape[1]]
            assert cv2.absdiff(unpadded, old.image).mean() < 5, name


def test_interrupted_render_preserves_existing_file(project, tmp_path):
    def raise_interrupt(completed, total):
        if completed > 30:
            raise KeyboardInterrupt

    render(project, EMPTY_OVERLAY, tmp_path / "a.mp4")
    with pytest.raises(KeyboardInterrupt):
        render(project, "blur", tmp_path / "a.mp4", overwrite=True, progress=raise_interrupt)
    assert [path.name for path in tmp_path.iterdir()] == ["a.mp4"]
    assert [
        decode_frame_index(frame.image) for frame in read_all_frames(tmp_path / "a.mp4")
    ] == list(range(50))


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ("--effect=blur --out=a.gif", "ends in .mp4"),
        ("--effect=blur --out=a.mp4 --target=face", "no target 'face'"),
        ("--effect=blur --out=a.mp4 --margin=-1", "0 or more"),
        ("--effect=blur --out=a.mp4 --aspect=1:1", "does not apply"),
        ("--effect=follow --out=a.mp4 --aspect=9:0", "WIDTH:HEIGHT"),
        ("--effect=follow --out=a.mp4 --zoom=90", "only 2x2"),
        ("--effect=overlay --force --out={}", "an input"),
    ],
)
def test_invalid_option_raises_and_writes_nothing(
    project_path, clip, tmp_path, options, expected_message
):
    before = set(tmp_path.iterdir())
    with pytest.raises(TrackerError, match=expected_message):
        invoke_cli("render", project_path, *options.format(clip).split())
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize("targets", ["--box={}", "--key=0,0,{} --project=a.l2ecm"])
def test_track_command_copies_audio_to_its_video(clip, tmp_path, targets):
    options = targets.format(",".join(map(str, get_ground_truth_box(0)))).split()
    process = run_command("track", clip, *options, "--video=a.mp4", "--no-window", cwd=tmp_path)
    assert process.returncode == 0, process.stderr
    assert read_audio_packets(tmp_path / "a.mp4") == read_audio_packets(clip)

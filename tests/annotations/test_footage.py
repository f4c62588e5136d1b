"""Matching an annotation to its video: image names, image sizes and frame numbers."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tracker.annotations import Footage, read_annotation
from tracker.errors import InputError
from tracker.evaluation.sequences.sequence import Sequence, load_ground_truth
from tracker.video.source import open_source

NAN = [np.nan] * 4
BOXES = np.array([[10 + 4 * n, 20 + n, 30, 40] for n in range(12)], float)
NAMES = [f"f{n}.png" for n in range(1, 13)]
IMAGE_DIRECTORY = Footage("frames", (320, 240), 12, tuple(map(Path, NAMES)))
VIDEO = Footage("clip.mp4", (320, 240), 12)


@pytest.fixture(scope="module")
def read_content(tmp_path_factory):
    def write_and_read(text, footage, name="a.csv", **options):
        path = tmp_path_factory.mktemp("footage") / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_annotation(path, footage=footage, **options)

    return write_and_read


def format_cells(box):
    return ",".join(f"{value:g}" for value in box)


def format_corners(box):
    x, y, width, height = box
    return f'xtl="{x}" ytl="{y}" xbr="{x + width}" ybr="{y + height}"'


def make_track_xml(boxes, first_frame=0, track_id=0, task_id=""):
    shapes = (
        f'<box frame="{first_frame + n}" {format_corners(box)}/>' for n, box in enumerate(boxes)
    )
    return f'<track id="{track_id}" label="a" task_id="{task_id}">{"".join(shapes)}</track>'


def make_cvat_xml(meta, body):
    return f"<annotations><meta>{meta}</meta>{body}</annotations>"


def make_elements(**values):
    return "".join(f"<{tag}>{value}</{tag}>" for tag, value in values.items())


def make_images_xml(order):
    images = (
        f'<image id="{index}" name="set/{NAMES[n]}">'
        f'<box label="a" {format_corners(BOXES[n])}/></image>'
        for index, n in enumerate(order)
    )
    return make_cvat_xml("", "".join(images))


@given(st.permutations(range(12)), st.sampled_from([IMAGE_DIRECTORY, VIDEO, None]))
def test_boxes_are_matched_by_image_name(read_content, order, footage):
    sheet = "".join(f"C:\\shots\\{NAMES[n].upper()},{format_cells(BOXES[n])}\n" for n in order)
    darklabel = "".join(f"{NAMES[n]},car,0,{format_cells(BOXES[n])}\n" for n in order)
    assert_allclose(read_content("filename,x,y,w,h\n" + sheet, footage).boxes, BOXES)
    assert_allclose(read_content(darklabel, footage).boxes, BOXES)
    assert_allclose(read_content(make_images_xml(order), footage, "a.xml").boxes, BOXES)


def test_image_names_override_frame_numbers_and_suffixes(read_content):
    annotation = read_content(
        "frame,image,x,y,w,h\n7,f3.jpg,5,6,7,8\n8,f1.jpg,1,2,3,4\n", IMAGE_DIRECTORY
    )
    assert_allclose(annotation.boxes, [[1, 2, 3, 4], NAN, [5, 6, 7, 8]])


def test_image_missing_from_cvat_file_is_not_absent(read_content):
    text = make_images_xml([0, 3]).replace("</ann", '<image id="2" name="f2.png"/></ann')
    assert read_content(text, IMAGE_DIRECTORY, "a.xml").absent.tolist() == [
        False,
        True,
        False,
        False,
    ]


@pytest.mark.parametrize(("ids", "numbers"), [([0, 1, 2], [1, 2, 3]), ([0, 5, 10], [0, 5, 10])])
def test_generated_cvat_names_are_used_only_if_all_match(read_content, ids, numbers):
    box = f'<box label="a" {format_corners(BOXES[0])}/>'
    images = (f'<image id="{n}" name="frame_{n:06d}">{box * (n == ids[2])}</image>' for n in ids)
    footage = Footage(images=tuple(Path(f"frame_{n:06d}.png") for n in numbers))
    assert_allclose(
        read_content(make_cvat_xml("", "".join(images)), footage, "a.xml").boxes,
        [NAN, NAN, BOXES[0]],
    )


def test_missing_named_image_is_rejected(read_content):
    with pytest.raises(InputError, match=r"line 3: frames has no image named 'f99\.png'"):
        read_content("file,x,y,w,h\nf1.png,5,6,7,8\nf99.png,5,6,7,8\n", IMAGE_DIRECTORY)


def test_video_name_column_is_not_an_image_column(read_content):
    assert len(read_content("file,x,y,w,h\n" + "clip.mp4,5,6,7,8\n" * 3, VIDEO).boxes) == 3


@pytest.mark.parametrize(
    "text",
    [
        "x (%),y (%),width (%),height (%)\n10,25,50,12.5\n",
        "x,y,w,h\n%,%,%,%\n10,25,50,12.5\n",
        "cx_norm,cy_norm,w_norm,h_norm\n0.35,0.3125,0.5,0.125\n",
        "x,y,w,h,image_width,image_height\n16,30,80,15,160,120\n",
        "width,height,xmin,ymin,xmax,ymax\n640,480,64,120,384,180\n",
        "width,height,xmin,ymin,xmax,ymax\n160,30,32,60,192,90\n",
        make_cvat_xml(
            make_elements(task=make_elements(original_size=make_elements(width=160, height=120))),
            make_track_xml([(16, 30, 80, 15)]),
        ),
        make_cvat_xml(
            make_elements(job="", original_size=make_elements(width=160, height=120)),
            make_track_xml([(16, 30, 80, 15)]),
        ),
        make_cvat_xml(
            "",
            '<image id="0" width="160" height="120">'
            f'<box label="a" {format_corners((16, 30, 80, 15))}/>'
            "</image>",
        ),
    ],
)
def test_boxes_are_scaled_from_stated_image_size(read_content, text):
    annotation = read_content(text, VIDEO, "a.xml" if text.startswith("<") else "a.csv")
    assert_allclose(annotation.boxes, [[32, 60, 160, 30]])
    assert ("scaled from" in annotation.reading) != ("160,30" in text)


def test_aspect_ratio_mismatch_reports_both_sizes(read_content):
    text = make_cvat_xml(
        make_elements(task=make_elements(original_size=make_elements(width=240, height=320))),
        make_track_xml(BOXES),
    )
    with pytest.raises(InputError, match=r"240x320 .* 320x240"):
        read_content(text, VIDEO, "a.xml")


def make_project_xml(body):
    tasks = [
        make_elements(id=1, size=50, subset="Test", source="test.mp4"),
        make_elements(
            id=2, size=4, start_frame=2, frame_filter="step=5", subset="Train", source="a.mp4"
        ),
        make_elements(id=3, size=12, stop_frame=11, subset="Train", source="Clip.avi"),
    ]
    return make_cvat_xml(
        make_elements(
            project=make_elements(tasks="".join(make_elements(task=task) for task in tasks))
        ),
        body,
    )


def test_cvat_project_frame_numbers_continue_within_subset(read_content):
    expected_track, other_track = (
        make_track_xml(BOXES, first_frame=22, track_id=1, task_id=3),
        make_track_xml(BOXES + 1, task_id=1),
    )
    assert_allclose(
        read_content(make_project_xml(other_track + expected_track), VIDEO, "a.xml").boxes, BOXES
    )
    assert_allclose(read_content(make_project_xml(expected_track), None, "a.xml").boxes, BOXES)
    with pytest.raises(InputError, match=r"3 tasks.*test\.mp4, a\.mp4, Clip\.avi"):
        read_content(
            make_project_xml(other_track + expected_track), Footage("renamed.mp4"), "a.xml"
        )


def test_frames_before_cvat_job_are_not_absent(read_content):
    text = make_cvat_xml(
        make_elements(job=make_elements(start_frame=2, stop_frame=4)),
        make_track_xml(BOXES[:1], first_frame=3),
    )
    assert read_content(text, VIDEO, "a.xml").absent.tolist() == [False, False, True, False, True]


@pytest.mark.parametrize(
    ("column_name", "options", "frame"),
    [("frame (from 1)", {}, 5), ("Frame (0-based)", {}, 6), ("frame", {"format_name": "csv0"}, 6)],
)
def test_stated_frame_base_resolves_ambiguous_numbers(read_content, column_name, options, frame):
    annotation = read_content(f"{column_name},x,y,w,h\n6,5,6,7,8\n", VIDEO, **options)
    assert annotation.boxes[frame].tolist() == [5, 6, 7, 8]


@given(st.sets(st.integers(0, 11), max_size=11), st.sampled_from(["", "x;y;w;h\n"]), st.booleans())
def test_empty_rows_are_absent_frames(read_content, absent_frames, header, is_padded):
    is_padded &= 11 not in absent_frames
    rows = [",,," if n in absent_frames else format_cells(box) for n, box in enumerate(BOXES)]
    text = header + "\n".join(rows + [",,,"] * 3 * is_padded).replace(",", ";")
    annotation = read_content(text, VIDEO, format_name="csv" if header else "xywh")
    assert set(np.flatnonzero(annotation.absent)) == absent_frames
    assert_allclose(
        annotation.boxes[~annotation.absent], np.delete(BOXES, list(absent_frames), axis=0)
    )


def test_empty_rows_are_ignored_if_every_frame_has_a_box(read_content):
    text = "x,y,w,h\n,,,\n" + "".join(f"{format_cells(box)}\n,,,\n" for box in BOXES)
    assert_allclose(read_content(text, VIDEO).boxes, BOXES)


def test_repeated_dash_rows_are_absences_not_units(read_content):
    annotation = read_content("x,y,w,h\n-,-,-,-\n5,6,7,8\n-,-,-,-\n", None)
    assert annotation.absent.tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("name", "frames", "visible_frames"),
    [
        ("cvat_images.xml", "frames12", range(12)),
        ("cvat_project.xml", "clip.mp4", range(35)),
        ("cvat_half.xml", "clip.mp4", range(60)),
        ("percent.csv", "clip.mp4", range(60)),
        ("centre_paren.csv", "clip.mp4", range(60)),
        ("darklabel.txt", "clip.mp4", range(60)),
        ("empty_cells.csv", "clip.mp4", [*range(10), *range(20, 60)]),
    ],
)
def test_files_from_other_tools(real_data, name, frames, visible_frames):
    directory = real_data / "misread"
    with open_source(directory / frames) as source:
        boxes = load_ground_truth(
            Sequence(name, directory / frames, directory / name), source
        ).boxes
    assert np.flatnonzero(np.isfinite(boxes[:, 0])).tolist() == list(visible_frames)
    assert_allclose(
        boxes[visible_frames],
        np.loadtxt(directory / "boxes.txt", delimiter=",")[visible_frames],
        atol=0.02,
    )

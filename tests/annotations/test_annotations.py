from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.annotations.format_samples import BOXES, SAMPLES
from tracker.annotations import FORMATS, read_annotation
from tracker.cli.flags import format_flag
from tracker.errors import FileError, InputError
from tracker.messages.parameters import use_parameter_formatter

NAN = [np.nan] * 4


@pytest.fixture
def read_content(tmp_path):
    def write_and_read(text, name="boxes.txt", sidecars=None, is_directory=False, **options):
        for path, content in {name: text, **(sidecars or {})}.items():
            (tmp_path / path).parent.mkdir(exist_ok=True)
            (tmp_path / path).write_bytes(
                content if isinstance(content, bytes) else content.encode()
            )
        return read_annotation(tmp_path if is_directory else tmp_path / name, **options)

    return write_and_read


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_reads_the_same_boxes(read_content, name):
    sample = SAMPLES[name]
    format_name = None if sample.is_detected else name
    annotation = read_content(
        sample.text,
        sample.file_name,
        sample.sidecars,
        sample.is_directory,
        footage=sample.footage,
        format_name=format_name,
        object_id=sample.object_id,
    )
    assert_allclose(annotation.boxes, BOXES)
    assert annotation.absent.tolist() == [False, False, True, False]
    assert annotation.reading.startswith(f"{name}: ")


def test_every_format_is_documented():
    page = (Path(__file__).parents[2] / "docs/annotations.md").read_text("utf-8")
    assert [name for name in FORMATS if f"| `{name}` |" not in page] == []


VARIANTS = {
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "mixed delimiters": lambda text: "".join(
        line.replace(",", ",\t"[index % 2]) for index, line in enumerate(text.splitlines(True))
    ),
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF line endings": lambda text: text.replace("\n", "\r\n"),
    "CR line endings": lambda text: text.replace("\n", "\r"),
    "title": lambda text: "Export of 2024-05-01, camera 2\n\n" + text,
    "title in a code page": lambda text: "Vidéo,,,\n".encode("cp1252") + text.encode(),
    "empty rows": lambda text: "\n" + text.replace("\n", "\n\n") + ",,,\n",
    "UTF-16": lambda text: text.replace(",", "\t").encode("utf-16"),
    "GBK title": lambda text: ("视频标注，第二台摄像机\n" + text).encode("gbk"),
    "empty columns": lambda text: "".join(f",{line},,\n" for line in text.splitlines()),
    "quotes": lambda text: "".join(
        '"' + line.replace(",", '","') + '"\n' for line in text.splitlines()
    ),
    "upper case": str.upper,
    "comment": lambda text: text + "# the end\n",
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("name", ["xywh", "otb", "tlp", "mot", "vot", "csv", "l2ecm"])
def test_delimiter_and_encoding_variants_read_identically(read_content, name, variant):
    sample = SAMPLES[name]
    annotation = read_content(
        VARIANTS[variant](sample.text), sample.file_name, object_id=sample.object_id
    )
    assert_allclose(annotation.boxes, BOXES)


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("xywh", "x,y,w,h"),
        ("xywh", "My four word title"),
        ("xywh", "The columns below are x y w h"),
        ("otb", "# X (px),Y (px),Width,Height"),
        ("tlp", "frameID,xmin,ymin,width,height,isLost"),
        ("vot", "x1,y1,x2,y2,x3,y3,x4,y4"),
        ("mot", "frame,id,bb_left,bb_top,bb_width,bb_height,conf,class,visibility"),
        ("mot", "frame,id,x,y,w,h,conf,class,visibility"),
    ],
)
def test_optional_header_does_not_change_boxes(read_content, name, header):
    sample = SAMPLES[name]
    assert_allclose(
        read_content(
            f"{header}\n{sample.text}", sample.file_name, object_id=sample.object_id
        ).boxes,
        BOXES,
    )


@pytest.mark.parametrize(
    "text",
    [
        "height,width,top,left\n40,30,20,1010\n",
        "file,width,height,xmin,ymin,xmax,ymax\na.jpg,1920,1080,1010,20,1040,60\n",
        "x0,y0,x1,y1\n1010,20,1040,60\n",
        "Clip 3, 2024, 30 fps\n1010,20,30,40\n",
        "cx,cy,w,h\n1025,40,30,40\n",
        "centroid_x,centroid_y,width,height\n1025,40,30,40\n",
        "frame,id,x,y,w,h,vx,vy,speed\n1,1,1010,20,30,40,0,0,0\n",
        'x,y,w,h,note\npx,px,px,px,\n"1,010.0",20,30,40,"two\nlines"\n',
        "x;y;w;h\n1.010,0;20;30;40\n",
        "1.01e3   20  30 40\n",
        "1010,0 20,0 30,0 40,0\n",
        "X (center),Y [Centre],Width (px),Height_px\n1025,40,30,40\n",
        "x (1-based),y (1-based),w,h\n1011,21,30,40\n",
        "x,y,w,h\n-,-,-,-\n1010,20,30,40\n",
        "frame,x,y,w,h\n#,[px],[px],[px],[px]\n0,1010,20,30,40\n",
        "frame,time (s),x,y,w,h\n,s,,,,\n0,0,1010,20,30,40\n",
        'label;x;y;w;h\n"red, large\nballoon; left";1010;20;30;40\n',
        '"the\nlabel",x,y,w,h\n"a\r\n1,2,3,4",1010,20,30,40\n',
        "0,car,0,1010,20,30,40\n",
        "x,y,w,h,confidence\n1010,20,30,40,\N{MINUS SIGN}1\n",
    ],
)
def test_column_names_and_number_formats_are_parsed(read_content, text):
    assert read_content(text).boxes.tolist() == [[1010, 20, 30, 40]]


@pytest.mark.parametrize(
    "text", ["5,6,7,8\n0,0,0,0\n5,6,7,8\n", "frame,x,y,w,h\n0,5,6,7,8\n2,5,6,7,8\n"]
)
@pytest.mark.parametrize("name", ["boxes.txt", "groundtruth_rect.txt"])
def test_unlabelled_frames_are_not_absent(read_content, text, name):
    annotation = read_content(text, name)
    assert np.isnan(annotation.boxes[:, 0]).tolist() == [False, True, False]
    assert not annotation.absent.any()


def test_header_overrides_tlp_detection(read_content):
    annotation = read_content(
        "frame,x,y,w,h,visible\n1,5,6,7,8,1\n2,5,6,7,8,0\n", "groundtruth_rect.txt"
    )
    assert annotation.absent.tolist() == [False, True]


def test_mot_results_keep_confidence(read_content):
    annotation = read_content("1,1,5,6,7,8,0.25,-1,-1,-1\n2,1,5,6,7,8,-1,-1,-1,-1\n")
    assert_allclose(annotation.confidence, [0.25, np.nan])


def test_rows_beyond_the_detection_sample_are_read(read_content):
    annotation = read_content("5,6,7,8\n" * 1500 + "0\n1.234,6,7,8.5\n")
    assert annotation.reading.startswith("vot")
    assert_allclose(annotation.boxes[1499:], [[5, 6, 7, 8], NAN, [1.234, 6, 7, 8.5]])


def test_last_duplicate_row_wins_in_track_csv(read_content):
    annotation = read_content(SAMPLES["l2ecm"].text + "1,0.03,0,1,2,3,4,0.5,tracking\n")
    assert annotation.boxes[1].tolist() == [1, 2, 3, 4]


def test_format_name_overrides_file_name(read_content):
    assert read_content("5,6,7,8", "groundtruth_rect.txt", format_name="XYWH").boxes[0, 0] == 5


def test_cvat_object_is_selected_by_label(read_content):
    assert_allclose(read_content(SAMPLES["cvat"].text, "a.xml", object_id="Car").boxes, BOXES)


def test_cvat_rotated_image_box_becomes_bounding_box(read_content):
    box = '<box label="car" xtl="10" ytl="20" xbr="50" ybr="40" rotation="90"/>'
    annotation = read_content(f'<annotations><image id="1">{box}</image></annotations>', "a.xml")
    assert_allclose(annotation.boxes, [NAN, [20, 10, 20, 40]])


def test_frames_between_cvat_keyframes_are_not_absent(read_content):
    boxes = "".join(f'<box frame="{n}" xtl="1" ytl="2" xbr="8" ybr="9"/>' for n in (0, 5))
    assert not read_content(
        f'<annotations><track id="0">{boxes}</track></annotations>', "a.xml"
    ).absent.any()


MOVING_CORNERS = "".join(f"{10 + 5 * n},20,{40 + 5 * n},60\n" for n in range(10))


@pytest.mark.parametrize(
    ("text", "name", "options", "message"),
    [
        ("1,2,3,4\n\n1,2,x,4\n", "a.txt", {}, r"a.txt, line 3: 'x' is not a number"),
        ("1O,2,3,4\n1,2,3,4\n", "a.txt", {}, "line 1: '1O' is not a number"),
        ("#REF!,2,3,4\n1,2,3,4\n", "a.txt", {}, "line 1: '#REF!' is not a number"),
        ("1,2,3,4\n12\n", "a.txt", {}, "line 2: expected 4 numbers"),
        ("1,2,3,4\n1,2,3\n", "a.txt", {}, "line 2: expected 4 numbers"),
        ("1,2,3,4\n1,2,NaN,4\n", "a.txt", {}, "line 2: the box lacks"),
        ("1,2,-3,4\n", "a.txt", {}, "line 1: the box has a negative width"),
        ("1,2,3,1e99\n", "a.txt", {}, "too large"),
        ("1,2,3,4,5\n", "a.txt", {}, "line 1: no known format has these 5 columns"),
        ("1.234;20;30;40\n", "a.txt", {}, "could be a fraction or thousands"),
        ("0.5,0.5,0.1,0.2\n", "a.txt", {}, "fractions of the frame"),
        (MOVING_CORNERS, "a.txt", {}, "bottom right corner.*--format tld.*--format xywh"),
        ("50,50,20,20\n", "a.txt", {"format_name": "tld"}, "negative width.*--format"),
        ("", "a.txt", {}, "no box"),
        (b"PK\3\4\x14\0\0\0\x08\0\xff\xd8\0", "a.xlsx", {}, "not text; save it as CSV"),
        ("1,2,3,4\n", "a.txt", {"format_name": "voc"}, "Unknown format 'voc'.*xywh"),
        ("1,2,3,4\n", "a.txt", {"object_id": "1"}, "omit --object"),
        ("1,5,5,9,9,0\n3,5,5,9,9,0\n", "a.txt", {}, "line 2: expected frame 2"),
        ("frame,x,y,w,h\n0,1,2,3,4\n0,1,2,3,4\n", "a.csv", {}, "line 3: .* on line 2"),
        ("frame,x,y,w,h\n99999999,1,2,3,4\n", "a.csv", {}, "not a frame number"),
        ("row,col,height,width\n5,6,7,8\n", "a.csv", {}, "line 1: .*'row', 'col'.*--format"),
        ("row,col,height,width,note\n5,6,7,8,\n", "a.csv", {}, "'row', 'col', 'note'"),
        ("a,b,c,d\n5,6,7,8\n", "a.csv", {}, "unknown column names .*--format"),
        ("x_mm,y_mm,w_mm,h_mm\n5,6,7,8\n", "a.csv", {}, "'x_mm'.*--format"),
        ("x (mm),y (mm),w (mm),h (mm)\n5,6,7,8\n", "a.csv", {}, "unit 'mm' of x .*--format"),
        ("x,y,w,h\ncm,cm,cm,cm\n5,6,7,8\n", "a.csv", {}, "unit 'cm' of x"),
        ("frame (s),x,y,w,h\n0,5,6,7,8\n", "a.csv", {}, "unit 's' of frame"),
        ("x (%),y (%),w,h\n5,6,7,8\n", "a.csv", {}, "different units"),
        ("x (%),y (%),w (%),h (%)\n5,6,7,8\n", "a.csv", {}, "requires the frame size"),
        ("X,Y,BX,BY,Width,Height\n9,9,5,6,7,8\n", "a.csv", {}, "two columns"),
        ("frame,x,y,w,h\n6,5,6,7,8\n", "a.csv", {}, "--format csv0 .*--first-frame 5 "),
        ('<!DOCTYPE a [<!ENTITY b "c">]><annotations/>', "a.xml", {}, "entities are not supported"),
        ("x,left,y,w,h\n1,2,3,4,5\n", "a.csv", {}, "two columns"),
        ("x,y,w,h\n1,5,2,3,4\n", "a.csv", {}, "line 2: .*more cells"),
        (
            SAMPLES["mot"].text,
            "gt.txt",
            {},
            r"2 objects; choose one with --object from 1 \(pedestrian\), 7",
        ),
        (SAMPLES["cvat"].text, "a.xml", {"object_id": "dog"}, r"0 \(person\), 1 \(car\)"),
        ("<dataset>\n<frame>\n</dataset>", "a.xml", {}, "line 3: the file is not well-formed"),
        ("<dataset>\n<frame/></dataset>", "a.xml", {}, "line 2: <frame> has no 'number'"),
        ("<svg/>", "a.xml", {}, "neither CAVIAR's nor CVAT's"),
    ],
)
def test_error_message_names_line_and_cause(read_content, text, name, options, message):
    with use_parameter_formatter(format_flag), pytest.raises(InputError, match=message):
        read_content(text, name, **options)


def test_format_name_disables_corner_check(read_content):
    assert read_content(MOVING_CORNERS, format_name="xywh").boxes[0, 2] == 40
    assert read_content(MOVING_CORNERS, format_name="corners").boxes[0, 2] == 30


def test_absence_flag_count_must_match_row_count(read_content):
    with pytest.raises(InputError, match=r"out_of_view\.txt: found 3 flags for the 1 rows"):
        read_content("1,2,3,4", "groundtruth.txt", {"out_of_view.txt": "0,0,0"})


def test_missing_and_oversized_files_are_rejected(read_content, tmp_path, monkeypatch):
    with pytest.raises(FileError, match="No such file"):
        read_annotation(tmp_path / "gone.txt")
    monkeypatch.setattr("tracker.annotations.parsing.file.MAX_BYTES", 10)
    with pytest.raises(InputError, match="at most"):
        read_content("1,2,3,4\n" * 2)


@pytest.mark.parametrize(
    ("path", "options", "sequence"),
    [
        ("tld_nan/gt.txt", {"format_name": "tld"}, "car"),
        ("caviar_xml/cols1gt.xml", {"object_id": "3"}, "mall"),
        ("tlp/groundtruth_rect.txt", {}, "car_chase"),
    ],
)
def test_original_annotations_equal_converted_copies(real_data, path, options, sequence):
    original = read_annotation(real_data / "annotations" / path, **options)
    converted = read_annotation(real_data / "sequences" / sequence / "groundtruth_rect.txt")
    assert_allclose(original.boxes, converted.boxes, atol=0.011)

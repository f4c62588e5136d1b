"""For any input, a reader returns valid boxes or raises an `InputError` that names the file."""

import json
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.annotations.datasets import write_files
from tests.annotations.format_samples import SAMPLES
from tracker.annotations import FORMATS, read_annotation
from tracker.errors import InputError

TOKENS = st.sampled_from(
    [
        *("", "0", "1", "-1", "7", "2.5", "1,5", "1.234", "1e5", "1e400", "-0", "nan", "inf", "٣"),
        *(",", ";", "\t", " ", "|", '"', "\n", "\r", "#", "\0", "\ufeff", "<", ">", "/", "&", "="),
        *("x", "y", "w", "h", "x2", "frame", "id", "lost", "px", "m1", "box", "track", "utf-16"),
    ]
)
JSON_VALUES = st.sampled_from(
    [None, True, 0, -1, 1, 2.5, 900, 1e-320, 1e300, 10**30, "", "3", "nan", [], [[]], [1], {}]
)
FORMAT_NAMES = st.none() | st.sampled_from(list(FORMATS))


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


def assert_valid_or_rejected(path, content, format_name, object_id=None, footage=None, root=None):
    path.write_bytes(content)
    try:
        annotation = read_annotation(root or path, format_name, object_id, footage)
    except InputError as error:
        assert str(error).startswith(str(root or path.parent))
        return
    boxes = annotation.boxes[~np.isnan(annotation.boxes).all(axis=1)]
    assert annotation.boxes.shape == (len(annotation.absent), 4)
    assert np.isfinite(boxes).all()
    assert (boxes[:, 2:] > 0).all()


@settings(max_examples=150)
@given(st.binary(max_size=60), st.sampled_from(["a.txt", "a.xml", "a.json", "a.zip"]), FORMAT_NAMES)
def test_arbitrary_bytes(directory, content, name, format_name):
    assert_valid_or_rejected(directory / name, content, format_name)


@settings(max_examples=300)
@given(st.lists(st.lists(TOKENS, max_size=10), max_size=4), FORMAT_NAMES)
def test_arbitrary_table(directory, rows, format_name):
    assert_valid_or_rejected(
        directory / "a.txt", "\n".join(map(",".join, rows)).encode(), format_name
    )


@pytest.mark.parametrize("name", FORMATS)
@given(
    edits=st.lists(st.tuples(st.integers(0, 10_000), TOKENS), max_size=4),
    is_format_given=st.booleans(),
)
def test_mutated_sample(directory, name, edits, is_format_given):
    sample = SAMPLES[name]
    file_name, text, root = sample.file_name, sample.text, None
    if sample.is_directory:
        files = {file_name: text, **sample.sidecars}
        root = write_files(directory / name, files)
        file_name, text = list(files.items())[sum(index for index, _ in edits) % 2]
    tokens = re.findall(r"[\w.-]+|\W", text)
    for index, token in edits:
        tokens[index % len(tokens)] = token
    assert_valid_or_rejected(
        (root or directory) / file_name,
        "".join(tokens).encode(),
        name if is_format_given else None,
        sample.object_id,
        sample.footage,
        root,
    )


def iter_json_slots(value):
    """Yield the container and the key of every nested value."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from iter_json_slots(value[key])


@pytest.mark.parametrize("name", ["coco", "label-studio"])
@settings(max_examples=300)
@given(edits=st.lists(st.tuples(st.integers(0, 10_000), JSON_VALUES), min_size=1, max_size=3))
def test_mutated_json_value(directory, name, edits):
    sample = SAMPLES[name]
    document = json.loads(sample.text)
    slots = list(iter_json_slots(document))
    for index, value in edits:
        container, key = slots[index % len(slots)]
        container[key] = value
    content = json.dumps(document).encode()
    assert_valid_or_rejected(directory / "a.json", content, None, sample.object_id, sample.footage)


@given(
    st.lists(st.tuples(*[st.integers(200, 90_000)] * 4), min_size=1, max_size=8),
    st.sampled_from(
        [(",", "."), (";", ","), (";", "."), ("\t", ","), ("\t", "."), (" ", "."), (" ", ",")]
    ),
)
def test_boxes_round_trip_in_every_dialect(directory, hundredths, dialect):
    boxes, (delimiter, decimal_separator) = np.array(hundredths) / 100, dialect
    lines = (
        delimiter.join(f"{value:.2f}".replace(".", decimal_separator) for value in box)
        for box in boxes
    )
    (directory / "a.txt").write_text("\n".join(lines))
    assert read_annotation(directory / "a.txt", "xywh").boxes == pytest.approx(boxes)

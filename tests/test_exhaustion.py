"""Small files that would exhaust memory if parsed are rejected with a bounded allocation."""

import io
import tracemalloc
import zipfile

import numpy as np
import pytest

from tracker.config import load_config
from tracker.errors import InputError
from tracker.evaluation.sequences.downloads import load_clip_definition
from tracker.recognition.detector import PersonDetector

MAX_PEAK_BYTES = 5_000_000


def measure_peak_bytes_until_error(load, path, expected_message):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=expected_message):
            load(path)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("load", [load_config, load_clip_definition])
@pytest.mark.parametrize("template", ["[{}]", "{{<<: [{}]}}"])
def test_nested_yaml_aliases_are_rejected(tmp_path, load, template):
    lines = [
        f"n{depth + 1}: &n{depth + 1} {template.format(', '.join([f'*n{depth}'] * 9))}"
        for depth in range(9)
    ]
    (tmp_path / "a.yaml").write_text("\n".join(["n0: &n0 {a: b}", *lines, "*n9 : 1"]))
    assert measure_peak_bytes_until_error(load, tmp_path / "a.yaml", "aliases") < MAX_PEAK_BYTES


def make_npy_header(shape, dtype="<f8"):
    stream = io.BytesIO()
    fields = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, fields)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("header", "padding_mb", "expected_message"),
    [
        (make_npy_header((10**6, 10**6)), 0, "would unpack to 7,629,394 MiB"),
        (make_npy_header((10**12, 0)), 0, "would unpack"),
        (make_npy_header((10**12,), "<U0"), 0, "would unpack"),
        (make_npy_header((10**7,)), 80, "would unpack"),
        (b"\x93NUMPY\2\0\xff\xff\xff\x7f", 20, "corrupt"),
        (b"no array", 20, "corrupt"),
    ],
    ids=range(6),
)
def test_oversized_model_file_is_rejected(tmp_path, header, padding_mb, expected_message):
    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("format_version.npy", header + bytes(padding_mb * 10**6))
    peak_bytes = measure_peak_bytes_until_error(
        PersonDetector.load, tmp_path / "a.npz", expected_message
    )
    assert peak_bytes < MAX_PEAK_BYTES

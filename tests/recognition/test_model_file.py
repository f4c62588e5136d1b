import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracker.errors import FileError, InputError
from tracker.quadratic import QuadraticOperator
from tracker.recognition.detector import BUNDLED_MODEL_PATH, PersonDetector
from tracker.recognition.texture import TextureModel
from tracker.storage.model_file import save_model

BUNDLED_MODEL_BYTES = BUNDLED_MODEL_PATH.read_bytes()


def write_modified_model(tmp_path, **changes):
    with np.load(BUNDLED_MODEL_PATH) as arrays:
        np.savez(tmp_path / "model.npz", **{**arrays, **changes})
    return tmp_path / "model.npz"


@pytest.mark.parametrize(
    ("changes", "message_pattern"),
    [
        ({"format_version": 2}, "format version 2, newer"),
        ({"kind": "texture model"}, "is a texture model, not a person detector"),
        ({"weights": np.zeros(5)}, "corrupt"),
        ({"weights": np.array([{}], object)}, "corrupt"),
        ({"biases": [0, np.nan]}, "corrupt"),
        ({"block": "wide"}, "corrupt"),
        ({"cues": 3}, "corrupt"),
    ],
)
def test_invalid_model_raises(tmp_path, changes, message_pattern):
    with pytest.raises(InputError, match=message_pattern):
        PersonDetector.load(write_modified_model(tmp_path, **changes))


@pytest.mark.parametrize("model", [PersonDetector, TextureModel, QuadraticOperator])
def test_non_model_files_raise(tmp_path, model):
    np.save(tmp_path / "array.npy", np.zeros(3))
    np.savez(tmp_path / "arrays.npz", np.zeros(3))
    (tmp_path / "empty").touch()
    (tmp_path / "truncated").write_bytes(BUNDLED_MODEL_BYTES[:-100])
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="corrupt or is not an l2ecm model"):
            model.load(path)
    with pytest.raises(FileError, match="Cannot read the model"):
        model.load(tmp_path / "missing")


@given(position=st.integers(0, len(BUNDLED_MODEL_BYTES) - 1), xor_mask=st.integers(1, 255))
def test_corrupt_byte_raises_or_leaves_weights_unchanged(tmp_path_factory, position, xor_mask):
    content = bytearray(BUNDLED_MODEL_BYTES)
    content[position] ^= xor_mask
    path = tmp_path_factory.getbasetemp() / "changed.npz"
    path.write_bytes(content)
    try:
        loaded = PersonDetector.load(path)
    except InputError:
        return
    assert np.array_equal(loaded.near.weights, PersonDetector.load().near.weights)


def test_failed_save_keeps_existing_model(tmp_path):
    (tmp_path / "model.npz").write_bytes(BUNDLED_MODEL_BYTES)
    with pytest.raises(ValueError, match="inhomogeneous"):
        save_model(tmp_path / "model.npz", "ragged", weights=[[1], [1, 2]])
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [BUNDLED_MODEL_BYTES]

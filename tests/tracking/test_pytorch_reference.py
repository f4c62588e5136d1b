"""The kernels against the PyTorch outputs that `python -m training.reference` stores."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tracker.storage.model_file import save_model
from tracker.tracking import network
from tracker.tracking.cells import compute_cells
from tracker.tracking.colour_model import ColourHistogramModel, compute_colour_maps


@pytest.fixture(scope="module")
def reference():
    with np.load(Path(__file__).with_name("pytorch_reference.npz")) as arrays:
        return dict(arrays)


def compute_inputs(reference):
    """Return the cells of the two templates and the search region, and the region's colour maps."""
    cells = [compute_cells(image) for image in reference["images"]]
    models = [ColourHistogramModel(cells[k].colour_bins, reference["edges"][k]) for k in (0, 1)]
    return [one.features for one in cells], compute_colour_maps(models, cells[2].colour_bins)


def test_features_match_pytorch(reference):
    cells, colour_maps = compute_inputs(reference)
    assert_allclose(cells[2], reference["cells"], atol=0.02)
    assert_allclose(colour_maps.reshape(100, 32), reference["colour_maps"], atol=1e-3)


def test_network_matches_pytorch(reference, tmp_path, monkeypatch):
    weights = {
        name.removeprefix("weights/"): array
        for name, array in reference.items()
        if name.startswith("weights/")
    }
    save_model(tmp_path / "network.npz", network.MODEL_KIND, **weights)
    monkeypatch.setattr(network, "WEIGHTS_PATH", tmp_path / "network.npz")
    monkeypatch.setattr(network, "_load_weights", network._load_weights.__wrapped__)
    cells, colour_maps = compute_inputs(reference)
    tokens = [network.embed_cells(one) for one in cells]
    templates = tuple(network.create_template(tokens[k], reference["edges"][k]) for k in (0, 1))
    prediction = network.run_inference(tokens[2], templates, colour_maps)
    assert_allclose(np.hstack(prediction), reference["outputs"], atol=0.01)


def test_reference_is_current(reference):
    pytest.importorskip("torch")
    from training.reference import compute_reference

    assert_allclose(compute_reference()["outputs"], reference["outputs"], atol=0.01)

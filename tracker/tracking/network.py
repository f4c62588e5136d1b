"""The network: it predicts the target's box in a search region, and whether the target is there.

docs/training.md describes its architecture and training.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tracker.kernels import network as kernels
from tracker.kernels.lanes import copy_aligned
from tracker.kernels.network import (
    PADDED_TOKEN_COUNT,
    TOKEN_COUNT,
    TOKEN_POSITIONS,
    Template,
    Tokens,
)
from tracker.storage.model_file import open_model

WEIGHTS_PATH = Path(__file__).with_name("network.npz")
MODEL_KIND = "tracking network"


class Prediction(NamedTuple):
    """The network's output for one search region."""

    edges: np.ndarray
    """(4,): the box's left, top, right and bottom, in region coordinates."""
    presence_logit: float
    """The log-odds that the region contains the target."""
    iou_logit: float
    """The logit of the box's expected IoU with the ground truth, if the target is present."""


@cache
def _load_weights() -> tuple[kernels.Stem, kernels.Head]:
    with open_model(WEIGHTS_PATH, MODEL_KIND) as arrays:
        weights = {
            name: copy_aligned(array) for name, array in arrays.items() if array.dtype.kind == "f"
        }
    offsets = TOKEN_POSITIONS[:, None] - TOKEN_POSITIONS
    squared_distances = np.full((TOKEN_COUNT, PADDED_TOKEN_COUNT), np.inf)  # Masks the padding.
    squared_distances[:, :TOKEN_COUNT] = (offsets**2).sum(axis=2)

    def build_stage(name: str) -> kernels.Stage:
        return kernels.Stage(*(weights[f"{name}.{field}"] for field in kernels.Stage._fields))

    def build_attention(name: str) -> kernels.Attention:
        logit_scales, distance_penalties = weights[name].reshape(2, -1)
        biases = copy_aligned(-distance_penalties[:, None, None] * squared_distances)
        return kernels.Attention(logit_scales, biases)

    stem = kernels.Stem(
        fine=build_stage("fine"),
        fine_output_gate=weights["fine.exit"],
        coarse=build_stage("stem"),
        embedding=weights["embed"],
    )
    head = kernels.Head(
        cross_attention=build_attention("matching"),
        stage=build_stage("head"),
        self_attention=kernels.SelfAttention(
            gates=weights["grouping.gates"],
            input_projections=weights["grouping.entries"],
            attention=build_attention("grouping"),
            output_projections=weights["grouping.exits"],
        ),
        output_gate=weights["head.exit"],
        votes=weights["votes"],
        score_hidden=weights["summary"],
        score_output=weights["verdict"],
    )
    return stem, head


def embed_cells(features: np.ndarray) -> Tokens:
    """Run the stem on a search region's (17, 40, 40) float32 cell `features`."""
    return Tokens(*kernels.embed_cells(features.transpose(1, 2, 0), _load_weights()[0]))


def create_template(tokens: Tokens, edges: np.ndarray) -> Template:
    """Create a template from a region's `tokens` and the target's (4,) float32 `edges` in it."""
    return Template(*kernels.create_template(tokens, edges))


def run_inference(
    tokens: Tokens, templates: tuple[Template, Template], colour_maps: np.ndarray
) -> Prediction:
    """Run the head on a search region.

    Args:
        tokens: The region's embedding.
        templates: The initial template and the recent one.
        colour_maps: (10, 10, 32) float32, from `compute_colour_maps` with the templates' models.

    Returns:
        The box's edges, and the presence and IoU logits.
    """
    colour_rows = colour_maps.reshape(TOKEN_COUNT, -1)
    return Prediction(*kernels.run_inference(tokens, templates, colour_rows, _load_weights()[1]))

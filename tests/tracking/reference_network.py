"""A NumPy reference implementation of the network, with the packaged weights."""

import numpy as np
from scipy.special import softmax

from tracker.kernels.network import TOKEN_POSITIONS
from tracker.tracking.network import WEIGHTS_PATH

with np.load(WEIGHTS_PATH) as arrays:
    WEIGHTS = {
        name: array.astype(float) for name, array in arrays.items() if array.dtype.kind == "f"
    }
EDGE_POSITIONS, INWARD_SIGNS = np.tile(TOKEN_POSITIONS, 2), np.array([1, 1, -1, -1])


def apply_linear(image, weights):
    return image @ weights[:-1] + weights[-1]


def apply_scaled_relu(image, scaling):
    return (image * scaling[0] + scaling[1]).clip(0)


def apply_residual_layer(image, stage, layer):
    side, dilation = round(len(image) ** 0.5), int(WEIGHTS[f"{stage}.dilations"][layer])
    activated = apply_scaled_relu(image, WEIGHTS[f"{stage}.gates"][layer]).reshape(side, side, -1)
    padded = np.pad(activated, [(dilation, dilation), (dilation, dilation), (0, 0)])
    for y, x in np.ndindex(3, 3):
        shifted = padded[y * dilation :, x * dilation :][:side, :side].reshape(len(image), -1)
        image = image + shifted @ np.hstack(
            WEIGHTS[f"{stage}.weights"][layer, y, ..., 32 * x :][..., :32]
        )
    return image


def apply_downsampling_stage(image, stage):
    half = round(len(image) ** 0.5) // 2
    blocks = image.reshape(half, 2, half, -1).transpose(0, 2, 1, 3).reshape(half * half, -1)
    image = apply_linear(blocks, WEIGHTS[f"{stage}.entry"])
    for layer in range(len(WEIGHTS[f"{stage}.gates"])):
        image = apply_residual_layer(image, stage, layer)
    return image


def apply_attention(queries, keys, values, logit_scale, distance_penalty):
    queries, keys = (k / np.linalg.norm(k, axis=1, keepdims=True) for k in (queries, keys))
    squared = ((TOKEN_POSITIONS[:, None] - TOKEN_POSITIONS) ** 2).sum(axis=2)
    return softmax(logit_scale * queries @ keys.T - distance_penalty * squared, axis=1) @ values


def embed_cells(cells):
    features = apply_downsampling_stage(
        apply_scaled_relu(
            apply_downsampling_stage(cells.reshape(len(cells), -1).T, "fine"), WEIGHTS["fine.exit"]
        ),
        "stem",
    )
    values, *keys = np.hsplit(apply_linear(features, WEIGHTS["embed"]), 3)
    values[:, 6:8] = 4 * TOKEN_POSITIONS
    return features, values, keys


def run_inference(cells, templates, colour_maps):
    """Return the edges and the two logits. `templates` holds two pairs of cells and edges."""
    (features, query_values, queries), differences = embed_cells(cells), []
    query_values[:, :6] = 0
    for template_index, (template_cells, edges) in enumerate(templates):
        (_, values, keys) = embed_cells(template_cells)
        distances = (EDGE_POSITIONS - edges) * INWARD_SIGNS
        inside = (distances * 5 + 0.5).clip(0, 1).prod(axis=1)
        values[:, :6] = 4 * np.column_stack([distances, inside / 2, distances.min(axis=1)])
        for head in range(2):
            difference = (
                apply_attention(
                    queries[head], keys[head], values, *WEIGHTS["matching"][:, template_index, head]
                )
                - query_values
            )
            differences.append(np.hstack([difference[:, :8], abs(difference[:, 8:])]))
    image = apply_linear(np.hstack([features, colour_maps, *differences]), WEIGHTS["head.entry"])
    for layer in range(5):
        if layer in (2, 4):
            k = layer // 2 - 1
            embedded = apply_linear(
                apply_scaled_relu(image, WEIGHTS["grouping.gates"][k]),
                WEIGHTS["grouping.entries"][k],
            )
            values, queries, keys = np.hsplit(embedded, 3)
            attended = apply_attention(queries, keys, values, *WEIGHTS["grouping"][:, k])
            image = image + apply_linear(attended, WEIGHTS["grouping.exits"][k])
        image = apply_residual_layer(image, "head", layer)
    image = apply_scaled_relu(image, WEIGHTS["head.exit"])
    token_weights = softmax(votes := apply_linear(image, WEIGHTS["votes"]), axis=0)
    positions = (
        EDGE_POSITIONS
        - INWARD_SIGNS * (differences[0] + differences[2])[:, :4] / 8
        + 0.1 * votes[:, :4]
    )
    hidden = apply_linear(
        np.r_[image.mean(axis=0), token_weights[:, 8] @ image], WEIGHTS["summary"]
    ).clip(0)
    return np.r_[
        (positions * token_weights[:, 4:8]).sum(axis=0),
        apply_linear(hidden, WEIGHTS["verdict"])[:2],
    ]

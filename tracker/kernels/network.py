"""The network's stem and head, one kernel each. `training.model` is the PyTorch equivalent.

The stem embeds a search region's L2ECM cells as tokens. In the head, each token attends to the
tokens of two templates, whose values include their distances to the box's edges. Convolutions and
self-attention refine the result, and each token then votes for the four edges.
"""

from typing import NamedTuple

import numpy as np

from tracker.kernels.jit import gil_kernel, kernel, subroutine
from tracker.kernels.lanes import (
    LANE_COUNT,
    absolute_value,
    allocate_empty,
    broadcast,
    load,
    prefix_sum,
    select_greater,
    store,
)
from tracker.kernels.layers import (
    add_convolution,
    apply_attention,
    apply_linear,
    apply_scaled_relu,
    normalise_keys,
    softmax_columns,
    space_to_depth,
    transpose_keys,
)

GRID_SIZE = 10  # Tokens per axis. A token is 4×4 cells.
HEAD_COUNT = 2
# A token's value starts with its distances to the box's four edges, its fraction and its depth
# inside the box, and its x and y.
GEOMETRY_CHANNELS = 8
POSITION_CHANNEL = 6  # From this channel on, the query's value is subtracted after attention.
GEOMETRY_SCALE = 4  # Matches the variance of the other channels.
VOTE_SCALE = 0.1
_AXIS_POSITIONS = np.linspace(1 / GRID_SIZE - 1, 1 - 1 / GRID_SIZE, GRID_SIZE, dtype=np.float32)
TOKEN_POSITIONS = np.stack(np.meshgrid(_AXIS_POSITIONS, _AXIS_POSITIONS), axis=2).reshape(-1, 2)
TOKEN_COUNT = len(TOKEN_POSITIONS)
PADDED_TOKEN_COUNT = -(-TOKEN_COUNT // LANE_COUNT) * LANE_COUNT
_SELF_ATTENTION_INTERVAL = 2


class Stage(NamedTuple):
    """A pointwise layer, then residual 3×3 convolutions. The field names are weight file keys.

    A gate is the per-channel scale and bias before a ReLU: a folded batch normalisation.
    """

    entry: np.ndarray
    gates: np.ndarray
    weights: np.ndarray
    dilations: np.ndarray


class Attention(NamedTuple):
    """Each head's logit scale, and its (TOKEN_COUNT, PADDED_TOKEN_COUNT) distance bias."""

    logit_scales: np.ndarray
    biases: np.ndarray


class Stem(NamedTuple):
    """The weights that embed cells as tokens."""

    fine: Stage
    fine_output_gate: np.ndarray
    coarse: Stage
    embedding: np.ndarray


class SelfAttention(NamedTuple):
    """The weights of the head's self-attention layers, stacked on the first axis."""

    gates: np.ndarray
    input_projections: np.ndarray
    attention: Attention
    output_projections: np.ndarray


class Head(NamedTuple):
    """The weights that predict the box and its scores."""

    cross_attention: Attention
    stage: Stage
    self_attention: SelfAttention
    output_gate: np.ndarray
    votes: np.ndarray
    score_hidden: np.ndarray
    score_output: np.ndarray


class Tokens(NamedTuple):
    """A search region's embedding."""

    features: np.ndarray
    keys: np.ndarray
    values: np.ndarray


class Template(NamedTuple):
    """The keys and values of a search region in which the target's box is known."""

    keys: np.ndarray
    values: np.ndarray


@subroutine
def _apply_residual_layer(image: np.ndarray, stage: Stage, layer: int) -> None:
    activated = apply_scaled_relu(image, stage.gates[layer])
    add_convolution(activated, stage.weights[layer], int(stage.dilations[layer]), image)


@subroutine
def _apply_stage(image: np.ndarray, stage: Stage) -> np.ndarray:
    image = apply_linear(image, stage.entry)
    for layer in range(len(stage.gates)):
        _apply_residual_layer(image, stage, layer)
    return image


@kernel
def embed_cells(cells: np.ndarray, stem: Stem) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the fields of `Tokens` for `cells`, (4 · GRID_SIZE, 4 · GRID_SIZE, channels)."""
    fine = apply_scaled_relu(_apply_stage(space_to_depth(cells), stem.fine), stem.fine_output_gate)
    features = _apply_stage(
        space_to_depth(fine.reshape(2 * GRID_SIZE, 2 * GRID_SIZE, -1)), stem.coarse
    )
    values = apply_linear(features, stem.embedding)
    for token in range(TOKEN_COUNT):
        for axis in range(2):
            values[token, POSITION_CHANNEL + axis] = GEOMETRY_SCALE * TOKEN_POSITIONS[token, axis]
    return features, normalise_keys(values, HEAD_COUNT), values


@subroutine
def _get_inward_sign(edge: int) -> int:
    return 1 if edge < 2 else -1


@gil_kernel
def create_template(tokens: Tokens, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the fields of `Template` for a region in which the box has these (4,) `edges`."""
    keys = allocate_empty(HEAD_COUNT * LANE_COUNT, PADDED_TOKEN_COUNT).reshape(
        HEAD_COUNT, LANE_COUNT, PADDED_TOKEN_COUNT
    )
    values = allocate_empty(TOKEN_COUNT, LANE_COUNT)
    for head in range(HEAD_COUNT):
        transpose_keys(tokens.keys[head], keys[head])
    for token in range(TOKEN_COUNT):
        store(values, (token, 0), load(tokens.values, (token, 0)))
        inside, depth = 1.0, np.inf
        for edge in range(4):
            distance = (TOKEN_POSITIONS[token, edge % 2] - edges[edge]) * _get_inward_sign(edge)
            values[token, edge] = GEOMETRY_SCALE * distance
            inside *= min(max(distance * (GRID_SIZE / 2) + 0.5, 0), 1)
            depth = min(depth, distance)
        values[token, 4], values[token, 5] = GEOMETRY_SCALE * inside / 2, GEOMETRY_SCALE * depth
    return keys, values


@subroutine
def _apply_cross_attention(
    tokens: Tokens,
    templates: tuple[Template, Template],
    colour_maps: np.ndarray,
    cross_attention: Attention,
) -> np.ndarray:
    """Concatenate each token's features, colour scores and difference from each head's output."""
    channel_count = tokens.features.shape[1]
    out = allocate_empty(TOKEN_COUNT, channel_count + (1 + 2 * HEAD_COUNT) * LANE_COUNT)
    lane_numbers = prefix_sum(broadcast(colour_maps, 1))
    for token in range(TOKEN_COUNT):
        for k in range(0, channel_count, LANE_COUNT):
            store(out, (token, k), load(tokens.features, (token, k)))
        store(out, (token, channel_count), load(colour_maps, (token, 0)))
    for index in range(2 * HEAD_COUNT):
        (keys, values), head = templates[index // HEAD_COUNT], index % HEAD_COUNT
        logit_scale, bias = cross_attention.logit_scales[index], cross_attention.biases[index]
        attended = apply_attention(tokens.keys[head], keys[head], logit_scale, bias, values)
        for token in range(TOKEN_COUNT):
            query_values = select_greater(
                lane_numbers, POSITION_CHANNEL, load(tokens.values, (token, 0)), 0
            )
            difference = load(attended, (token, 0)) - query_values
            difference = select_greater(
                lane_numbers, GEOMETRY_CHANNELS, absolute_value(difference), difference
            )
            store(out, (token, channel_count + (1 + index) * LANE_COUNT), difference)
    return out


@subroutine
def _apply_self_attention(image: np.ndarray, self_attention: SelfAttention, index: int) -> None:
    """Add one self-attention layer's output to `image`, in place."""
    values = apply_linear(
        apply_scaled_relu(image, self_attention.gates[index]),
        self_attention.input_projections[index],
    )
    keys, columns = normalise_keys(values, 2), allocate_empty(LANE_COUNT, PADDED_TOKEN_COUNT)
    transpose_keys(keys[1], columns)
    logit_scales, biases = self_attention.attention
    attended = apply_attention(keys[0], columns, logit_scales[index], biases[index], values)
    attended = apply_linear(attended, self_attention.output_projections[index])
    for token in range(TOKEN_COUNT):
        for k in range(0, image.shape[1], LANE_COUNT):
            store(image, (token, k), load(image, (token, k)) + load(attended, (token, k)))


@subroutine
def _predict_scores(image: np.ndarray, token_weights: np.ndarray, head: Head) -> np.ndarray:
    """Predict the logits from the mean and the attention-weighted mean of the tokens."""
    channel_count = image.shape[1]
    pooled = allocate_empty(1, 2 * channel_count)
    for k in range(0, channel_count, LANE_COUNT):
        mean = weighted_mean = broadcast(image, 0)
        for token in range(TOKEN_COUNT):
            mean += load(image, (token, k)) * (1 / TOKEN_COUNT)
            weighted_mean += load(image, (token, k)) * token_weights[token, 8]
        store(pooled, (0, k), mean)
        store(pooled, (0, channel_count + k), weighted_mean)
    hidden = apply_linear(pooled, head.score_hidden)
    for k in range(hidden.shape[1]):
        hidden[0, k] = max(hidden[0, k], 0)
    return apply_linear(hidden, head.score_output)[0]


@kernel
def run_inference(
    tokens: Tokens, templates: tuple[Template, Template], colour_maps: np.ndarray, head: Head
) -> tuple[np.ndarray, float, float]:
    """Run the head.

    Args:
        tokens: The search region's embedding.
        templates: The initial template and the recent one.
        colour_maps: (TOKEN_COUNT, LANE_COUNT) colour scores.
        head: The weights.

    Returns:
        The (4,) edges in region coordinates, the presence logit and the IoU logit.
    """
    head_input = _apply_cross_attention(tokens, templates, colour_maps, head.cross_attention)
    image = apply_linear(head_input, head.stage.entry)
    for layer in range(len(head.stage.gates)):
        if layer and layer % _SELF_ATTENTION_INTERVAL == 0:
            _apply_self_attention(image, head.self_attention, layer // _SELF_ATTENTION_INTERVAL - 1)
        _apply_residual_layer(image, head.stage, layer)
    image = apply_scaled_relu(image, head.output_gate)
    votes = apply_linear(image, head.votes)
    token_weights, edges = softmax_columns(votes), allocate_empty(1, 4)[0]
    # Each vote corrects the first attention head's edge distance, averaged over both templates.
    first = tokens.features.shape[1] + LANE_COUNT
    for edge in range(4):
        total = 0.0
        for token in range(TOKEN_COUNT):
            distance_sum = (
                head_input[token, first + edge]
                + head_input[token, first + HEAD_COUNT * LANE_COUNT + edge]
            )
            offset = _get_inward_sign(edge) * distance_sum / (2 * GEOMETRY_SCALE)
            position = TOKEN_POSITIONS[token, edge % 2] - offset
            total += (position + VOTE_SCALE * votes[token, edge]) * token_weights[token, 4 + edge]
        edges[edge] = total
    scores = _predict_scores(image, token_weights, head)
    return edges, scores[0], scores[1]

"""The network's layers. An image is (pixels, channels), the channels a multiple of `LANE_COUNT`."""

import numpy as np

from tracker.kernels.jit import subroutine
from tracker.kernels.lanes import (
    LANE_COUNT,
    allocate_empty,
    broadcast,
    exp,
    load,
    reduce_sum,
    select_greater,
    sqrt,
    store,
)
from tracker.kernels.products import multiply_matrices


@subroutine
def apply_linear(image: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return image @ weights[:-1] + weights[-1]."""
    out = allocate_empty(len(image), weights.shape[1])
    multiply_matrices(image, weights, out)
    for pixel in range(len(out)):
        for k in range(0, out.shape[1], LANE_COUNT):
            store(out, (pixel, k), load(out, (pixel, k)) + load(weights, (len(weights) - 1, k)))
    return out


@subroutine
def space_to_depth(image: np.ndarray) -> np.ndarray:
    """Convert (side, side, channels) to (side² / 4, 4 · channels), one row per 2×2 block."""
    half, channel_count = len(image) // 2, image.shape[2]
    out = allocate_empty(half * half, 4 * channel_count)
    for pixel in range(len(out)):
        for corner in range(4):
            source = image[pixel // half * 2 + corner // 2, pixel % half * 2 + corner % 2]
            destination = out[pixel, corner * channel_count :]
            for k in range(channel_count):
                destination[k] = source[k]
    return out


@subroutine
def apply_scaled_relu(image: np.ndarray, scaling: np.ndarray) -> np.ndarray:
    """Return max(image · scaling[0] + scaling[1], 0)."""
    out = allocate_empty(len(image), image.shape[1])
    for pixel in range(len(out)):
        for k in range(0, out.shape[1], LANE_COUNT):
            value = load(image, (pixel, k)) * load(scaling, (0, k)) + load(scaling, (1, k))
            store(out, (pixel, k), select_greater(value, 0, value, 0))
    return out


@subroutine
def add_convolution(image: np.ndarray, weights: np.ndarray, dilation: int, out: np.ndarray) -> None:
    """Add a zero-padded 3×3 convolution of a square image to `out`.

    The input follows a ReLU and is sparse, so only its positive values are scattered. `weights` is
    (3 kernel rows, groups of LANE_COUNT outputs, inputs, 3 kernel columns · LANE_COUNT).
    """
    pixel_count, channel_count = image.shape
    side = int(np.sqrt(pixel_count))
    active, starts = np.empty(image.size + 1, np.uint32), np.empty(pixel_count + 1, np.uint32)
    values, count = allocate_empty(1, image.size + 1)[0], np.uintp(0)
    starts[0] = 0
    for pixel in range(pixel_count):
        for k in range(channel_count):
            active[count], values[count] = k * 3 * LANE_COUNT, image[pixel, k]
            count += np.uintp(image[pixel, k] > 0)
        starts[pixel + 1] = count

    for tap in range(3):
        shift = (1 - tap) * dilation
        for group in range(weights.shape[1]):
            # These weights stay in the L1 cache for the whole image.
            tap_weights, k = weights[tap, group].ravel(), group * LANE_COUNT
            for y in range(max(-shift, 0), min(side - shift, side)):
                for x in range(side):
                    pixel, destination = y * side + x, (y + shift) * side + x
                    right = left = broadcast(out, 0)
                    centre = load(out, (destination, k))
                    for index in range(starts[pixel], starts[pixel + 1]):
                        row, value = np.intp(active[index]), values[index]
                        right += load(tap_weights, (row,)) * value
                        centre += load(tap_weights, (row + LANE_COUNT,)) * value
                        left += load(tap_weights, (row + 2 * LANE_COUNT,)) * value
                    store(out, (destination, k), centre)
                    if x + dilation < side:
                        store(
                            out,
                            (destination + dilation, k),
                            load(out, (destination + dilation, k)) + right,
                        )
                    if x >= dilation:
                        store(
                            out,
                            (destination - dilation, k),
                            load(out, (destination - dilation, k)) + left,
                        )


@subroutine
def normalise_keys(image: np.ndarray, head_count: int) -> np.ndarray:
    """Return (heads, pixels, LANE_COUNT): each channel group after the first, at unit length."""
    keys = allocate_empty(head_count * len(image), LANE_COUNT).reshape(
        head_count, len(image), LANE_COUNT
    )
    for head in range(head_count):
        for pixel in range(len(image)):
            key = load(image, (pixel, (1 + head) * LANE_COUNT))
            length = sqrt(broadcast(key, reduce_sum(key * key) + 1e-6))
            store(keys, (head, pixel, 0), key / length)
    return keys


@subroutine
def transpose_keys(keys: np.ndarray, columns: np.ndarray) -> None:
    """Fill `columns` with the transpose of `keys`, zero-padded."""
    for k in range(LANE_COUNT):
        for pixel in range(columns.shape[1]):
            columns[k, pixel] = keys[pixel, k] if pixel < len(keys) else 0


@subroutine
def apply_attention(
    queries: np.ndarray, keys: np.ndarray, logit_scale: float, bias: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Return softmax(logit_scale · queries @ keys + bias) @ values[:, :LANE_COUNT].

    The columns of `keys` and `bias` are padded to a multiple of `LANE_COUNT`.
    """
    weights = allocate_empty(len(queries), keys.shape[1])
    multiply_matrices(queries, keys, weights)
    for row in range(len(weights)):
        total = broadcast(weights, 0)
        for k in range(0, keys.shape[1], LANE_COUNT):
            weight = exp(load(weights, (row, k)) * logit_scale + load(bias, (row, k)))
            store(weights, (row, k), weight)
            total += weight
        inverse_total = 1 / reduce_sum(total)
        for k in range(0, keys.shape[1], LANE_COUNT):
            store(weights, (row, k), load(weights, (row, k)) * inverse_total)
    out = allocate_empty(len(queries), LANE_COUNT)
    multiply_matrices(weights[:, : len(values)], values, out)
    return out


@subroutine
def softmax_columns(image: np.ndarray) -> np.ndarray:
    """Return the softmax of each of the first `LANE_COUNT` columns."""
    out = allocate_empty(len(image), LANE_COUNT)
    maximum = load(image, (0, 0))
    total = broadcast(image, 0)
    for row in range(len(image)):
        maximum = select_greater(load(image, (row, 0)), maximum, load(image, (row, 0)), maximum)
    for row in range(len(image)):
        store(out, (row, 0), exp(load(image, (row, 0)) - maximum))
        total += load(out, (row, 0))
    for row in range(len(image)):
        store(out, (row, 0), load(out, (row, 0)) / total)
    return out

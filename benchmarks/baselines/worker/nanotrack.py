"""NanoTrack v3 (H. Chu) on ONNX Runtime, from its published weights."""

from functools import cache

import cv2
import numpy as np
import onnx

from benchmarks.baselines.worker.inference import crop_square, load_session

# From NanoTrack's configv3.yaml.
TEMPLATE_PX, SEARCH_PX, STRIDE, MAP_SIZE = 127, 255, 16, 15
WINDOW_INFLUENCE, PENALTY_K, SIZE_LEARNING_RATE = 0.455, 0.138, 0.348
MIN_SIDE_PX = 10

HANN_WINDOW = np.outer(*[np.hanning(MAP_SIZE)] * 2).ravel()
GRID_POINTS = (np.indices((MAP_SIZE, MAP_SIZE))[::-1].reshape(2, -1) - MAP_SIZE // 2) * STRIDE


def init(model_paths, frame, box):
    for path in model_paths:
        load_session(path)  # Keeps the loading time out of the first update.
    size = np.array(box[2:], float)
    centre, mean_colour = box[:2] + (size - 1) / 2, cv2.mean(frame)
    backbone = _load_template_backbone(model_paths[0])
    template = _extract_features(backbone, frame, centre, size, TEMPLATE_PX, mean_colour)
    return model_paths, template, mean_colour, centre, size


def update(state, frame):
    model_paths, template, mean_colour, centre, size = state
    backbone, head = map(load_session, model_paths)
    search = _extract_features(backbone, frame, centre, size, SEARCH_PX, mean_colour)
    outputs = head.run(None, {"input1": template, "input2": search})
    logits, edge_distances = (output.reshape(-1, MAP_SIZE**2) for output in outputs)
    scale = _get_context_side(size) / TEMPLATE_PX
    sizes = (edge_distances[:2] + edge_distances[2:]) * scale
    scale_change = np.log(_get_context_side(sizes) / _get_context_side(size))
    aspect_change = np.log(sizes[0] / sizes[1] * size[1] / size[0])
    penalties = np.exp(PENALTY_K * (1 - np.exp(abs(scale_change) + abs(aspect_change))))
    scores = penalties / (1 + np.exp(logits[0] - logits[1]))
    peak = np.argmax(scores + WINDOW_INFLUENCE * (HANN_WINDOW - scores))
    offset = GRID_POINTS[:, peak] + (edge_distances[2:, peak] - edge_distances[:2, peak]) / 2
    frame_size = frame.shape[1::-1]
    centre = (centre + offset * scale).clip(0, frame_size)
    size = size + SIZE_LEARNING_RATE * scores[peak] * (sizes[:, peak] - size)
    size = size.clip(MIN_SIDE_PX, frame_size)
    state = model_paths, template, mean_colour, centre, size
    return state, (*(centre - size / 2), *size), float(scores[peak] / penalties[peak])


def _get_context_side(size):
    """Return the side of the square that contains a box of `size` and its context margin."""
    return np.sqrt(np.prod(size + size.mean(axis=0), axis=0))


@cache
def _load_template_backbone(path):
    """Make the spatial axes dynamic: the published model declares only the search size."""
    model = onnx.load(path)
    for tensor in (*model.graph.input, *model.graph.output):
        for axis in tensor.type.tensor_type.shape.dim[2:]:
            axis.dim_param = f"{tensor.name}_side"
    return load_session(model.SerializeToString())


def _extract_features(backbone, frame, centre, size, output_px, border_colour):
    side_px = _get_context_side(size) * output_px / TEMPLATE_PX
    patch = crop_square(frame, centre - (side_px - 1) / 2, side_px, output_px, border_colour)
    return backbone.run(None, {"input": cv2.dnn.blobFromImage(patch)})[0]

"""LightFC (Y. Li et al.) on ONNX Runtime, from a third party's conversion to int8."""

import cv2
import numpy as np

from benchmarks.baselines.worker.inference import crop_square, load_session

TEMPLATE_FACTOR, TEMPLATE_PX = 2, 128
SEARCH_FACTOR, SEARCH_PX = 4, 256
MAP_SIZE = 16
MIN_SIDE_PX = 2
IMAGENET_MEAN = 255 * np.array([0.485, 0.456, 0.406])
IMAGENET_SCALE = 1 / (255 * np.float32([0.229, 0.224, 0.225]))[:, None, None]
HANN_WINDOW = np.outer(*[np.hanning(MAP_SIZE + 2)[1:-1]] * 2).ravel()


def init(model_paths, frame, box):
    backbone_path, network_path = model_paths
    load_session(network_path)  # Keeps the loading time out of the first update.
    top_left, size = np.array(box, float).reshape(2, 2)
    blob, _ = _preprocess_region(frame, top_left, size, TEMPLATE_FACTOR, TEMPLATE_PX)
    template = load_session(backbone_path).run(None, {"template": blob})[0]
    return network_path, template, top_left, size


def update(state, frame):
    network_path, template, top_left, size = state
    blob, side_px = _preprocess_region(frame, top_left, size, SEARCH_FACTOR, SEARCH_PX)
    maps = load_session(network_path).run(None, {"template_features": template, "search": blob})
    (scores,), sizes, offsets = (output.reshape(-1, MAP_SIZE**2) for output in maps)
    peak = np.argmax(scores * HANN_WINDOW)
    position = (np.array([peak % MAP_SIZE, peak // MAP_SIZE]) + offsets[:, peak]) / MAP_SIZE
    centre = top_left + size / 2 + (position - 0.5) * side_px
    half_size = sizes[:, peak] / 2 * side_px
    frame_size = np.array(frame.shape[1::-1])
    top_left = (centre - half_size).clip(0, frame_size - MIN_SIDE_PX)
    bottom_right = (centre + half_size).clip(MIN_SIDE_PX, frame_size)
    size = np.maximum(bottom_right - top_left, MIN_SIDE_PX)
    return (network_path, template, top_left, size), (*top_left, *size), float(scores[peak])


def _preprocess_region(frame, top_left, size, context_factor, output_px):
    """Return the normalised network input, and the side of its source square in pixels."""
    side_px = np.ceil(context_factor * np.sqrt(size.prod()))
    patch = crop_square(frame, np.round(top_left + (size - side_px) / 2), side_px, output_px)
    blob = cv2.dnn.blobFromImage(patch, mean=IMAGENET_MEAN.tolist(), swapRB=True)
    blob *= IMAGENET_SCALE
    return blob, side_px

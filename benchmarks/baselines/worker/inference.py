"""Single-threaded ONNX Runtime sessions and square crops."""

from functools import cache

import cv2
import numpy as np
import onnxruntime

cv2.setNumThreads(1)


@cache
def load_session(model):
    """Return a single-threaded session for `model`, a path or a serialised ONNX model."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options)


def crop_square(frame, top_left, side_px, output_px, border_colour=0):
    """Crop, pad and resize a square of `side_px` to `output_px` with one affine warp."""
    scale = side_px / output_px
    matrix = np.column_stack([np.eye(2) * scale, top_left + (scale - 1) / 2])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    output_size = (output_px, output_px)
    return cv2.warpAffine(frame, matrix, output_size, flags=flags, borderValue=border_colour)

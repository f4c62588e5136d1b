"""Write PyTorch's outputs for a small random network, which the tests compare with the kernels'.

    python -m training.reference

Run it after any change to the features, the network or the export.
"""

from pathlib import Path

import numpy as np
import torch

from training.bank import FrameBank
from training.batches import BatchGenerator, build_inputs
from training.export import pack_weights
from training.model import Architecture, Network
from training.recipe import Recipe

REFERENCE_PATH = Path(__file__).parents[1] / "tests" / "tracking" / "pytorch_reference.npz"
# Two groups of lanes, several dilations and two self-attention layers exercise every kernel path.
ARCHITECTURE = Architecture(32, (1,), 64, (2,), (1, 3, 2, 1, 1))


@torch.no_grad()
def compute_reference() -> dict[str, np.ndarray]:
    """Return three rendered views with their boxes, the packed weights, and the outputs."""
    torch.manual_seed(0)
    bank, network = FrameBank(0.01), Network(ARCHITECTURE)
    bank.add_shapes(40)
    bank.build_tables()
    inputs, _, images = BatchGenerator(bank, 4, Recipe()).render_batch()
    for parameter in network.parameters():
        parameter += 0.02 * torch.randn_like(parameter)
        if parameter.ndim > 1:  # Few distinct values, so that the file is small.
            parameter.copy_((parameter * 16).round() / 16)
    for _ in range(40):  # Batch normalisation learns its statistics.
        network(inputs)
    inputs = build_inputs(images[:3], inputs.corners[:3], torch.tensor([[2, 0, 1]]), Recipe())
    corners, presence_logit, iou_logit, *_ = network.eval()(inputs)
    tensors = {
        "images": images[:3].permute(0, 2, 3, 1).byte().contiguous(),
        "edges": inputs.corners,
        "cells": inputs.cells[2].half(),
        "colour_maps": inputs.colour_maps[0].half(),
        "outputs": torch.cat([corners[0], presence_logit, iou_logit]),
    }
    weights = {f"weights/{name}": array for name, array in pack_weights(network).items()}
    return {name: tensor.cpu().numpy() for name, tensor in tensors.items()} | weights


if __name__ == "__main__":
    np.savez_compressed(REFERENCE_PATH, **compute_reference())

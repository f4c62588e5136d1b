"""Write a trained network's weights into the package, laid out as its kernels read them.

python -m training.export RUN_DIRECTORY/small.pt
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tracker.storage.model_file import save_model
from tracker.tracking.network import MODEL_KIND, WEIGHTS_PATH
from training.model import ARCHITECTURES, GEOMETRY_CHANNELS, KEY_CHANNELS, Network, Stage

LANE_COUNT = KEY_CHANNELS  # The width of the kernels' vectors.


def _fold_norm(norm: nn.BatchNorm2d) -> Tensor:
    scale = norm.weight / (norm.running_var + norm.eps).sqrt()
    return torch.stack([scale, norm.bias - norm.running_mean * scale])


def _pack_dense(layer: nn.Module, input_norm: nn.BatchNorm2d | None = None) -> Tensor:
    """Return inputs by outputs, then a row of biases. `input_norm` applies to the first inputs."""
    weight = layer.weight.T.clone()
    bias = layer.bias if isinstance(layer, nn.Linear) else torch.zeros(weight.shape[1])
    if input_norm:
        scale, shift = _fold_norm(input_norm)
        bias = bias + shift @ weight[: len(scale)]
        weight[: len(scale)] *= scale[:, None]
    return functional.pad(torch.vstack([weight, bias]), (0, -len(bias) % LANE_COUNT))


def _pack_stage(
    name: str, stage: Stage, input_norm: nn.BatchNorm2d | None = None
) -> dict[str, Tensor]:
    convolutions = [layer.convolution for layer in stage.layers]
    weights = torch.stack([one.weight for one in convolutions])
    taps = weights.view(len(weights), -1, LANE_COUNT, 3, 3, weights.shape[1])
    return {
        f"{name}.entry": _pack_dense(stage.entry, input_norm),
        f"{name}.gates": torch.stack([_fold_norm(layer.gate) for layer in stage.layers]),
        f"{name}.weights": taps.permute(0, 3, 1, 5, 4, 2).flatten(4),
        f"{name}.dilations": torch.tensor([float(one.dilation) for one in convolutions]),
    }


@torch.no_grad()
def pack_weights(network: Network) -> dict[str, np.ndarray]:
    """Return the float16 arrays of a model file."""
    blocks = network.self_attention
    arrays = {
        **_pack_stage("fine", network.fine),
        **_pack_stage("stem", network.stem),
        **_pack_stage("head", network.head, network.stem_exit),
        "fine.exit": _fold_norm(network.fine_exit),
        # The padding moves to the front, where the kernels write each token's geometry.
        "embed": _pack_dense(network.embedding, network.stem_exit).roll(GEOMETRY_CHANNELS, 1),
        "matching": torch.stack([one.get_scales() for one in network.matching], 1),
        "grouping": torch.cat([one.attention.get_scales() for one in blocks], 1),
        "grouping.gates": torch.stack([_fold_norm(one.gate) for one in blocks]),
        "grouping.entries": torch.stack([_pack_dense(one.entry) for one in blocks]),
        "grouping.exits": torch.stack([_pack_dense(one.exit) for one in blocks]),
        "head.exit": _fold_norm(network.head_exit),
        "votes": _pack_dense(network.votes),
        "summary": _pack_dense(network.summary),
        "verdict": _pack_dense(network.scores),
    }
    return {name: array.half().cpu().numpy() for name, array in arrays.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path, help="named after its architecture")
    options = parser.parse_args()
    network = Network(ARCHITECTURES[options.weights.stem])
    network.load_state_dict(torch.load(options.weights, "cpu"))
    save_model(WEIGHTS_PATH, MODEL_KIND, **pack_weights(network))


if __name__ == "__main__":
    main()

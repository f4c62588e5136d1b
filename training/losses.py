"""The training objective."""

import torch
from torch import Tensor
from torch.nn import functional

from training.batches import Labels
from training.device import compile_on_gpu
from training.geometry import compute_iou
from training.model import Inputs, Network, Predictions, Residual, measure_tokens

LOSS_WEIGHTS = {"box": 1, "votes": 2, "presence": 0.35, "iou": 0.3, "mask": 2, "density": 0.5}
MAX_DENSITY = 0.24  # Of the convolutions' inputs. The kernels' time is proportional to it.
MIN_VISIBILITY = 0.3  # Below it, a view teaches only that the target is hidden.


def _average(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1e-6)


def _compute_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")


@compile_on_gpu
def compute_losses(network: Network, inputs: Inputs, labels: Labels) -> tuple[Tensor, Predictions]:
    """Return the losses, in the order of `LOSS_WEIGHTS`, and the predictions."""
    predictions = network(inputs)
    has_box = ((labels.visibility > MIN_VISIBILITY) & labels.is_valid).float()
    iou = compute_iou(predictions.corners, labels.corners)
    box_errors = 1 - iou + 2 * (predictions.corners - labels.corners).abs().mean(1)
    vote_errors = (predictions.votes - labels.corners[:, None]).abs().mean(2)
    presence = (labels.visibility * 2.5 - 0.5).clamp(0, 1)
    mask_errors = _compute_entropy(predictions.mask_logits, labels.mask).mean((1, 2))
    gates = [layer.gate for layer in network.modules() if isinstance(layer, Residual)]
    density = sum(gate.estimate_density() for gate in gates) / len(gates)
    losses = [
        # The square roots keep the ambiguous and the mislabelled views from dominating.
        _average(1.2 * (box_errors + 0.03).sqrt(), has_box),
        _average((vote_errors + 0.01).sqrt(), measure_tokens(labels.corners)[1] * has_box[:, None]),
        _average(_compute_entropy(predictions.presence_logit, presence), labels.is_valid),
        _average(_compute_entropy(predictions.iou_logit, iou.detach()), has_box),
        _average(mask_errors, has_box * labels.has_mask),
        (density - MAX_DENSITY).relu(),
    ]
    return torch.stack(losses), predictions

"""Muon (K. Jordan et al.) for the convolutions, and Adam for the other parameters.

`torch.optim.Muon` cannot be captured in a CUDA graph with a changing learning rate.
"""

from collections import defaultdict

import torch
from torch import Tensor, nn

from training.device import DEVICE
from training.model import Convolution

MOMENTUM = 0.95
WEIGHT_DECAY = 0.04
MAX_GRADIENT_NORM = 2.0


def orthogonalise(matrices: Tensor) -> Tensor:
    """Move the singular values of (count, rows, columns) towards 1, by Newton-Schulz steps."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    result = matrices.mT if is_tall else matrices
    result = result / (result.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(5):
        gram = result @ result.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        result = torch.baddbmm(result, polynomial, result, beta=3.4445)
    return result.mT if is_tall else result


class Optimiser:
    def __init__(self, network: nn.Module, learning_rate: Tensor) -> None:
        """The caller changes the scalar `learning_rate` in place."""
        self._parameters, self._learning_rate = list(network.parameters()), learning_rate
        matrices = [one.weight for one in network.modules() if isinstance(one, Convolution)]
        groups = defaultdict(list)
        for matrix in matrices:
            groups[matrix.shape].append(matrix)
        self._groups = list(groups.values())
        self.momenta = [torch.zeros(len(group), *group[0].shape) for group in self._groups]
        others = [one for one in self._parameters if all(one is not other for other in matrices)]
        self.adam = torch.optim.Adam(
            others, learning_rate, (0.9, 0.99), fused=True, capturable=DEVICE == "cuda"
        )

    @torch.no_grad()
    def step(self) -> None:
        for parameter in self._parameters:
            parameter.grad.nan_to_num_(0, 0, 0)
        nn.utils.clip_grad_norm_(self._parameters, MAX_GRADIENT_NORM)
        self.adam.step()
        for group, momentum in zip(self._groups, self.momenta, strict=True):
            gradients = torch.stack([matrix.grad for matrix in group])
            update = orthogonalise(
                gradients.lerp(momentum.lerp_(gradients, 1 - MOMENTUM), MOMENTUM)
            )
            update = 0.2 * max(group[0].shape) ** 0.5 * update + WEIGHT_DECAY * torch.stack(group)
            for matrix, change in zip(group, self._learning_rate * update, strict=True):
                matrix.sub_(change)
        for parameter in self._parameters:
            parameter.grad = None

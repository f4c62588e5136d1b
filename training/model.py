"""The network in PyTorch. `tracker.kernels.network` runs the same in the package's own kernels."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from training.device import DEVICE

TOKENS_PER_SIDE = 10
CELLS_PER_TOKEN = 16
HEAD_COUNT = 2
KEY_CHANNELS = 32
# A token's value holds its distances to the box's four sides, its fraction and its depth inside the
# box, and its position; then its content.
GEOMETRY_CHANNELS, CONTENT_CHANNELS = 8, 24
POSITION_CHANNEL = 6
GEOMETRY_SCALE = 4
VOTE_SCALE = 0.1
SUMMARY_CHANNELS = 64
# A token's offsets to the sides, their weights, its weight in the summary, and its cells' mask.
VOTE_CHANNELS = (4, 4, 1, CELLS_PER_TOKEN)
LAYERS_PER_ATTENTION = 2

_TICKS = (torch.arange(TOKENS_PER_SIDE, device=DEVICE) + 0.5) * 2 / TOKENS_PER_SIDE - 1
POSITIONS = torch.cartesian_prod(_TICKS, _TICKS).flip(1)
_INWARDS = torch.tensor([1.0, 1.0, -1.0, -1.0])
_SQUARED_DISTANCES = (POSITIONS[:, None] - POSITIONS).square().sum(2)


class Architecture(NamedTuple):
    """The channels, and the dilation of each residual 3×3 convolution, by stage."""

    fine_channels: int
    fine_dilations: tuple[int, ...]
    channels: int
    stem_dilations: tuple[int, ...]
    head_dilations: tuple[int, ...]


ARCHITECTURES = {  # The packaged network is the small one.
    "small": Architecture(32, (1,), 96, (1, 2, 1, 1), (1, 2, 3, 1, 2)),
    "large": Architecture(64, (1, 1), 160, (1, 2, 1, 1, 2, 1), (1, 2, 3, 1, 2, 1, 1, 2)),
}


class Inputs(NamedTuple):
    cells: Tensor
    corners: Tensor
    """(views, 4): each view's box, for when it serves as a template."""
    queries: Tensor
    """(queries, 3): the indices of a view, its first template and its recent one."""
    colour_maps: Tensor


class Predictions(NamedTuple):
    corners: Tensor
    presence_logit: Tensor
    iou_logit: Tensor
    mask_logits: Tensor
    """An auxiliary output, which the tracker does not read."""
    votes: Tensor


class Convolution(nn.Module):
    """Its weights are a matrix, which Muon needs. An even `size` halves the image."""

    def __init__(self, inputs: int, outputs: int, size: int, dilation: int = 1) -> None:
        super().__init__()
        self.size, self.dilation, depth = size, dilation, size * size * inputs
        self.weight = nn.Parameter(torch.randn(outputs, depth) / depth**0.5)

    def forward(self, image: Tensor) -> Tensor:
        weight = self.weight.view(len(self.weight), self.size, self.size, -1).permute(0, 3, 1, 2)
        stride, padding = 2 - self.size % 2, (self.size - 1) // 2 * self.dilation
        return functional.conv2d(image, weight, None, stride, padding, self.dilation)


class Gate(nn.BatchNorm2d):
    """Batch normalisation and a ReLU. Most outputs start at zero, as the kernels skip those."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels)
        nn.init.constant_(self.bias, -0.5)

    def forward(self, image: Tensor) -> Tensor:
        return super().forward(image).relu()

    def estimate_density(self) -> Tensor:
        """Return the fraction of outputs above zero, for Gaussian inputs."""
        return torch.sigmoid(1.7 * self.bias / (self.weight.abs() + 1e-3)).mean()


class Residual(nn.Module):
    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__()
        self.gate, self.convolution = Gate(channels), Convolution(channels, channels, 3, dilation)

    def forward(self, image: Tensor) -> Tensor:
        return image + self.convolution(self.gate(image))


class Stage(nn.Module):
    def __init__(self, inputs: int, channels: int, size: int, dilations: tuple[int, ...]) -> None:
        super().__init__()
        self.entry = Convolution(inputs, channels, size)
        self.layers = nn.Sequential(*(Residual(channels, dilation) for dilation in dilations))

    def forward(self, image: Tensor) -> Tensor:
        return self.layers(self.entry(image))


class Attention(nn.Module):
    """Weights from the cosine of two tokens and their squared distance, for each head."""

    def __init__(self, sharpness: list[float], locality: list[float]) -> None:
        super().__init__()
        self.log_scales = nn.Parameter(torch.tensor([sharpness, locality]).log())

    def get_scales(self) -> Tensor:
        return self.log_scales.exp().clamp(max=48)  # The kernels' exponential sets the limit.

    def forward(self, queries: Tensor, keys: Tensor) -> Tensor:
        sharpness, locality = self.get_scales()[..., None, None]
        return (sharpness * (queries @ keys.mT) - locality * _SQUARED_DISTANCES).softmax(-1)


class SelfAttention(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gate, self.entry = Gate(channels), Convolution(channels, 3 * KEY_CHANNELS, 1)
        self.attention, self.exit = Attention([10.0], [1.0]), Convolution(KEY_CHANNELS, channels, 1)

    def forward(self, image: Tensor) -> Tensor:
        values, queries, keys = _to_tokens(self.entry(self.gate(image))).chunk(3, 2)
        weights = self.attention(_normalise(queries), _normalise(keys))
        return image + self.exit(_to_image(weights @ values))


def _normalise(keys: Tensor) -> Tensor:
    return (keys * (keys.float().square().sum(-1, keepdim=True) + 1e-6).rsqrt()).to(keys.dtype)


def _to_tokens(image: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).flatten(1, 2)


def _to_image(tokens: Tensor) -> Tensor:
    return tokens.reshape(len(tokens), TOKENS_PER_SIDE, TOKENS_PER_SIDE, -1).permute(0, 3, 1, 2)


def measure_tokens(corners: Tensor) -> tuple[Tensor, Tensor]:
    """Return each token's distances to the sides (views, 100, 4), and its fraction inside."""
    distances = torch.cat([POSITIONS - corners[:, None, :2], corners[:, None, 2:] - POSITIONS], 2)
    return distances, (distances * (TOKENS_PER_SIDE / 2) + 0.5).clamp(0, 1).prod(2)


class Network(nn.Module):
    def __init__(self, architecture: Architecture, cell_channels: int = 17) -> None:
        super().__init__()
        fine, channels = architecture.fine_channels, architecture.channels
        self.fine = Stage(cell_channels, fine, 2, architecture.fine_dilations)
        self.fine_exit = Gate(fine)
        self.stem = Stage(fine, channels, 2, architecture.stem_dilations)
        self.stem_exit = nn.BatchNorm2d(channels)
        self.embedding = nn.Linear(channels, CONTENT_CHANNELS + HEAD_COUNT * KEY_CHANNELS)
        self.matching = nn.ModuleList(Attention([16.0, 16.0], [3.0, 0.5]) for _ in range(2))
        matches = CELLS_PER_TOKEN + HEAD_COUNT * (GEOMETRY_CHANNELS + CONTENT_CHANNELS)
        self.head = Stage(channels + 2 * matches, channels, 1, architecture.head_dilations)
        attention_count = (len(architecture.head_dilations) - 1) // LAYERS_PER_ATTENTION
        self.self_attention = nn.ModuleList(SelfAttention(channels) for _ in range(attention_count))
        self.head_exit, self.votes = Gate(channels), nn.Linear(channels, sum(VOTE_CHANNELS))
        self.summary = nn.Linear(2 * channels, SUMMARY_CHANNELS)
        self.scores = nn.Linear(SUMMARY_CHANNELS, 2)
        nn.init.zeros_(self.votes.weight)

    def forward(self, inputs: Inputs) -> Predictions:
        with torch.autocast(DEVICE, torch.bfloat16, DEVICE == "cuda"):
            tokens = _to_tokens(self.stem_exit(self.stem(self.fine_exit(self.fine(inputs.cells)))))
            matches = self._match_templates(tokens, inputs)
            own = tokens.index_select(0, inputs.queries[:, 0])
            evidence = [own, inputs.colour_maps.to(tokens.dtype), *matches]
            image = self.head.entry(_to_image(torch.cat(evidence, 2)))
            for index, layer in enumerate(self.head.layers):
                if index and index % LAYERS_PER_ATTENTION == 0:
                    image = self.self_attention[index // LAYERS_PER_ATTENTION - 1](image)
                image = layer(image)
            features = _to_tokens(self.head_exit(image)).float()
        offsets, weights, focus, mask = self.votes(features).split(VOTE_CHANNELS, 2)
        # The votes correct the distances that the first head fetched from both templates.
        distances = (matches[0][..., :4].float() + matches[HEAD_COUNT][..., :4]) / 2
        votes = (
            POSITIONS.repeat(1, 2) - _INWARDS * distances / GEOMETRY_SCALE + VOTE_SCALE * offsets
        )
        pooled = torch.cat([features.mean(1), (focus.softmax(1) * features).sum(1)], 1)
        presence, iou = self.scores(self.summary(pooled).relu()).unbind(1)
        mask = functional.pixel_shuffle(_to_image(mask), 4)[:, 0]
        return Predictions((weights.softmax(1) * votes).sum(1), presence, iou, mask, votes)

    def _match_templates(self, tokens: Tensor, inputs: Inputs) -> list[Tensor]:
        """Return what each head fetches from each template, relative to the token's own value."""
        content, *keys = self.embedding(tokens).split([CONTENT_CHANNELS, *[KEY_CHANNELS] * 2], 2)
        keys, view = _normalise(torch.stack(keys, 1)), inputs.queries[:, 0]
        distances, inside = measure_tokens(inputs.corners)
        coverage = torch.stack([inside / 2, distances.amin(2)], 2)
        geometry = torch.cat([distances, coverage, POSITIONS.expand(len(tokens), -1, -1)], 2)
        values = torch.cat([(GEOMETRY_SCALE * geometry).to(content.dtype), content], 2)
        channels, matches = torch.arange(values.shape[2]), []
        queries, own = keys.index_select(0, view), values.index_select(0, view)
        own = own * (channels >= POSITION_CHANNEL)
        for column, attention in enumerate(self.matching, 1):
            template = inputs.queries[:, column]
            weights = attention(queries, keys.index_select(0, template))
            fetched = weights.flatten(1, 2) @ values.index_select(0, template)
            for part in fetched.chunk(HEAD_COUNT, 1):
                change = part - own
                matches.append(torch.where(channels >= GEOMETRY_CHANNELS, change.abs(), change))
        return matches

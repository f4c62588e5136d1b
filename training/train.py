"""Train the networks on the same batches. The same command resumes from the last checkpoint.

python -m training.train DATA_DIRECTORY RUN_DIRECTORY
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

from training.bank import FrameBank
from training.batches import BatchGenerator
from training.device import DEVICE
from training.losses import LOSS_WEIGHTS, compute_losses
from training.model import ARCHITECTURES, Network
from training.optimiser import Optimiser
from training.recipe import Recipe
from training.records import read_records
from training.validation import validate_network

WARM_UP_STEP_COUNT = 150
DECAY_FRACTION = 0.8  # The learning rate falls linearly to zero over the last steps.
SHAPE_COUNT = 8000
REPORT_COUNT = 10


class Trainer:
    def __init__(self, bank: FrameBank, sizes: list[str], clip_count: int, recipe: Recipe) -> None:
        channels = 17 if recipe.cells else 48
        self.networks = {name: Network(ARCHITECTURES[name], channels) for name in sizes}
        self.learning_rate = torch.tensor(0.0)
        self.loss_sums = torch.zeros(len(sizes), len(LOSS_WEIGHTS))
        self._optimisers = [Optimiser(one, self.learning_rate) for one in self.networks.values()]
        self._batches = BatchGenerator(bank, clip_count, recipe)
        self._loss_weights = torch.tensor([*LOSS_WEIGHTS.values()])

    def run_step(self) -> None:
        inputs, labels, _ = self._batches.render_batch()
        predictions = []
        for index, network in enumerate(self.networks.values()):
            losses, prediction = compute_losses(network, inputs, labels)
            (losses * self._loss_weights).sum().backward()
            self._optimisers[index].step()
            self.loss_sums[index] += losses.detach()
            predictions.append(prediction)
        self._batches.record_predictions(predictions)

    def prepare_step(self) -> Callable[[], None]:
        """Take a few steps at a learning rate of zero, which create all the state.

        On a GPU, return the step as a CUDA graph: launching its kernels takes longer than they do.
        """
        if DEVICE == "cpu":
            self.run_step()
            return self.run_step
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            for _ in range(3):
                self.run_step()
        torch.cuda.synchronize()
        with torch.cuda.graph(graph, stream=stream):
            self.run_step()
        return graph.replay

    def get_state(self) -> dict:
        """Return a checkpoint's tensors. They are live, so copying into them resumes a run."""
        return {
            "networks": {name: dict(one.state_dict()) for name, one in self.networks.items()},
            "optimisers": [(one.momenta, [*one.adam.state.values()]) for one in self._optimisers],
            "batches": [*tree_leaves((self._batches.scenes, self._batches.feedback))],
        }


def train_networks(bank: FrameBank, options: argparse.Namespace) -> None:
    recipe = Recipe(**dict.fromkeys(options.without, False))
    torch.manual_seed(options.seed)
    trainer = Trainer(bank, options.sizes, options.clips, recipe)
    run_step, path, first_step = trainer.prepare_step(), options.run_directory / "checkpoint.pt", 0
    options.run_directory.mkdir(parents=True, exist_ok=True)
    if path.exists():
        checkpoint = torch.load(path, DEVICE)
        first_step = checkpoint.pop("step")
        tree_map(Tensor.copy_, trainer.get_state(), checkpoint)
    start_s, interval = time.monotonic(), -(-options.steps // REPORT_COUNT)
    for start in range(first_step, options.steps, interval):
        torch.manual_seed(options.seed * 10**7 + start)  # A resumed run draws the same batches.
        trainer.loss_sums.zero_()
        for step in (steps := range(start, min(start + interval, options.steps))):
            decay = (1 - step / options.steps) / DECAY_FRACTION
            factor = min((step + 1) / WARM_UP_STEP_COUNT, 1, decay)
            trainer.learning_rate.fill_(options.learning_rate * factor)
            run_step()
        for name, means in zip(
            options.sizes, (trainer.loss_sums / len(steps)).tolist(), strict=True
        ):
            losses = ", ".join(
                f"{key} {one:.4f}" for key, one in zip(LOSS_WEIGHTS, means, strict=True)
            )
            print(
                f"Step {steps.stop}, {time.monotonic() - start_s:.0f} s, {name}: {losses}",
                flush=True,
            )
        torch.save(trainer.get_state() | {"step": steps.stop}, path.with_suffix(".part"))
        path.with_suffix(".part").replace(path)
    for name, network in trainer.networks.items():
        torch.save(network.state_dict(), options.run_directory / f"{name}.pt")
        print(f"Six-pass IoU of {name}: {validate_network(network, bank, recipe)}", flush=True)


def parse_options(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("run_directory", type=Path)
    parser.add_argument("--sizes", nargs="+", choices=ARCHITECTURES, default=[*ARCHITECTURES])
    parser.add_argument("--steps", type=int, default=40_000)
    parser.add_argument("--clips", type=int, default=128, help="in a batch; an even number")
    parser.add_argument("--learning-rate", type=float, default=4e-3)
    parser.add_argument("--bank-gb", type=float, default=36, help="memory for the decoded frames")
    parser.add_argument("--shards", default="*", help="a pattern for the shards' names")
    parser.add_argument("--without", nargs="+", choices=Recipe._fields, default=[])
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args(arguments)


def main() -> None:
    options = parse_options()
    cv2.setNumThreads(1)
    if not (paths := sorted(options.data_directory.glob(f"labels/{options.shards}.jsonl.gz"))):
        raise SystemExit(f"{options.data_directory} has no labels: run training.label first.")
    bank = FrameBank(options.bank_gb)
    bank.add_shapes(SHAPE_COUNT)
    for path in paths:
        bank.add_records(options.data_directory, read_records(path))
    bank.build_tables()
    train_networks(bank, options)


if __name__ == "__main__":
    main()

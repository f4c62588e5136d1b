"""Evaluation methods by name: those of `l2ecm evaluate`, and the ONNX Runtime baselines."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.baselines.client import WORKER_PACKAGE, find_worker_python, get_worker
from tracker import Box, Result, State, TrackerError
from tracker.evaluation.methods import TrackerMethod, choose_methods
from tracker.evaluation.running.baselines import WEIGHT_FILE_NAMES
from tracker.evaluation.running.digests import hash_files

WEIGHTS_VARIABLE = "L2ECM_WEIGHTS"
# Method name: the worker's module, and the model files in the order that its `init` takes them.
ONNX_BASELINES = frozendict(
    nano3=("nanotrack", ("nanotrack_backbone.onnx", "nanotrack_head.onnx")),
    lightfc=(
        "lightfc",
        ("lightfc_w8a8_backbone_opset12.onnx", "lightfc_w8a8_tracking_opset12.onnx"),
    ),
)


class WorkerTracker:
    """A proxy for a tracker module that runs in the worker process.

    Attributes:
        update_duration_s: The duration of the last `update`, as the worker measured it.
    """

    def __init__(self, worker, module_name, model_paths):
        self._worker, self._module_name, self._model_paths = worker, module_name, model_paths
        self.update_duration_s = 0.0

    def init(self, frame, box):
        box = Box(*map(float, box))
        self._state, _ = self._worker.call_function(
            f"{self._module_name}:init", self._model_paths, frame, tuple(box)
        )
        return Result(box, 1.0, State.TRACKING)

    def update(self, frame, elapsed=1):
        (self._state, box, confidence), self.update_duration_s = self._worker.call_function(
            f"{self._module_name}:update", self._state, frame
        )
        return Result(Box(*box), confidence, State.TRACKING)


@dataclass(frozen=True, kw_only=True)
class OnnxMethod(TrackerMethod):
    """An evaluation method whose trackers run in the worker process."""

    python_path: Path
    module_name: str
    model_paths: tuple[Path, ...]

    @property
    def settings(self):
        sources = sorted(Path(__file__).parent.rglob("*.py"))
        return {"onnxruntime": self.name, "sha256": hash_files([*self.model_paths, *sources])}

    def prepare_factory(self):
        worker = get_worker(self.python_path)
        return partial(WorkerTracker, worker, self.module_name, tuple(map(str, self.model_paths)))


def get_method(name):
    """Return a method of `ONNX_BASELINES`, or one that `l2ecm evaluate --method` accepts."""
    if name in ONNX_BASELINES:
        return _create_onnx_method(name)
    weights_directory = _get_weights_directory(name) if name in WEIGHT_FILE_NAMES else None
    try:
        return choose_methods([name], weights=weights_directory)[0]
    except TrackerError as error:
        raise SystemExit(str(error)) from None


def _create_onnx_method(name):
    module_name, file_names = ONNX_BASELINES[name]
    directory = _get_weights_directory(name)
    if missing := [file_name for file_name in file_names if not (directory / file_name).is_file()]:
        raise SystemExit(f"{name} needs {' and '.join(missing)} in {WEIGHTS_VARIABLE}={directory}.")
    return OnnxMethod(
        name,
        python_path=find_worker_python(),
        module_name=f"{WORKER_PACKAGE}.{module_name}",
        model_paths=tuple(directory / file_name for file_name in file_names),
    )


def _get_weights_directory(method_name):
    if WEIGHTS_VARIABLE not in os.environ:
        raise SystemExit(
            f"{method_name} needs {WEIGHTS_VARIABLE}, the directory of its ONNX files: "
            "see docs/speed.md."
        )
    return Path(os.environ[WEIGHTS_VARIABLE]).resolve()

"""The benchmarks are run manually; these tests cover their imports and the baseline worker."""

import ast
import importlib
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import typer.main

from benchmarks.baselines.client import PYTHON_VARIABLE, Worker, WorkerError
from benchmarks.baselines.methods import WEIGHTS_VARIABLE, WorkerTracker, get_method
from benchmarks.commands import COMMANDS, DEMO_COMMAND
from benchmarks.trackers import run_tracker
from tracker.cli.main import app
from tracker.config import METHODS
from tracker.evaluation.discovery import find_sequences
from tracker.evaluation.experiment import evaluate
from tracker.evaluation.methods import TrackerMethod
from tracker.evaluation.scenes import Scene

BENCHMARKS_DIRECTORY = Path(__file__).parents[1] / "benchmarks"
WORKER_SOURCES = [
    BENCHMARKS_DIRECTORY / "baselines" / "__init__.py",
    *sorted(BENCHMARKS_DIRECTORY.glob("baselines/worker/*.py")),
]
FAKE_DURATION_S = 7.0


class FakeWorker:
    """Serves a tracker whose box never moves, and reports `FAKE_DURATION_S` for every call."""

    def call_function(self, function_name, *arguments):
        if function_name.endswith(":init"):
            return arguments[-1], FAKE_DURATION_S
        box, _ = arguments
        return (box, box, 1.0), FAKE_DURATION_S


def create_fake_tracker():
    return WorkerTracker(FakeWorker(), "fake", ())


@pytest.fixture
def worker():
    with closing(Worker(sys.executable)) as worker:
        yield worker


def test_every_command_has_a_benchmark():
    names = [
        f"{name} {subcommand}".strip()
        for name, command in typer.main.get_command(app).commands.items()
        for subcommand in getattr(command, "commands", [""])
    ]
    assert len(names) > 10
    lines = (*COMMANDS, DEMO_COMMAND)
    assert [name for name in names if not any(line.startswith(name) for line in lines)] == []


@pytest.mark.parametrize(
    "name", [*sorted(path.stem for path in BENCHMARKS_DIRECTORY.glob("*.py")), "baselines.__main__"]
)
def test_benchmark_imports(name):
    importlib.import_module(f"benchmarks.{name}")


@pytest.mark.parametrize("path", WORKER_SOURCES, ids=lambda path: path.name)
def test_worker_source_is_python_314_and_does_not_import_tracker(path):
    nodes = list(ast.walk(ast.parse(path.read_text("utf-8"), feature_version=(3, 14))))
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [name.name for node in nodes if isinstance(node, ast.Import) for name in node.names]
    assert "tracker" not in {module.partition(".")[0] for module in modules}


def test_worker_transfers_arrays_larger_than_the_pipe_buffer(worker):
    image = np.random.default_rng(0).integers(0, 256, (360, 640, 3), np.uint8)
    result, _ = worker.call_function("numpy:flipud", image)
    np.testing.assert_array_equal(result, image[::-1])


def test_worker_reports_the_duration_of_the_call(worker):
    _, duration_s = worker.call_function("time:sleep", 0.05)
    assert duration_s >= 0.05


def test_worker_output_does_not_corrupt_the_response(worker):
    assert worker.call_function("os:write", 1, b"log line\n")[0] == 9


def test_worker_forwards_an_exception_and_continues(worker):
    with pytest.raises(WorkerError, match="No module named 'missing_library'"):
        worker.call_function("missing_library:run")
    assert worker.call_function("math:sqrt", 4)[0] == 2


def test_worker_exit_is_reported_with_its_status(worker):
    for _ in range(2):
        with pytest.raises(WorkerError, match="exited with status 3"):
            worker.call_function("os:_exit", 3)


def test_tracker_benchmark_uses_the_duration_that_the_worker_measured():
    scene = Scene(width=160, height=120, length=3)
    _, durations_s = run_tracker(create_fake_tracker, list(scene), scene.first_box)
    assert durations_s.tolist() == [FAKE_DURATION_S] * 2


def test_evaluation_uses_the_duration_that_the_worker_measured(tmp_path):
    class FakeMethod(TrackerMethod):
        def prepare_factory(self):
            return create_fake_tracker

    Scene(width=160, height=120, length=3).save(tmp_path / "scene")
    sequences, _ = find_sequences([tmp_path / "scene"])
    summary = evaluate(sequences, [FakeMethod("fake")], tmp_path / "results")
    assert summary.overall["fake"].mean_ms == pytest.approx(1000 * FAKE_DURATION_S)


@pytest.mark.parametrize("name", METHODS)
def test_every_tracking_method_is_available_by_name(name):
    assert get_method(name).config.method == name


def test_incomplete_baseline_setup_names_what_is_missing(tmp_path, monkeypatch):
    monkeypatch.delenv(WEIGHTS_VARIABLE, raising=False)
    monkeypatch.delenv(PYTHON_VARIABLE, raising=False)
    with pytest.raises(SystemExit, match=f"nano3 needs {WEIGHTS_VARIABLE}"):
        get_method("nano3")
    monkeypatch.setenv(WEIGHTS_VARIABLE, str(tmp_path))
    (tmp_path / "nanotrack_backbone.onnx").touch()
    with pytest.raises(SystemExit, match=r"nano3 needs nanotrack_head\.onnx in"):
        get_method("nano3")
    (tmp_path / "nanotrack_head.onnx").touch()
    with pytest.raises(SystemExit, match=PYTHON_VARIABLE):
        get_method("nano3")

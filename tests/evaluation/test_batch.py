"""Batch execution: worker processes, Dask, failure isolation and the run cache."""

import os
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import cv2
import pytest

from tests.evaluation.samples import extract_accuracy
from tracker.errors import InputError
from tracker.evaluation import experiment
from tracker.evaluation.discovery import find_sequences
from tracker.evaluation.methods import choose_methods
from tracker.evaluation.running import batch, digests

METHODS = "l2ecm", "tuzel"


def test_worker_processes_and_dask_give_identical_scores(run_evaluate, dataset):
    distributed = pytest.importorskip("distributed")
    options = dataset, "--jittered", 1, "--fresh"
    expected = extract_accuracy(run_evaluate(*options, methods=METHODS).summary)
    assert (
        extract_accuracy(run_evaluate(*options, "--jobs", 2, methods=METHODS).summary) == expected
    )
    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        result = run_evaluate(*options, "--scheduler", cluster.scheduler_address, methods=METHODS)
    assert extract_accuracy(result.summary) == expected


def test_scheduler_without_dask_reports_install_command(run_evaluate, dataset, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "[cluster]" in run_evaluate(dataset, "--scheduler", "unused", exit_code=1).stderr


def test_unreachable_scheduler_reports_error(run_evaluate, dataset, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(batch, "_CONNECT_TIMEOUT_S", 0.2)
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{bound_socket.getsockname()[1]}"
        errors = run_evaluate(dataset, "--scheduler", address, exit_code=1).stderr
    assert "Cannot connect to a Dask scheduler" in errors


def test_invalid_sequence_does_not_fail_the_batch(run_evaluate, dataset):
    (dataset / "b/groundtruth_rect.txt").write_text("1,2,3,4\n1,2,x,4\n")
    result = run_evaluate(dataset, "missing", exit_code=1)
    assert "line 2" in result.stderr
    assert list(result.summary["sequences"]) == ["a", "c"]
    assert [failure["name"] for failure in result.summary["failures"]] == ["b", "missing"]


def test_worker_crash_fails_only_its_sequence(dataset, tmp_path):
    (a, b, _), _ = find_sequences([dataset])

    @dataclass(frozen=True)
    class CrashingSequence(type(b)):
        def __reduce__(self):
            return os._exit, (1,)

    sequences = [CrashingSequence(**vars(b)), a]
    summary = experiment.evaluate(
        sequences, choose_methods(["l2ecm"]), tmp_path / "out", processes=2
    )
    assert list(summary.sequences) == ["a"]
    assert "crashed" in summary.failures[0].cause


def test_killed_evaluation_resumes_from_cache(run_evaluate, dataset):
    expected = extract_accuracy(run_evaluate(dataset, "--jittered", 5).summary)
    shutil.rmtree("results")
    command = sys.executable, "-m", "tracker", "evaluate", dataset, "--method=l2ecm", "--jittered=5"
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not any(Path("results").glob("cache/*.msgpack")):
            time.sleep(0.005)
        process.kill()
    summary = run_evaluate(dataset, "--jittered", 5).summary
    assert summary["reused_runs"] > 0
    assert extract_accuracy(summary) == expected


@pytest.mark.skipif(os.name != "posix", reason="the parent watchdog runs only on POSIX")
def test_workers_exit_when_parent_is_killed(dataset, tmp_path):
    options = "--method=l2ecm", "--jittered=20", "--jobs=2", f"--out={tmp_path}/out"
    command = sys.executable, "-m", "tracker", "evaluate", dataset, *options
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        # After two sequences have completed, both workers have received a job.
        while process.poll() is None and len(list(tmp_path.glob("out/otb/*/*.txt"))) < 2:
            time.sleep(0.005)
        process.kill()
        process.communicate(timeout=60)  # The pipe stays open while any worker is running.
    assert process.returncode < 0


def test_output_directory_inside_dataset_is_not_a_sequence(run_evaluate, dataset):
    run_evaluate(dataset, "--out", dataset / "results")
    assert "Reused 3 of 3" in run_evaluate(dataset, "--out", dataset / "results").stdout


def test_source_digest_includes_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "__file__", str(tmp_path / "evaluation/running/digests.py"))
    source_digests = set()
    for weights in (b"old", b"new"):
        (tmp_path / "network.npz").write_bytes(weights)
        source_digests.add(digests.get_code_versions.__wrapped__()["source_sha256"])
    assert len(source_digests) == 2


def replace_frame_keeping_mtime(dataset, monkeypatch):
    frame = dataset / "a/img/000004.jpg"
    stat = frame.stat()
    shutil.copy(dataset / "a/img/000005.jpg", frame)
    os.utime(frame, ns=(stat.st_atime_ns, stat.st_mtime_ns))


def change_annotation_origin(dataset, monkeypatch):
    (dataset / "a/groundtruth_rect.txt").rename(dataset / "a/groundtruth.txt")


def change_settings(dataset, monkeypatch):
    Path("custom.yaml").write_text("method: tuzel\n")


def change_source_digest(dataset, monkeypatch):
    monkeypatch.setitem(digests.get_code_versions(), "source_sha256", "edited")


def truncate_cache_entry(dataset, monkeypatch):
    (path,) = Path("results/cache").iterdir()
    path.write_bytes(path.read_bytes()[:100])


@pytest.mark.parametrize(
    "invalidate",
    [
        replace_frame_keeping_mtime,
        change_annotation_origin,
        change_settings,
        change_source_digest,
        truncate_cache_entry,
    ],
)
def test_cache_is_invalidated_by_any_change(run_evaluate, dataset, monkeypatch, invalidate):
    def count_reused_runs():
        return run_evaluate(dataset / "a", methods=["custom.yaml"]).summary["reused_runs"]

    Path("custom.yaml").write_text("method: l2ecm\n")
    assert (count_reused_runs(), count_reused_runs()) == (0, 1)
    invalidate(dataset, monkeypatch)
    assert count_reused_runs() == 0


def test_duplicate_sequence_names_are_rejected(dataset, tmp_path):
    shutil.copytree(dataset / "b", tmp_path / "other" / "A")
    sequences = find_sequences([dataset / "a"])[0] + find_sequences([tmp_path / "other"])[0]
    with pytest.raises(InputError, match="Two sequences are named 'a'"):
        experiment.evaluate(sequences, choose_methods(["l2ecm"]), tmp_path / "results")


def test_opencv_thread_count_is_restored(dataset, tmp_path):
    thread_count = cv2.getNumThreads()
    cv2.setNumThreads(3)
    try:
        experiment.evaluate(find_sequences([dataset / "a"])[0], choose_methods(["l2ecm"]), tmp_path)
        assert cv2.getNumThreads() == 3
    finally:
        cv2.setNumThreads(thread_count)

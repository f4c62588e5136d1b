"""The adapters and the result files, tested with the real toolkits on synthetic sequences."""

import shutil
from pathlib import Path

import numpy as np
import pytest
lazy from got10k.datasets import OTB
lazy from got10k.experiments import ExperimentGOT10k, ExperimentOTB
lazy from vot.dataset import load_sequence
lazy from vot.region import Polygon
lazy from vot.tracker import ObjectStatus, Registry

from tests.evaluation.samples import FRAME_COUNT, make_small_scene, write_boxes
from tracker import Config
from tracker.box import box_iou
lazy from tracker.evaluation.adapters.got10k import Got10kTracker


def create_got10k_experiment(dataset):
    root = Path("got/val")
    for seed, name in enumerate("ab"):
        shutil.copytree(dataset / name / "img", root / name)
        write_boxes(root / name / "groundtruth.txt", make_small_scene(seed).ground_truth)
        (root / name / "meta_info.ini").write_text("[METAINFO]\nresolution: (160, 120)\n")
        for label, value in {"cover": 8, "absence": 0, "cut_by_image": 0}.items():
            (root / name / f"{label}.label").write_text(f"{value}\n" * FRAME_COUNT)
    (root / "list.txt").write_text("a\nb\n")
    return ExperimentGOT10k("got", "val", result_dir="toolkit", report_dir="reports")


@pytest.fixture(autouse=True)
def headless_matplotlib(monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")


def test_got10k_runs_adapter_and_reads_result_files(run_evaluate, dataset):
    experiment = create_got10k_experiment(dataset)
    experiment.run(Got10kTracker(Config(method="l2ecm"), "adapted"))
    overall = run_evaluate("got", "--results", "toolkit/GOT-10k/adapted").summary["overall"]
    assert overall["adapted"]["success_auc"] == pytest.approx(
        overall["l2ecm"]["success_auc"], abs=0.02
    )
    shutil.copytree("results/got10k/l2ecm", "toolkit/GOT-10k/l2ecm")
    assert experiment.report(["l2ecm"])["l2ecm"]["overall"]["ao"] > 0.5


def test_got10k_otb_report_matches_summary(run_evaluate, dataset, monkeypatch):
    monkeypatch.setattr(OTB, "_download", lambda *arguments: None)
    for name, otb_name in zip("abc", ("Bolt", "Car4", "Deer"), strict=True):
        (dataset / name).rename(dataset / otb_name)
    actual = run_evaluate(dataset).summary["overall"]["l2ecm"]
    shutil.copytree("results/otb", "toolkit/OTB2015")
    experiment = ExperimentOTB(str(dataset), result_dir="toolkit", report_dir="reports")
    expected = experiment.report(["l2ecm"])["l2ecm"]["overall"]
    assert actual["success_auc"] == pytest.approx(expected["success_score"], abs=2e-3)
    assert actual["precision"] == pytest.approx(expected["precision_score"])


def test_vot_toolkit_runs_adapter(dataset):
    directory, truth = dataset / "vot", make_small_scene().ground_truth
    write_boxes(directory / "groundtruth.txt", truth)
    for number, image in enumerate(sorted((dataset / "a/img").iterdir()), start=1):
        shutil.copy(image, directory / f"{number:08d}.jpg")
    (dataset / "trackers.ini").write_text(
        "[l2ecm]\nprotocol = python\ncommand = tracker.evaluation.adapters.vot:VotTracker\n"
        "arg_method = l2ecm\ntimeout = 120\n"
    )
    sequence = load_sequence(str(directory))
    runtime = Registry([str(dataset)])["l2ecm"].runtime()
    try:
        for region in (sequence.groundtruth(0), Polygon.convert(sequence.groundtruth(0))):
            runtime.initialize(sequence.frame(0), ObjectStatus(region, {}))
            statuses = [
                runtime.update(sequence.frame(index))[0][0] for index in range(1, FRAME_COUNT)
            ]
            boxes = [
                [getattr(status.region, key) for key in ("x", "y", "width", "height")]
                for status in statuses
            ]
            assert np.mean(box_iou(boxes, truth[1:])) > 0.5
            assert all(0 <= status.properties["confidence"] <= 1 for status in statuses)
    finally:
        runtime.stop()

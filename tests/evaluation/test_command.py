"""The console output and the files of `l2ecm evaluate`."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

from tests.app.commands import TIMEOUT_S, start_command
from tests.evaluation.samples import FRAME_COUNT, extract_accuracy, make_small_scene, write_boxes
from tracker import Config, Tracker
from tracker.annotations import read_annotation
from tracker.box import get_centres
from tracker.evaluation.metrics import score
from tracker.evaluation.running.starts import StartConfig
from tracker.video.source import open_source


def test_default_methods_are_tuzel_l2ecm_and_the_default(run_evaluate, dataset):
    result = run_evaluate(dataset, methods=())
    summary = result.summary
    assert list(summary["overall"]) == ["tuzel", "l2ecm", Config().method]
    assert summary["format_version"] == 1
    assert {"l2ecm-tracker", "numpy", "numba", "opencv"} <= set(summary["versions"])
    assert summary["settings"]["tuzel"]["method"] == "tuzel"
    assert re.search(r"a +tuzel +[\d.]+ ± [\d.]+ +\d+/12 ", result.stdout)
    assert "otb: 1-based x,y,w,h" in result.stdout
    difference = summary["differences"][0]
    expected_mean = (
        summary["overall"]["l2ecm"]["success_auc"] - summary["overall"]["tuzel"]["success_auc"]
    )
    assert difference["low"] <= difference["mean"] <= difference["high"]
    assert difference["mean"] == pytest.approx(expected_mean)


def test_scores_and_log_match_reference_loop(run_evaluate, dataset):
    truth = read_annotation(dataset / "a/groundtruth_rect.txt").boxes
    with open_source(dataset / "a/img") as source:
        first_image, *images = (frame.image for frame in source)
    tracker = Tracker(method="l2ecm")
    boxes = [
        tracker.init(first_image, truth[0]).box,
        *(tracker.update(image).box for image in images),
    ]
    expected = score(boxes, truth)

    scores = run_evaluate(dataset / "a").summary["overall"]["l2ecm"]
    assert scores["success_auc"] == expected.success_auc
    assert 0 < scores["mean_ms"] <= scores["p99_ms"]
    log = Path("results/frames/l2ecm/a.csv")
    errors = [float(row["distance_error_px"]) for row in csv.DictReader(log.read_text().split())]
    assert np.mean(errors) == pytest.approx(expected.error_mean_px, abs=1e-3)
    assert read_annotation(log).raw_boxes == pytest.approx(np.array(boxes), abs=1e-3)


def test_settings_files_configure_and_define_methods(run_evaluate, dataset):
    Path("old.yaml").write_text("method: tuzel\n")
    summary = run_evaluate(
        dataset / "a", "--config", "old.yaml", methods=["l2ecm", "old.yaml"]
    ).summary
    assert [settings["method"] for settings in summary["settings"].values()] == ["l2ecm", "tuzel"]
    result = run_evaluate(dataset / "a", "--config", "old.yaml", methods=["old.yaml"], exit_code=1)
    assert "no effect" in result.stderr
    Path("bad.yaml").write_text("windwo: 3\n")
    assert "windwo" in run_evaluate(dataset, "--config", "bad.yaml", exit_code=1).stderr


def test_jittered_and_later_starts_are_seeded(run_evaluate, dataset):
    options = dataset / "a", "--jittered", 2, "--later", 1, "--fresh"
    summary = run_evaluate(*options).summary
    assert summary["overall"]["l2ecm"]["frames"] == 3 * FRAME_COUNT + FRAME_COUNT // 2
    assert Path("results/frames/l2ecm/later1/a.csv").read_text().split()[1].startswith("6,")
    assert extract_accuracy(run_evaluate(*options).summary) == extract_accuracy(summary)
    assert extract_accuracy(run_evaluate(*options, "--seed", 1).summary) != extract_accuracy(
        summary
    )


def test_starts_are_on_visible_frames_and_jitter_is_bounded():
    truth = make_small_scene().ground_truth.copy()
    truth[[0, 5, 6, 7]] = np.nan
    starts = StartConfig(jittered=50, later=3).generate_starts("a", truth)
    assert np.isfinite(truth[[start.row for start in starts]]).all()
    boxes = np.array([start.apply_jitter(np.array([0, 0, 100, 200])) for start in starts])
    centres = get_centres(boxes)
    fractions = np.abs(np.c_[centres - (50, 100), boxes[:, 2:] - (100, 200)] / (100, 200, 100, 200))
    assert (fractions.max(axis=0) > 0.04).all()
    assert fractions.max() <= 0.05


def test_report_is_self_contained_and_escapes_names(run_evaluate, dataset):
    name = "<img src=x onerror=alert(1)>[red]$_{ 视频"
    (dataset / "a").rename(dataset / name)
    Path("_$x^$<b>.yaml").write_text("method: l2ecm\n")
    (dataset / "b").rename(dataset / "<script>")
    (dataset / "<script>/groundtruth_rect.txt").write_text("<i>,2,3,4")
    result = run_evaluate(dataset, methods=["_$x^$<b>.yaml"], exit_code=1)
    page = Path("results/report.html").read_text("utf-8")
    assert name in result.stdout
    assert "&lt;img src=x onerror=alert(1)&gt;[red]$_{ 视频" in page
    assert not re.search("<script|<b>|<i>|<img src=x", page)
    sources = re.findall(r'(?:src|href)="([^;"]*)', page)
    assert set(sources) == {"data:image/svg+xml", "data:image/jpeg"}
    assert sources.count("data:image/svg+xml") == 3
    assert page.count('<svg class="timeline"') == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing", "no file or directory named missing"),
        ("data --method best", "Unknown method 'best'"),
        ("data --format best", "Unknown format 'best'"),
        ("data/a --truth missing.txt", "missing.txt: No such file"),
        ("data/a data/b --truth missing.txt", "one video or directory"),
        ("empty.mp4", "--truth"),
        ("empty.mp4 --truth data/a/groundtruth_rect.txt", "empty"),
        ("data/a/groundtruth_rect.txt", "is an annotation"),
        ("data --out empty.mp4/out", "Cannot write"),
        ("data --jobs 0", "--jobs"),
        ("data --jitter nan", "jitter"),
    ],
)
def test_invalid_input_reports_one_line_error(run_evaluate, dataset, arguments, message):
    Path("empty.mp4").touch()
    (line,) = run_evaluate(*arguments.split(), exit_code=1).stderr.splitlines()
    assert message in line


@pytest.mark.parametrize("name", ["report.html", "summary.json", "otb/l2ecm/a.txt"])
def test_file_outside_manifest_is_not_overwritten(run_evaluate, dataset, name):
    user_file = write_boxes(Path("results", name), [[1, 2, 3, 4]])
    assert "not written by l2ecm evaluate" in run_evaluate(dataset / "a", exit_code=1).stderr
    assert user_file.read_text() == "1.000,2.000,3.000,4.000\n"


def test_second_evaluation_overwrites_only_manifest_paths(run_evaluate, dataset):
    user_file = write_boxes(Path("results/otb/tuzel/a.txt"), [[1, 2, 3, 4]])
    run_evaluate(dataset / "a")
    assert list(run_evaluate(dataset / "b").summary["sequences"]) == ["b"]
    assert "otb/tuzel" in run_evaluate(dataset / "a", methods=["tuzel"], exit_code=1).stderr
    assert user_file.read_text() == "1.000,2.000,3.000,4.000\n"


def test_previous_report_is_archived_unless_identical(run_evaluate, dataset):
    run_evaluate(dataset / "a")
    run_evaluate(dataset / "a")
    report = Path("results/report.html").read_bytes()
    assert not Path("results/earlier").exists()
    assert "earlier/1" in run_evaluate(dataset / "b").stderr
    run_evaluate(dataset / "c")
    assert Path("results/earlier/1/report.html").read_bytes() == report
    archived_summary = json.loads(Path("results/earlier/2/summary.json").read_text())
    assert list(archived_summary["sequences"]) == ["b"]


def test_evaluation_blocks_on_output_directory_lock(run_evaluate, dataset):
    run_evaluate(dataset / "a")
    with (
        FileLock("results/.l2ecm-lock") as lock,
        start_command("evaluate", dataset / "b", "--method=l2ecm") as process,
    ):
        assert "waiting" in process.stderr.readline()
        assert not Path("results/frames/l2ecm/b.csv").exists()
        lock.release()
        process.communicate(timeout=TIMEOUT_S)
    assert process.returncode == 0
    assert len(list(Path("results").rglob("report.html"))) == 2


def test_report_shows_first_miss_and_largest_error(run_evaluate, dataset):
    truth = make_small_scene().ground_truth.copy()
    boxes = truth.copy()
    boxes[[4, 9], 0] += 40, 70
    truth[6:8] = np.nan
    saved, annotation = write_boxes(Path("x.txt"), boxes), write_boxes(Path("t.txt"), truth)
    run_evaluate(dataset / "a", "--truth", annotation, "--results", saved, methods=())
    page = Path("results/report.html").read_text("utf-8")
    assert "frame 4: first miss, 40 px" in page
    assert "frame 9: largest error, 70 px" in page
    assert '<rect x="0.5" width="0.1667"' in page
    assert re.search(r"L0.4167 [\d.]+M0.6667 [\d.]+L0.7500 0.000", page)

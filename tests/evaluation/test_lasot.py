from pathlib import Path

import numpy as np
import pytest

from tests.evaluation.samples import FRAME_COUNT, make_small_scene, write_boxes


def compute_reference_scores(results, true_boxes, absent):
    """Apply the LaSOT toolkit's rules frame by frame, to 1-based boxes."""
    totals, box = np.zeros(3), true_boxes[0]
    for frame, (prediction, true_box) in enumerate(zip(results, true_boxes, strict=True)):
        if frame and np.isfinite(prediction).all() and min(prediction[2:]) > 0:
            box = prediction
        if absent[frame]:
            continue
        iou = distance = normalised = -1
        if min(true_box) > 0:
            bottom_right = np.minimum(box[:2] + box[2:] - 1, true_box[:2] + true_box[2:] - 1)
            intersection = np.maximum(
                bottom_right - np.maximum(box[:2], true_box[:2]) + 1, 0
            ).prod()
            iou = intersection / (box[2:].prod() + true_box[2:].prod() - intersection)
            offset = box[:2] + (box[2:] - 1) / 2 - true_box[:2] - (true_box[2:] - 1) / 2
            distance, normalised = np.hypot(*offset), np.hypot(*offset / true_box[2:])
        totals += np.mean(iou > np.arange(21) / 20), distance <= 20, normalised <= 0.2
    return totals / len(true_boxes)


def test_lasot_scores_match_toolkit_rules(run_evaluate, dataset):
    expected = []
    for seed, name in enumerate("abc"):
        rng, absent = np.random.default_rng(seed), np.zeros(FRAME_COUNT, int)
        true_boxes = make_small_scene(seed).ground_truth.round() + np.array([1, 1, 0, 0])
        results = (true_boxes + rng.normal(0, (9, 9, 2, 2), true_boxes.shape)).round(3)
        results[0], results[5], results[8, 2] = true_boxes[0], np.nan, -3
        absent[2 : 3 + seed], true_boxes[2] = 1, 0
        true_boxes[6], true_boxes[7, 0], true_boxes[9, 1], true_boxes[10] = (1, 1, -1, 1), 0, 1, -1
        (dataset / name / "groundtruth_rect.txt").unlink()
        write_boxes(dataset / name / "groundtruth.txt", true_boxes)
        (dataset / name / "full_occlusion.txt").write_text(",".join(map(str, absent)))
        write_boxes(Path(f"saved/{name}.txt"), results)
        expected.append(compute_reference_scores(results, true_boxes, absent))
    result = run_evaluate(dataset, "--results", "saved", methods=())
    for name, scores in zip("abc", expected, strict=True):
        actual = result.summary["sequences"][name]["methods"]["saved"]["lasot"]
        assert list(actual.values()) == pytest.approx(scores)
    overall = result.summary["overall"]["saved"]["lasot"]
    assert list(overall.values()) == pytest.approx(np.mean(expected, axis=0))
    assert "lasot: 1-based" in result.stdout
    assert "LaSOT normalised precision at 0.2" in result.stdout


def test_other_formats_have_no_lasot_scores(run_evaluate, dataset):
    result = run_evaluate(dataset / "a")
    assert result.summary["overall"]["l2ecm"]["lasot"] is None
    assert "LaSOT" not in result.stdout

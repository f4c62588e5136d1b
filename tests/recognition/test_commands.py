import csv
import shlex
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.recognition import synthetic
from tracker import l2ecm_image
from tracker.cli.main import main
from tracker.recognition.detector import PersonDetector


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capsys):
    """Return a function that runs a command in `tmp_path` and returns its output or error."""
    monkeypatch.chdir(tmp_path)
    cv2.imwrite("park.png", synthetic.render_park()[0])
    for kind in synthetic.TEXTURES:
        synthetic.write_images(
            Path("textures", kind), [synthetic.render_texture(kind, i) for i in range(4)]
        )

    def run_command(command):
        monkeypatch.setattr(sys, "argv", ["l2ecm", *shlex.split(command)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code or capsys.readouterr().out

    return run_command


def test_features_saves_array_channel_sheet_and_colour_image(run_cli):
    run_cli("features park.png --out a.NPY --cues 'I, |Ix|' --window 5 --stride 2")
    assert np.array_equal(
        np.load("a.NPY"), l2ecm_image(cv2.imread("park.png"), ["I", "|Ix|"], 5, 2)
    )
    run_cli("features park.png --out colour.png --cues Ix,Iy")
    assert cv2.imread("colour.png").shape == (270, 480, 3)
    assert "15 channels" in run_cli("features park.png --out sheet.jpg")
    assert cv2.imread("sheet.jpg").shape[0] > 4 * 270


def test_texture_trains_predicts_and_evaluates(run_cli):
    Path("textures/.thumbnails").mkdir()
    Path("textures/cells/notes.txt").touch()
    assert "4 classes from 16 images" in run_cli("texture train textures --out model.npz")
    synthetic.write_images(
        Path("new"), [synthetic.render_texture(k, 9) for k in ("weave", "grain")]
    )
    lines = run_cli("texture predict model.npz new textures/cells/0.png").splitlines()
    assert [line.split("\t")[1] for line in lines] == ["weave", "grain", "cells"]
    report = run_cli("texture evaluate textures --train 3 --splits 2")
    assert "12 training and 4 test" in report
    assert "paper: 100.0%" in report
    assert "multiscale: 100.0%" in report


def test_texture_tiles_option_splits_each_class_image(run_cli):
    synthetic.write_images(Path("mosaics"), synthetic.render_textures([0], side=200)[0])
    assert "give --tiles" in run_cli("texture evaluate mosaics")
    assert "12 training and 24 test" in run_cli("texture evaluate mosaics --tiles 3 --train 3")


def test_error_names_empty_class_or_small_image(run_cli):
    Path("textures/velvet").mkdir()
    assert "velvet contains no images" in run_cli("texture train textures --out model.npz")
    cv2.imwrite("textures/velvet/tiny.png", np.zeros((9, 9), np.uint8))
    assert "tiny.png is 9x9 pixels, smaller" in run_cli("texture train textures --out model.npz")
    assert not Path("model.npz").exists()


def test_detect_mark_and_track_detect_give_same_boxes(run_cli):
    people = list(csv.DictReader(run_cli("detect mark park.png --out marked.png").splitlines()))
    assert len(people) == 3
    assert (cv2.imread("marked.png") != cv2.imread("park.png")).any()
    synthetic.write_images(Path("clip"), [cv2.imread("park.png")] * 2)
    run_cli("track clip --detect people --no-window --csv tracks.csv")
    rows = list(csv.DictReader(Path("tracks.csv").read_text().splitlines()))
    expected = [float(person["x"]) for person in people] * 2
    assert [float(row["x"]) for row in rows] == pytest.approx(expected, abs=3)


def test_detect_trains_and_evaluates(run_cli):
    synthetic.write_images(Path("data/People"), map(synthetic.render_person_example, range(8)))
    assert "no directory" in run_cli("detect train data --out model.npz")
    synthetic.write_images(Path("data/background"), [synthetic.render_background(0, 64, 128)])
    run_cli("detect train data --out model.npz --layout paper --rounds 1")
    assert PersonDetector.load("model.npz").near.weights.shape == (1440,)
    cv2.imwrite("data/background/large.png", synthetic.render_background(1))
    report = run_cli("detect evaluate data --model model.npz --plot det.png")
    assert "0.01 false positives per window: 0.0% missed" in report
    assert "0.0001 false positives per window: too few windows" in report
    assert cv2.imread("det.png") is not None


def test_training_without_scikit_learn_names_the_extra(run_cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    assert "l2ecm-tracker[learn]" in run_cli("detect train data --out model.npz")


@pytest.mark.parametrize(
    ("command", "expected_text"),
    [
        ("features park.png --out park.png --force", "an input"),
        ("features park.png --out textures/cells/0.png", "exists already"),
        ("features park.png --out sheet.doc", "must end in"),
        ("features missing.png --out sheet.png", "Cannot read missing.png"),
        ("features park.png --out sheet.png --cues I,Iz", "Unknown cue 'Iz'"),
        (
            "features textures/cells/0.png --out sheet.png --window 65",
            "smaller than the 65x65 window",
        ),
        ("texture evaluate textures --train 4", "too few to train on 4"),
        ("texture predict park.png park.png", "not an l2ecm model"),
        ("detect mark textures/cells/0.png", "smaller than the 64x128 window"),
    ],
)
def test_invalid_input_exits_with_error_message(run_cli, command, expected_text):
    message = run_cli(command)
    assert message.startswith("Error: ")
    assert expected_text in message

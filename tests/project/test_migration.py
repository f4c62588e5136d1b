"""data/version_0_2_0.l2ecm and its log were saved by version 0.2.0, for the rendered clip.mp4.

Target 0 was imported with `--every 10`. Target 1 was tracked from boxes on frames 2 and 19, with
an absence marker on frame 8.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tracker.app.recorders import CsvRecorder
from tracker.config import Config, HybridSettings
from tracker.project import load_project, save_project, track_project

DATA_DIRECTORY = Path(__file__).with_name("data")


@pytest.fixture
def path(tmp_path):
    return shutil.copytree(DATA_DIRECTORY, tmp_path / "data") / "version_0_2_0.l2ecm"


def test_format_1_keeps_its_rows_and_is_saved_as_format_2(path):
    assert json.loads(path.read_bytes())["version"] == 1
    project = load_project(path)
    assert project.is_finished
    assert project.labels == {0: "", 1: "square"}
    assert np.flatnonzero(project.targets[1].is_absent).tolist() == list(range(8, 19))
    track_project(project)
    save_project(project, path)
    assert json.loads(path.read_bytes())["version"] == 2
    assert load_project(path).targets == project.targets
    CsvRecorder.write_project(load_project(path), log_path := path.with_name("log.csv"))
    assert log_path.read_text() == path.with_suffix(".csv").read_text()


def test_imported_rows_and_absences_of_format_1_survive_new_settings(path):
    project, original = load_project(path), load_project(path)
    assert [target.is_imported.sum() for target in project.targets.values()] == [20, 0]
    project.set_settings(Config(hybrid=HybridSettings(resize=False)))
    track_project(project)
    assert project.targets[0].track == original.targets[0].track
    assert project.targets[1].track != original.targets[1].track
    assert (project.targets[1].is_absent == original.targets[1].is_absent).all()

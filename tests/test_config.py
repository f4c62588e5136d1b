import re
from pathlib import Path

import msgspec
import pytest
import yaml

from tracker import Config, Tracker, TrackerError, load_config
from tracker.config import PaperSettings
from tracker.evaluation.scenes import Scene

CONFIG_DIRECTORY = Path(__file__).parents[1] / "configs"


def load_config_text(tmp_path, text, encoding="utf-8"):
    (tmp_path / "custom.yaml").write_text(text, encoding)
    return load_config(tmp_path / "custom.yaml")


def test_default_yaml_lists_every_default():
    listed = yaml.safe_load((CONFIG_DIRECTORY / "default.yaml").read_bytes())
    assert listed == msgspec.json.decode(msgspec.json.encode(Config()))


@pytest.mark.parametrize("path", sorted(CONFIG_DIRECTORY.iterdir()), ids=lambda path: path.name)
def test_every_example_config_tracks(path):
    scene, tracker = Scene(), Tracker(load_config(path))
    tracker.init(scene.render_frame(0), scene.first_box)
    assert tracker.update(scene.render_frame(5)).box.centre == pytest.approx(
        scene.get_box(5).centre, abs=8
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_encodings_crlf_and_mixed_case_keys(tmp_path, encoding):
    text = "Method: L2ECM\r\n\r\nhybrid:\r\n  # resize: no\r\nPAPER:\r\n  learning_rate: 1e-2\r\n"
    expected = Config(method="l2ecm", paper=PaperSettings(learning_rate=0.01))
    assert load_config_text(tmp_path, text, encoding) == expected


def test_yaml_alias_is_resolved(tmp_path):
    config = load_config_text(tmp_path, "paper: {scale_rate: &rate 0.25, learning_rate: *rate}")
    assert config.paper.learning_rate == 0.25


def test_empty_file_gives_defaults(tmp_path):
    assert load_config_text(tmp_path, "# nothing") == Config()


@pytest.mark.parametrize(
    ("text", "message_pattern"),
    [
        ("metod: l2ecm", "no setting `metod`"),
        ("paper: {block: 2}", "no setting `block` at `paper`"),
        ("method: kcf", "'kcf' at `method`"),
        ("paper: {blocks: 0}", "`paper.blocks` must be 1 or more"),
        ("paper: {learning_rate: .nan}", "paper.learning_rate"),
        ("paper:\n  learning_rate: 0,5", "paper.learning_rate"),
        ("hybrid: {lost_below: 0.9}", "lost_below"),
        ("method: l2ecm\nmethod: tuzel", "`method` is set twice"),
        ("paper:\n\tblocks: 2", "line 2"),
        ("- a list", "must be a set of `name: value` lines"),
        ("method: !!python/object:os.system {}", "not YAML"),
        ("paper: &me {cues: *me}", "aliases"),
        ("\0", "character"),
        pytest.param("#" * 70_000, "64 KiB", id="too large"),
    ],
)
def test_invalid_setting_raises_one_line_error_naming_it(tmp_path, text, message_pattern):
    with pytest.raises(TrackerError, match=message_pattern) as error_info:
        load_config_text(tmp_path, text)
    assert "custom.yaml" in str(error_info.value)
    assert "\n" not in str(error_info.value)
    assert not re.search("[Ee]xpected|enum|`(int|float|str)`", str(error_info.value))


@pytest.mark.parametrize(
    ("values", "message_pattern"), [({"blocks": 0}, "blocks"), ({"cues": ("Q",)}, "'Q'")]
)
def test_settings_constructed_in_python_are_validated(values, message_pattern):
    with pytest.raises(TrackerError, match=message_pattern):
        Tracker(Config(paper=PaperSettings(**values)))

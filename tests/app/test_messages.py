"""Sanitisation of terminal output and reports, for every command."""

import os
import shutil
from pathlib import Path

import cv2
import pytest

from tests.app.commands import format_box_option, run_command
from tests.evaluation.samples import make_small_scene
from tests.video.clips import render_frame

ADDRESS = "https://me:s3cret@127.0.0.1:1/clip.mp4?token=s3cret"


@pytest.mark.parametrize(
    "command",
    [
        "ADDRESS",
        "track CLIP --truth ADDRESS",
        "track CLIP --config ADDRESS",
        "track CLIP --box 1,2,9,9 --video ADDRESS",
        "evaluate scene --method l2ecm --truth ADDRESS",
        "evaluate scene --method l2ecm --scheduler ADDRESS",
        "evaluate scene --results ADDRESS",
        "evaluate scene --method l2ecm ADDRESS rtsp://me:s3cret@127.0.0.1 me:s3cret@127.0.0.1/a",
        "detect mark ADDRESS",
        "detect evaluate ADDRESS",
        "features ADDRESS --out a.png",
        "features a.png ADDRESS --out b.png",
        "texture predict ADDRESS a.png",
    ],
)
def test_a_password_appears_in_no_message_or_file(clip, l2ecm, capfd, command):
    make_small_scene(length=3).save(Path("scene"))
    arguments = [
        {"ADDRESS": ADDRESS, "CLIP": clip}.get(argument, argument) for argument in command.split()
    ]
    error = l2ecm(*arguments)
    output = f"{error}{capfd.readouterr()}"
    assert error
    assert "***" in output
    assert "s3cret" not in output
    assert Path("results/report.html").exists() == ("rtsp" in command)
    assert not [
        path for path in Path().rglob("*") if path.is_file() and b"s3cret" in path.read_bytes()
    ]


@pytest.mark.skipif(os.name != "posix", reason="Windows has no such names")
def test_control_characters_in_names_are_escaped(clip, l2ecm, capfd):
    name = "a\x1b]0;title\x07\x9b2J\r"
    make_small_scene(length=3).save(Path("data", name))
    Path("data", f"{name}2").mkdir()
    Path("data", f"{name}2", "gt.txt").touch()
    Path(f"{name}.yaml").write_text("method: l2ecm")
    cv2.imwrite("a.png", render_frame(0))
    shutil.copy(clip, f"{name}.mp4")
    for command in [
        ("evaluate", "data", "--method", f"{name}.yaml", "--out", name),
        ("track", f"{name}.mp4", format_box_option(0), "--end", 2, "--csv", f"{name}.csv"),
        ("features", "a.png", "--out", f"{name}.png"),
        ("detect", "mark", f"{name}.jpg"),
    ]:
        output = f"{l2ecm(*command)}{''.join(capfd.readouterr())}"
        assert r"a\x1b]0;title" in output
        assert output.replace("\n", "").isprintable()


def test_a_pipe_with_a_legacy_code_page_accepts_any_name(clip):
    make_small_scene(length=3).save(Path("视频"))
    cp1252_options = {"env": os.environ | {"PYTHONIOENCODING": "cp1252"}, "encoding": "cp1252"}
    result = run_command("evaluate", "视频", "--method=l2ecm", **cp1252_options)
    assert result.returncode == 0
    assert r"\u89c6\u9891" in result.stdout

"""Error messages name parameters as keywords in Python and as flags in commands."""

import ast
import re
from pathlib import Path

import pytest
import typer.main

import tracker
from tracker.annotations import read_annotation
from tracker.cli.flags import format_flag
from tracker.cli.main import app
from tracker.messages.parameters import format_parameter, rename_parameters, use_parameter_formatter

PACKAGE_DIRECTORY = Path(tracker.__file__).parent
# `app` implements the commands `track` and `demo`, and opencv.py quotes pip's flags.
LIBRARY_NODES = [
    node
    for path in PACKAGE_DIRECTORY.rglob("*.py")
    if path.relative_to(PACKAGE_DIRECTORY).parts[0] not in ("cli", "app", "opencv.py")
    for node in ast.walk(ast.parse(path.read_text("utf-8")))
]


def test_library_strings_contain_no_flags():
    texts = (node.value for node in LIBRARY_NODES if isinstance(node, ast.Constant))
    # A message may quote a complete command.
    prose = (re.sub("`l2ecm .*?`", "", str(text)) for text in texts)
    assert [text for text in prose if re.search(r"(^|\s)--[a-z]", text)] == []


def test_every_formatted_parameter_has_a_flag():
    def list_flags(command):
        yield from (flag for option in command.params for flag in option.opts)
        for subcommand in getattr(command, "commands", {}).values():
            yield from list_flags(subcommand)

    calls = (node for node in LIBRARY_NODES if isinstance(node, ast.Call))
    names = {
        call.args[0].value
        for call in calls
        if getattr(call.func, "id", "") == format_parameter.__name__
    }
    assert len(names) > 20
    expected_flags = {format_flag(name, None).split()[0] for name in names}
    assert expected_flags <= set(list_flags(typer.main.get_command(app)))


def test_same_error_is_formatted_with_keywords_or_flags(tmp_path):
    (path := tmp_path / "a.csv").write_text("frame,x,y,w,h\n5,1,2,30,40\n")
    with pytest.raises(tracker.TrackerError, match="`format_name='csv0'`"):
        read_annotation(path)
    with use_parameter_formatter(format_flag):
        with pytest.raises(tracker.TrackerError, match=r"--format csv0 .* --first-frame 4 "):
            read_annotation(path)
        with rename_parameters(end="start"):
            assert format_parameter("end", 3) == "--start 3"
    assert format_parameter("overwrite", True) == "`overwrite=True`"

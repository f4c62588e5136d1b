import re
from importlib.metadata import version

import pytest
from typer.testing import CliRunner

from tracker.cli.main import app


@pytest.mark.parametrize("command", ["demo", "track", "evaluate", "features", "texture train"])
def test_boolean_flags_show_no_value_in_the_help(command):
    result = CliRunner().invoke(app, [*command.split(), "--help"])
    assert result.exit_code == 0
    # Typer defines --help itself.
    assert set(re.findall(r"(--[\w-]+) +<bool>", result.output)) <= {"--help"}


def test_version_option():
    result = CliRunner().invoke(app, ["--version"])
    assert (result.exit_code, result.output) == (0, f"l2ecm {version('l2ecm-tracker')}\n")


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--step=x", "it takes an integer."),
        ("--fps=x", "it takes a number."),
        ("--first-frame=-1", "it must be 0 or more."),
        ("--first-frame=99999999", "it must be at most 10000000."),
        ("--detect=cats", "': 'cats' is not one of 'people'"),
    ],
)
def test_an_invalid_value_is_rejected_with_its_cause(option, cause):
    result = CliRunner().invoke(app, ["track", "clip.mp4", option], env={"COLUMNS": "200"})
    assert result.exit_code == 2
    assert cause in result.output

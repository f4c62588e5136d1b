import json
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.evaluation.samples import make_small_scene
from tracker.cli.main import main


@pytest.fixture(scope="session")
def shared_dataset(tmp_path_factory):
    directory = tmp_path_factory.mktemp("rendered")
    for seed, name in enumerate("abc"):
        make_small_scene(seed).save(directory / name)
    return directory


@pytest.fixture
def dataset(shared_dataset, tmp_path):
    """A writable copy of three sequence directories: data/a, data/b and data/c."""
    return Path(shutil.copytree(shared_dataset, tmp_path / "data"))


@dataclass
class CommandResult:
    exit_code: int
    stdout: str
    stderr: str

    @property
    def summary(self):
        return json.loads(Path("results/summary.json").read_text())


@pytest.fixture
def run_evaluate(monkeypatch, capsys, tmp_path):
    """A function that runs `l2ecm evaluate` in `tmp_path`, and asserts its exit code."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("L2ECM_DATA", str(tmp_path / "cache"))

    def run_command(*arguments, methods=("l2ecm",), exit_code=0):
        options = [f"--method={name}" for name in methods]
        monkeypatch.setattr(sys, "argv", ["l2ecm", "evaluate", *map(str, arguments), *options])
        with pytest.raises(SystemExit) as exit_info:
            main()
        stdout, stderr = capsys.readouterr()
        code = exit_info.value.code
        if isinstance(code, str):  # sys.exit(message)
            code, stderr = 1, code
        assert code == exit_code, stderr
        assert "Unexpected" not in stderr
        return CommandResult(code, stdout, stderr)

    return run_command

import pytest
from typer.testing import CliRunner

from tracker import TrackerError, load_project
from tracker.cli.main import app
from tracker.project import Calibration
from tracker.project.calibration import Distance, FieldOfView


def run_measure(project_path, options):
    arguments = ["measure", str(project_path), "--camera=still", *options.split()]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).output


def test_options_are_saved(project_path):
    output = run_measure(
        project_path,
        "--capture-fps=200 --slow-motion=10,1s --reference-frame=4 --fov=90 --distance=gap=0,cube",
    )
    assert "applies to frames 10 to 25" in output
    assert "The camera is assumed to be still." in output
    assert load_project(project_path).calibration == Calibration(
        capture_fps=200,
        slow_motion=(10, 25),
        reference_frame=4,
        field_of_view=FieldOfView(90),
        distances=(Distance("gap", ("0", "cube")),),
    )
    assert "applies to frames 0 to 49" in run_measure(project_path, "--slow-motion=all")


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ("--slow-motion=5", "START,END or all"),
        ("--capture-fps=200 --slow-motion=9,5", "START < END"),
        ("--fov=nan", "from 1 to 220"),
        ("--fov=panoramic=90", "not a projection"),
        ("--fov=200 --origin=0,0", "outside the range of the lens model"),
        ("--lens=missing.yml", "Cannot read missing.yml"),
        ("--angle=knee=0,1", "NAME=A,VERTEX,B"),
        ("--distance=a=0,1 --distance=a=1,0", "Two distances are called 'a'"),
    ],
)
def test_invalid_option_raises_and_is_not_saved(project_path, options, expected_message):
    with pytest.raises(TrackerError, match=expected_message):
        run_measure(project_path, options)
    assert load_project(project_path).calibration == Calibration()

import json

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from tests.outputs import scenes
from tracker import TrackerError, load_project, measure, save_project
from tracker.cli.main import app
from tracker.outputs.measuring.lens import LensModel
from tracker.outputs.measuring.lens_file import read_lens_file
from tracker.project import Calibration
from tracker.project.calibration import FieldOfView, Lens, Line, Scale

CENTRE = np.divide(scenes.SIZE, 2)
RADIUS_FUNCTIONS = {
    "equidistant": lambda angle: angle,
    "equisolid": lambda angle: 2 * np.sin(angle / 2),
    "stereographic": lambda angle: 2 * np.tan(angle / 2),
}
MATRIX = np.array([[400.0, 0, 322], [0, 410, 178], [0, 0, 1]])
COEFFICIENTS = np.array([[-0.25, 0.06, 0.001, -0.002, 0.0]])
LENS = Lens("pinhole", (400, 410), (322, 178), tuple(COEFFICIENTS.flat), (640, 360))
ROS_TEXT = f"""image_width: 640
image_height: 360
camera_matrix: {{rows: 3, cols: 3, data: {MATRIX.ravel().tolist()}}}
distortion_model: plumb_bob
distortion_coefficients: {{rows: 1, cols: 5, data: {COEFFICIENTS.ravel().tolist()}}}
"""


def project_fisheye(points_m, projection="equidistant"):
    """Image points of a plane at 2 m through a lens of 120 degrees."""
    get_radius, distances = RADIUS_FUNCTIONS[projection], np.linalg.norm(points_m, axis=1)
    radii = CENTRE[0] * get_radius(np.arctan(distances / 2)) / get_radius(np.pi / 3)
    return CENTRE + points_m * (radii / distances)[:, None]


def create_plain_project(path, centres):
    return scenes.create_project(path, np.zeros((len(centres), 180, 320, 3), np.uint8), centres)


@pytest.mark.parametrize("projection", RADIUS_FUNCTIONS)
def test_field_of_view_recovers_lengths_and_crossings(tmp_path, projection):
    centres = project_fisheye(np.linspace((-2.9, -0.5), (2.9, -0.5), 30), projection)
    project = create_plain_project(tmp_path / "a.mp4", centres)
    points = project_fisheye(np.array([(-0.5, 0.2), (0.5, 0.2), (2, -1), (2, 1)]), projection)
    start, end, top, bottom = map(tuple, points.tolist())
    project.calibration = Calibration(
        scale=Scale(start, end, 1),
        lines=(Line("gate", top, bottom),),
        field_of_view=FieldOfView(120, projection),
    )
    motion = measure(project).motions[0]
    assert motion.path_length == pytest.approx(5.8, rel=1e-3)
    assert motion.speed == pytest.approx(6, rel=1e-3)
    assert motion.lines["gate"][0].time_s == pytest.approx(4.9 / 6, rel=1e-3)


def test_camera_motion_is_estimated_through_the_lens(tmp_path):
    texture, focal_px = scenes.create_texture(0), CENTRE[0] / (np.pi / 3)
    offsets = np.indices(scenes.SIZE).T + 0.5 - CENTRE
    angles = np.linalg.norm(offsets, axis=2, keepdims=True) / focal_px
    source = (offsets * np.tan(angles) / angles + (350, 250)).astype(np.float32)
    images = [cv2.remap(texture, source + np.float32([8 * i, 0]), None, 1) for i in range(15)]
    project = scenes.create_project(tmp_path / "a.mp4", images, np.tile(CENTRE, (15, 1)))
    project.calibration = Calibration(field_of_view=FieldOfView(120))
    assert measure(project).motions[0].path_length == pytest.approx(8 * 14, abs=0.5)


def write_file_storage(path, **entries):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    entries = {"camera_matrix": MATRIX, "distortion_coefficients": COEFFICIENTS} | entries
    for key, value in entries.items():
        storage.write(key, value)
    storage.release()
    return path


@pytest.mark.parametrize("suffix", [".yml", ".xml", ".json"])
def test_file_storage_formats_are_read(tmp_path, suffix):
    path = write_file_storage(tmp_path / f"a{suffix}", image_width=640, image_height=360)
    assert read_lens_file(path) == LENS


def test_ros_numpy_and_plain_json_files_are_read(tmp_path):
    entries = {"mtx": MATRIX.tolist(), "dist": COEFFICIENTS.tolist(), "image_size": [640, 360]}
    np.savez(tmp_path / "a.npz", **entries)
    (tmp_path / "a.json").write_text(json.dumps(entries, indent="\t"), "utf-8-sig")
    (tmp_path / "a.yaml").write_text(ROS_TEXT, newline="\r\n")
    (tmp_path / "old.yaml").write_text(f"%YAML:1.0\n---\n{ROS_TEXT}")
    assert [read_lens_file(path) for path in tmp_path.iterdir()] == [LENS] * 4


def test_four_coefficients_need_a_model(tmp_path):
    path = write_file_storage(tmp_path / "a.yml", distortion_coefficients=np.zeros(4))
    with pytest.raises(TrackerError, match="ambiguous"):
        read_lens_file(path)
    assert read_lens_file(path, "fisheye").model == "fisheye"
    write_file_storage(path, distortion_coefficients=np.zeros(4), fisheye_model=1)
    assert read_lens_file(path).model == "fisheye"


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("", "not a mapping"),
        ("<a>", "no element found"),
        ("PK\3\4", "zip"),
        ("[" * 5000, "nested too deeply"),
        (ROS_TEXT.replace("camera_matrix", "camera"), "no entry named camera_matrix"),
        (ROS_TEXT.replace("400.0", "wide"), "only numbers"),
        (ROS_TEXT.replace("400.0", "-400"), "focal length"),
        (ROS_TEXT.replace("0.06", "nan"), "finite"),
        (ROS_TEXT.replace("0.06", "0,06"), "coefficients, not 6"),
        (ROS_TEXT.replace("plumb_bob", "omni"), "distortion_model"),
    ],
    ids=range(10),
)
def test_invalid_file_names_the_cause(tmp_path, text, expected_message):
    (tmp_path / "a.yml").write_text(text)
    with pytest.raises(TrackerError, match=expected_message):
        read_lens_file(tmp_path / "a.yml")


def test_command_saves_the_lens_and_scales_it_to_the_video(tmp_path):
    points_m = np.linspace((-1.5, -0.5, 2), (1.5, 0.6, 2), 12)
    pixels = cv2.projectPoints(points_m, np.zeros(3), np.zeros(3), MATRIX, COEFFICIENTS)[0]
    project = create_plain_project(tmp_path / "a.mp4", (pixels[:, 0] + 0.5) / 2)
    save_project(project, path := tmp_path / "a.l2ecm")
    lens_path = write_file_storage(tmp_path / "a=b.yml", image_width=640, image_height=360)
    for option in ("--fov=equisolid=100", f"--lens={lens_path}"):
        assert CliRunner().invoke(app, ["measure", str(path), option]).exit_code == 0
    project = load_project(path)
    assert project.calibration == Calibration(lens=LENS)
    expected = points_m[:, :2] / 2 * (200, 205) + (161.25, 89.25)
    assert measure(project).motions[0].pixels == pytest.approx(expected, abs=0.02)


def test_mismatched_size_is_refused_and_points_outside_the_model_are_blank():
    with pytest.raises(TrackerError, match="calibrated at 640x360, and the video is 360x640"):
        LensModel.from_calibration(Calibration(lens=LENS), (360, 640), 1)
    model = LensModel.from_calibration(Calibration(field_of_view=FieldOfView(200)), (200, 200), 1)
    points = model.undistort_points(np.array([(100, 100), (145, 100), (195, 100), (np.nan, 0)]))
    assert points[:, 0] == pytest.approx([100, 100 + 180 / np.pi, np.nan, np.nan], nan_ok=True)

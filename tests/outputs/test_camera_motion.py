import cv2
import numpy as np
import pytest

from tests.outputs import scenes
from tests.outputs.scenes import create_pose, create_project, create_texture, render_view
from tracker import TrackerError, measure
from tracker.project import Calibration
from tracker.project.calibration import Line, Zone


def get_method_text(measurement):
    return " ".join(measurement.parameters.scene.method_lines)


def create_linear_path(frame_count, step_px=4):
    return np.c_[60 + step_px * np.arange(frame_count), np.full(frame_count, 90.0)]


@pytest.mark.parametrize("seed", range(3))
def test_gravity_is_recovered_under_random_pan_roll_zoom_and_shake(tmp_path, seed):
    rng, times_s = np.random.default_rng(seed), np.arange(30) / 30
    points = scenes.compute_flight(times_s)
    offsets = rng.uniform(0.3, 0.9) * (points - points[0]) + rng.normal(0, 1.5, points.shape)
    offsets[0], degrees, zoom = 0, rng.uniform(-8, 8), rng.uniform(-0.2, 0.2)
    poses = [
        create_pose(*offset, degrees * time_s, 1 + zoom * time_s)
        for offset, time_s in zip(offsets, times_s, strict=True)
    ]
    project = scenes.create_moving_project(tmp_path / "a.mp4", poses, points, seed)
    motion = measure(project).motions[0]
    assert motion.pixels == pytest.approx(points, abs=0.5)
    assert motion.parabola.ay == pytest.approx(-scenes.GRAVITY_PX, rel=0.01)
    uncorrected = measure(project, camera="still").motions[0]
    assert uncorrected.pixels == pytest.approx(scenes.project_points(poses, points))


def test_rotation_about_the_optical_centre_is_a_homography(tmp_path):
    intrinsics = np.array([[300, 0, 160], [0, 300, 90], [0, 0, 1]])
    rotations = (cv2.Rodrigues(np.array([0, angle, 0]))[0] for angle in np.linspace(0, 0.45, 25))
    poses = [intrinsics @ rotation @ np.linalg.inv(intrinsics) for rotation in rotations]
    points = create_linear_path(25, 12)
    project = scenes.create_moving_project(tmp_path / "a.mp4", poses, points)
    assert measure(project).motions[0].pixels == pytest.approx(points, abs=1)


@pytest.fixture(scope="module")
def pan_project(tmp_path_factory):
    """The camera follows the ball for 435 px, so the ball does not move in the image."""
    poses = [create_pose(15 * index) for index in range(30)]
    path = tmp_path_factory.mktemp("pan") / "a.mp4"
    return scenes.create_moving_project(path, poses, create_linear_path(30, 15))


def test_path_zones_and_lines_are_fixed_in_the_scene_during_a_pan(pan_project):
    project = pan_project.copy()
    zone = Zone("pen", ((128, 0), (278, 0), (278, 180), (128, 180)))
    project.calibration = Calibration(zones=(zone,), lines=(Line("gate", (400, 0), (400, 180)),))
    measurement = measure(project)
    motion = measurement.motions[0]
    assert motion.path_length == pytest.approx(435, abs=1.5)
    assert motion.zones["pen"].inside_s == pytest.approx(10 / 30)
    assert [event.frame for event in motion.lines["gate"]] == [23]
    assert measurement.parameters.scene.background_bounds == pytest.approx((0, 0, 755, 180), abs=3)
    assert measure(project, start=20).motions[0].pixels == pytest.approx(motion.pixels[20:])


def test_reference_frame_defines_the_coordinates(pan_project):
    project = pan_project.copy()
    project.calibration = Calibration(reference_frame=10)
    expected = create_linear_path(30, 15) - (150, 0)
    assert measure(project).motions[0].pixels == pytest.approx(expected, abs=1)
    project.calibration = Calibration(reference_frame=30)
    with pytest.raises(TrackerError, match="not one of the project's frames, 0 to 29"):
        measure(project)
    with pytest.raises(TrackerError, match="one of auto, still, moving, not 'tripod'"):
        measure(project, camera="tripod")


@pytest.mark.parametrize("is_textured", [True, False])
def test_still_camera_is_exact_despite_noise_exposure_and_a_large_object(tmp_path, is_textured):
    rng, foreground = np.random.default_rng(0), create_texture(1)[:170, :80]
    background = render_view(create_texture(0), np.eye(3)) * is_textured + 100 * (not is_textured)
    images = []
    for index in range(20):
        image = background * (1 - 0.02 * index) + rng.normal(0, 2, background.shape)
        image[5:175, 20 + 3 * index : 100 + 3 * index] = foreground
        images.append(image.clip(0, 255).astype(np.uint8))
    centres = create_linear_path(20)
    measurement = measure(create_project(tmp_path / "a.mp4", images, centres))
    assert np.array_equal(measurement.motions[0].pixels, centres)


def test_plain_background_is_assumed_still_or_blank_if_the_camera_is_known_to_move(tmp_path):
    images, centres = np.full((8, 180, 320, 3), 128, np.uint8), create_linear_path(8)
    project = create_project(tmp_path / "a.mp4", images, centres)
    assert "assumed to be still: on 8 frames" in get_method_text(measure(project))
    measurement = measure(project, camera="moving")
    assert np.isnan(measurement.motions[0].position).all()
    assert "Frames 0 to 7 are blank (camera motion unknown)" in get_method_text(measurement)


def test_covered_frames_are_blank_and_measurement_resumes(tmp_path):
    texture, points = create_texture(0), create_linear_path(20, 6)
    poses = [create_pose(5 * index) for index in range(20)]
    images = [
        render_view(texture, pose) * (index not in (8, 9)) for index, pose in enumerate(poses)
    ]
    project = create_project(tmp_path / "a.mp4", images, scenes.project_points(poses, points))
    points[8:10] = np.nan
    assert measure(project).motions[0].pixels == pytest.approx(points, abs=0.5, nan_ok=True)


def test_parallax_is_blank(tmp_path):
    texture = create_texture(0)
    images = [
        np.vstack(
            [
                render_view(texture, create_pose(speed * index))[30 * layer : 30 * layer + 30]
                for layer, speed in enumerate((14, 2, 22, 6, 3, 18))
            ]
        )
        for index in range(8)
    ]
    measurement = measure(create_project(tmp_path / "a.mp4", images, create_linear_path(8)))
    assert np.isnan(measurement.motions[0].position[1:]).all()


def test_other_shot_is_blank_and_the_first_view_is_recognised_again(tmp_path):
    views = [render_view(create_texture(seed), np.eye(3)) for seed in (0, 1)]
    centres = create_linear_path(24)
    project = create_project(tmp_path / "a.mp4", [views[i // 8 % 2] for i in range(24)], centres)
    measurement = measure(project)
    assert "Frames 8 to 15 are blank (another shot)" in get_method_text(measurement)
    assert measurement.motions[0].runs == [range(8), range(16, 24)]
    project.calibration = Calibration(reference_frame=12)
    assert measure(project).motions[0].runs == [range(8, 16)]


def test_smooth_background_is_still_while_a_bright_region_flashes(tmp_path):
    background = cv2.GaussianBlur(render_view(create_texture(0), np.eye(3)), (0, 0), 6)
    images = np.repeat(background[None], 20, axis=0)
    images[:, :20, :160] = 255 * (np.arange(20) // 3 % 2)[:, None, None, None]
    centres = create_linear_path(20)
    measurement = measure(create_project(tmp_path / "a.mp4", images, centres))
    assert np.array_equal(measurement.motions[0].pixels, centres)


def test_strip_of_ground_under_a_plain_sky_is_enough(tmp_path):
    texture, points = create_texture(0), create_linear_path(10, 6)
    texture[:285] = 180
    poses = [create_pose(6 * index) for index in range(10)]
    images = [render_view(texture, pose) for pose in poses]
    project = create_project(tmp_path / "a.mp4", images, scenes.project_points(poses, points))
    assert measure(project).motions[0].pixels == pytest.approx(points, abs=0.5)


@pytest.mark.parametrize(("speed_px", "diffusion_px"), [(2, 0), (0.4, 0), (0, 0.7)])
def test_independent_particles_on_a_plain_background_are_not_camera_motion(
    tmp_path, speed_px, diffusion_px
):
    rng, images = np.random.default_rng(0), np.full((20, 180, 320, 3), 200, np.uint8)
    steps = rng.normal(0, speed_px, (50, 2)) + rng.normal(0, diffusion_px, (20, 50, 2))
    positions = rng.uniform(0, scenes.SIZE, (50, 2)) + steps.cumsum(axis=0)
    for image, particles in zip(images, positions, strict=True):
        for particle in (16 * particles).astype(int):
            cv2.circle(image, particle, 48, (40, 40, 40), -1, cv2.LINE_AA, shift=4)
    centres = create_linear_path(20)
    measurement = measure(create_project(tmp_path / "a.mp4", images, centres))
    assert np.array_equal(measurement.motions[0].pixels, centres)

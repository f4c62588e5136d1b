"""Rendered videos with a known camera, lens and clock, and projects with their true boxes."""

from fractions import Fraction

import av
import cv2
import numpy as np

from tracker import Box, Result, State, new_project

SIZE = 320, 180
BALL_RADIUS_PX = 7
GRAVITY_PX = 400.0


def create_texture(seed, size=(1000, 500)):
    rng = np.random.default_rng(seed)
    layers = (
        cv2.resize(rng.uniform(0, 80, (size[1] // side, size[0] // side, 3)), size)
        for side in (5, 14, 50)
    )
    return sum(layers).astype(np.uint8)


def create_pose(x=0.0, y=0.0, degrees=0.0, zoom=1.0):
    """Return the (3, 3) matrix from a frame's pixels to those of the default pose."""
    matrix = cv2.getRotationMatrix2D((SIZE[0] / 2, SIZE[1] / 2), degrees, 1 / zoom)
    return np.vstack([matrix + np.array([[0, 0, x], [0, 0, y]]), (0, 0, 1)])


def render_view(texture, pose):
    """Render `texture`, whose pixel (150, 150) is the scene's origin, as seen from `pose`."""
    matrix = create_pose(149.5, 149.5) @ pose @ create_pose(0.5, 0.5)
    return cv2.warpPerspective(texture, matrix, SIZE, flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP)


def project_points(poses, points):
    """Map one scene point per frame to that frame's pixels."""
    homogeneous = np.matvec(np.linalg.inv(poses), np.c_[points, np.ones(len(points))])
    return homogeneous[:, :2] / homogeneous[:, 2:]


def compute_flight(times_s):
    """Return the scene pixels of a projectile."""
    return np.c_[30 + 220 * times_s, 150 - 230 * times_s + GRAVITY_PX / 2 * times_s**2]


def write_video(path, images, *, indices=None, tags=None):
    """Encode `images` at 30 fps. Gaps in `indices` are dropped frames."""
    options = {"movflags": "use_metadata_tags"} if path.suffix == ".mp4" else {}
    with av.open(str(path), "w", container_options=options) as container:
        container.metadata.update(tags or {})
        stream = container.add_stream("libx264", 30, options={"crf": "18", "preset": "ultrafast"})
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.thread_count = *SIZE, 1
        for index, image in zip(indices or range(len(images)), images, strict=True):
            av_frame = av.VideoFrame.from_ndarray(image, "bgr24")
            av_frame.pts, av_frame.time_base = index, Fraction(1, 30)
            container.mux(stream.encode(av_frame))
        container.mux(stream.encode())
    return path


def add_target(project, target_id, centres):
    boxes = [Box.from_centre(x, y, 2 * BALL_RADIUS_PX, 2 * BALL_RADIUS_PX) for x, y in centres]
    target = project.add_target(target_id)
    for frame_index, box in enumerate(boxes):
        target.track[frame_index] = Result(box, 1.0, State.TRACKING)


def create_project(path, backgrounds, centres, **video_options):
    """Draw a ball at `centres` over `backgrounds`, and return a project with its exact track."""
    images = [
        cv2.circle(image.copy(), centre.round().astype(int), BALL_RADIUS_PX, (0, 90, 255), -1)
        for image, centre in zip(backgrounds, centres, strict=True)
    ]
    project = new_project(write_video(path, images, **video_options))
    add_target(project, 0, centres)
    return project


def create_moving_project(path, poses, points, seed=0):
    texture = create_texture(seed)
    backgrounds = [render_view(texture, pose) for pose in poses]
    return create_project(path, backgrounds, project_points(poses, points))

"""Seeded synthetic scenarios: identical dots, balls, a needle, a fish and a stationary target.

Each function returns frames, and the ground-truth boxes as (frames, objects, 4). The first object
is the target; the box of a hidden object is NaN.
"""

import cv2
import numpy as np

WIDTH, HEIGHT = 480, 300
SUBPIXEL_SCALE = 16  # OpenCV draws at fixed-point coordinates, in sixteenths of a pixel.
DRAW_OPTIONS = {"lineType": cv2.LINE_AA, "shift": 4}


class Renderer:
    def __init__(self, seed, texture_deviation=None):
        self.rng = rng = np.random.default_rng(seed)
        is_light = rng.random() < 0.5
        self.foreground_colour = (rng.uniform(0, 70, 3) + (0 if is_light else 180)).tolist()
        texture = rng.normal(
            0, texture_deviation or rng.uniform(2, 14), (*rng.integers(5, 50, 2), 3)
        )
        background = cv2.resize(texture, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)
        self.background = (background + rng.uniform(0, 50, 3) + (160 if is_light else 50)).clip(
            0, 255
        )
        self.background = self.background.astype(np.uint8)
        self._noise = rng.normal(0, 2.5, (HEIGHT + 100, WIDTH + 100, 3)).astype(np.int8)

    def add_noise(self, image):
        # A 1 px shift of the noise would look like motion.
        x, y = 5 * self.rng.integers(20, size=2)
        return cv2.add(image, self._noise[y : y + HEIGHT, x : x + WIDTH], dtype=cv2.CV_8U)

    def draw_line(self, image, start, end, width):
        """Draw a line with round caps between points given as x + iy."""
        for point in np.linspace(start, end, int(abs(end - start)) + 1):
            cv2.circle(
                image,
                _to_fixed_point(point),
                round(width / 2 * SUBPIXEL_SCALE),
                self.foreground_colour,
                -1,
                **DRAW_OPTIONS,
            )

    def render_dots(self, paths, size, box_size=None, exposure=0.0):
        """Render dots at `paths`, (frames, dots) of x + iy, blurred over `exposure` frames."""
        frames = []
        for positions, velocities in zip(paths, np.gradient(paths, axis=0), strict=True):
            image = self.background.copy()
            for point, blur in zip(
                positions, np.nan_to_num(velocities) * exposure / 2, strict=True
            ):
                if np.isfinite(point):
                    self.draw_line(image, point - blur, point + blur, size)
            frames.append(self.add_noise(image))
        return frames, _create_boxes(paths, box_size or size + 2)


def _to_fixed_point(point):
    return round((point.real - 0.5) * SUBPIXEL_SCALE), round((point.imag - 0.5) * SUBPIXEL_SCALE)


def _create_boxes(centres, side):
    sides = np.full(centres.shape, side)
    return np.stack([centres.real - side / 2, centres.imag - side / 2, sides, sides], axis=-1)


def _generate_oscillation(rng, length, count, amplitude):
    rates, phases = rng.uniform(0.04, 0.1, (2, count)), rng.uniform(0, 7, (2, count))
    x, y = np.sin(np.arange(length)[:, None, None] * rates + phases).transpose(1, 0, 2)
    return amplitude * (x + 1j * y)


def render_identical_dots(seed, size, spacing, hidden_frames=0):
    """Five identical dots, `spacing` sizes apart. The target is hidden for `hidden_frames`."""
    renderer = Renderer(seed)
    centres = 240 + 150j + np.array([0, -1, 1, -2, 2]) * size * spacing
    paths = centres + _generate_oscillation(
        renderer.rng, 60 + hidden_frames, 5, size * min(spacing - 1.2, 2) * 0.4
    )
    paths[30 : 30 + hidden_frames, 0] = np.nan
    return renderer.render_dots(paths, size)


def render_crossing(seed, size, speed, degrees):
    """Two identical dots that pass through almost the same point at the same time."""
    renderer = Renderer(seed)
    headings = np.exp(1j * (renderer.rng.uniform(0, 7) + np.radians([0, degrees])))
    distances = np.arange(-3.5, 3.5, speed)[:, None] + renderer.rng.normal(0, 0.1, 2)
    return renderer.render_dots(240 + 150j + size * distances * headings, size)


def render_flickering_crossing(seed, side=40):
    """Two squares with one pattern swap positions. Flicker prevents template alignment."""
    rng, frames = np.random.default_rng(seed), []
    background = cv2.resize(rng.integers(90, 140, (12, 24, 3), np.uint8), (480, 240))
    pattern = np.kron(rng.integers(0, 256, (5, 5, 3)), np.ones((side // 5, side // 5, 1)))
    ground_truth = [
        [(120 + x, 100, side, side), (320 - x, 110, side, side)] for x in range(0, 200, 3)
    ]
    for boxes in ground_truth:
        frames.append(background.copy())
        for x, y, _, _ in boxes:
            flicker = cv2.resize(rng.normal(0, 45, (8, 8, 3)), (side, side))
            frames[-1][y : y + side, x : x + side] = (pattern + flicker).clip(0, 255)
    return frames, np.array(ground_truth, float)


def render_ball(seed, size, speed, rest_frames=0):
    """A bouncing ball, at rest for `rest_frames` and then moving at `speed` sizes per frame."""
    renderer = Renderer(seed)
    time = np.maximum(np.arange(30 + rest_frames) - rest_frames, 0)[:, None]
    unbounded_path = 100 + 100j + time * speed * size * np.exp(1j * renderer.rng.uniform(-0.7, 0.7))
    unbounded_path += 0.2j * time**2

    def reflect_position(position, length):
        span = length - 4 * size
        return 2 * size + abs((position - 2 * size + span) % (2 * span) - span)

    paths = reflect_position(unbounded_path.real, WIDTH) + 1j * reflect_position(
        unbounded_path.imag, HEIGHT
    )
    return renderer.render_dots(paths, size, exposure=0.15 * (rest_frames > 0))


def render_oversized_box(seed, size, box_ratio):
    renderer = Renderer(seed)
    return renderer.render_dots(
        240 + 150j + _generate_oscillation(renderer.rng, 100, 1, 40), size, size * box_ratio
    )


def render_stationary_target(seed, size, length):
    renderer = Renderer(seed, texture_deviation=30)
    frames = (renderer.add_noise(renderer.background) for _ in range(length))
    return frames, _create_boxes(np.full((length, 1), 240 + 150j), size)


def render_needle(seed, size, degrees):
    """The tip of a dial's needle, which rotates by `degrees` per frame through a full circle."""
    renderer, pivot = Renderer(seed), 240 + 150j
    for tick in pivot + 135 * np.exp(2j * np.pi * np.arange(20) / 20):
        cv2.circle(
            renderer.background,
            _to_fixed_point(tick),
            2 * SUBPIXEL_SCALE,
            (110,) * 3,
            -1,
            **DRAW_OPTIONS,
        )
    angles = renderer.rng.uniform(0, 7) + np.radians(np.arange(360 / abs(degrees)) * degrees)
    tips, frames, width = pivot + 115 * np.exp(1j * angles), [], renderer.rng.uniform(3, 6)
    for tip in tips:
        renderer.draw_line(image := renderer.background.copy(), pivot, tip, width)
        frames.append(renderer.add_noise(image))
    return frames, _create_boxes(tips[:, None], size)


def render_fish(seed, size, degrees):
    """A fish that alternates rests with bursts, in which it turns by up to `degrees` per frame."""
    renderer, position, frames, boxes = Renderer(seed), 240 + 150j, [], []
    heading, spine_offsets = np.exp(1j * renderer.rng.uniform(0, 7)), np.linspace(0.5, -0.5, 24)
    for index in range(100):
        thrust = max(1 - (index + 8) % 16 / 7, 0)
        turn = np.sign(((240 + 150j - position) / heading).imag + 1e-9) * thrust
        heading *= np.exp(1j * np.radians(degrees) * turn)
        position += heading * size * 0.35 * thrust
        spine = position + heading * size * (spine_offsets + 0.6j * turn * spine_offsets**2)
        image, radii = renderer.background.copy(), size * (0.06 + 0.08 * spine_offsets)
        for point, radius in zip(spine, radii, strict=True):
            renderer.draw_line(image, point, point, 2 * radius)
        points = np.column_stack([spine.real, spine.imag])
        low, high = (points - radii[:, None]).min(axis=0), (points + radii[:, None]).max(axis=0)
        frames.append(renderer.add_noise(image))
        boxes.append([[*low, *(high - low)]])
    return frames, np.array(boxes)

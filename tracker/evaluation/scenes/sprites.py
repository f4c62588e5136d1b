"""The procedural background and sprites of a synthetic scene.

Colours are BGR in [0, 255]. A sprite is float32 BGRA with premultiplied alpha in [0, 1], so that
resampling leaves no dark fringe.
"""

import cv2
import numpy as np

BALLOON_ASPECT_RATIO = 0.76
"""Width divided by height."""

_ZENITH_BGR, _HORIZON_BGR, _CLOUD_BGR = (200, 140, 85), (228, 215, 195), (248, 246, 244)
# From far to near: normalised y, amplitude of the outline, colour and amplitude of the texture.
_RIDGES = (
    (0.40, 0.060, (165, 140, 120), 0.06),
    (0.54, 0.040, (100, 125, 90), 0.12),
    (0.70, 0.025, (60, 135, 105), 0.16),
)
_TREE_COUNT, _FOLIAGE_BGR = 70, (40, 80, 45)
_BALLOON_COLOURS = ((45, 50, 205), (60, 200, 245), (150, 75, 35), (235, 240, 240), (35, 125, 240))


def render_landscape(width: int, height: int, rng: np.random.Generator) -> np.ndarray:
    """Render a background of clouds over wooded hills.

    Args:
        width: The image width, in pixels.
        height: The image height, in pixels.
        rng: The source of all randomness.

    Returns:
        A (height, width, 3) uint8 BGR image.
    """
    rows = np.linspace(0, 1, height, dtype=np.float32)[:, None]
    sky_gradient = np.broadcast_to(np.minimum(2 * rows, 1), (height, width))
    image = _blend_images(_ZENITH_BGR, _HORIZON_BGR, sky_gradient)
    cloud_alpha = np.clip(0.7 * _generate_noise(width, height, rng, 4, 0.55), 0, 1)
    image = _blend_images(image, _CLOUD_BGR, cloud_alpha)
    for mean_y, outline_amplitude, colour, texture_amplitude in _RIDGES:
        outline = _generate_noise(width, height, rng, 2, 0.45)[height // 2]
        ridge_y = mean_y + outline_amplitude * outline
        shading = 1 + texture_amplitude * _generate_noise(width, height, rng, 6, 0.85)
        ground = shading[..., None] * np.array(colour, np.float32)
        image = _blend_images(image, ground, np.clip((rows - ridge_y) * height, 0, 1))
    tree_mask = np.zeros((height, width), np.uint8)
    for x, y in rng.uniform((0, 0.6), (1, 1), (_TREE_COUNT, 2)):
        radius = 0.04 * height * (y - 0.4)
        for dx, dy in rng.normal(0, 0.6 * radius, (6, 2)):
            centre = round(x * width + dx), round(y * height + dy)
            cv2.circle(tree_mask, centre, round(radius), 255, -1, cv2.LINE_AA)
    shading = 1 + 0.3 * _generate_noise(width, height, rng, 40, 0.9)
    foliage = shading[..., None] * np.array(_FOLIAGE_BGR, np.float32)
    return _blend_images(image, foliage, tree_mask / np.float32(255)).clip(0, 255).astype(np.uint8)


def sample_balloon_colours(rng: np.random.Generator) -> np.ndarray:
    """Return (4, 3) colours: two for a balloon's vertical stripes and two for its band."""
    return rng.permutation(np.array(_BALLOON_COLOURS, np.float32))[:4]


def render_balloon(
    height: int, colours: np.ndarray, stripe_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Render a tightly cropped hot-air balloon sprite in the (4, 3) `colours`."""
    width = round(height * BALLOON_ASPECT_RATIO)
    y, x = np.meshgrid(np.linspace(0, 1, height), np.linspace(-1, 1, width), indexing="ij")
    dome = np.sqrt(np.clip(1 - ((y - 0.36) / 0.36) ** 2, 0, 1))
    taper = 0.2 + 0.8 * np.cos(np.clip((y - 0.36) / 0.46, 0, 1) * np.pi / 2)
    radius = np.where(y < 0.36, dome, taper) + 1e-6
    longitude = np.arcsin(np.clip(x / radius, -1, 1))
    stripe = (longitude / np.pi + 0.5) * stripe_count
    band_mask = np.abs(y + 0.04 * np.cos(longitude) - 0.46) < 0.07
    image = colours[np.where(band_mask, 2 + stripe.astype(int) % 2, stripe.astype(int) % 2)]
    shading = 0.55 + 0.45 * np.cos(longitude + 0.5) - 0.25 * (y - 0.3)
    image = image * (shading * (0.85 + 0.15 * np.abs(np.sin(np.pi * stripe))))[..., None]
    envelope_mask = (np.abs(x) < radius) & (y < 0.82)
    rope_mask = (np.abs(np.abs(x) - 0.14) < 0.025) & (y >= 0.82)
    basket_mask = (np.abs(x) < 0.17) & (y > 0.9)
    image[rope_mask | basket_mask] = 40, 70, 110
    return _create_sprite(image, envelope_mask | rope_mask | basket_mask, rng)


def render_tower(width: int, height: int, rng: np.random.Generator) -> np.ndarray:
    """Render an opaque sprite of a cylindrical brick tower."""
    brick_height = max(height / 45, 2)
    y, x = np.mgrid[:height, :width] / brick_height
    x = x / 2.2 + y.astype(int) % 2 / 2
    brick_gains = rng.uniform(0.75, 1.15, (int(y.max()) + 1, int(x.max()) + 1))
    image = brick_gains[y.astype(int), x.astype(int), None] * (95, 115, 150)
    image[(y % 1 < 0.18) | (x % 1 < 0.08)] = 150, 160, 165
    image *= (0.55 + 0.45 * np.cos(np.linspace(-0.9, 1.7, width)))[:, None]
    return _create_sprite(image, np.ones((height, width), bool), rng)


def _create_sprite(image: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    height, width = mask.shape
    textured = image * (1 + 0.04 * _generate_noise(width, height, rng, 8, 0.8))[..., None]
    sprite = np.dstack([textured.clip(0, 255), np.ones_like(mask)]) * mask[..., None]
    return cv2.GaussianBlur(sprite.astype(np.float32), (0, 0), 0.7)


def _generate_noise(
    width: int, height: int, rng: np.random.Generator, base_rows: int, persistence: float
) -> np.ndarray:
    """Return standardised fractal noise whose coarsest octave has `base_rows` rows of cells."""
    noise = np.zeros((height, width), np.float32)
    for octave in range(6):
        row_count = min(base_rows << octave, height)
        grid = rng.standard_normal((row_count + 1, row_count * width // height + 2), np.float32)
        noise += persistence**octave * cv2.resize(
            grid, (width, height), interpolation=cv2.INTER_CUBIC
        )
    return (noise - noise.mean()) / noise.std()


def _blend_images(
    background: np.ndarray | tuple, foreground: np.ndarray | tuple, alpha: np.ndarray
) -> np.ndarray:
    background, foreground = np.asarray(background, np.float32), np.asarray(foreground, np.float32)
    weight = alpha[..., None].astype(np.float32)
    return background * (1 - weight) + foreground * weight

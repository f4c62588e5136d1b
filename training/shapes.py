"""Rendered images, for the dots, balls and markers that photographs lack."""

import cv2
import numpy as np

SIDE = 160


def render_plain_image(generator: np.random.Generator) -> np.ndarray:
    """Return one colour with a little shading."""
    colour = generator.uniform(10, 245) + generator.normal(0, generator.uniform(0, 80), 3)
    shading = generator.normal(0, generator.uniform(0, 20), (3, 3, 1))
    image = (colour + shading).clip(0, 255).astype(np.uint8)
    return cv2.resize(image, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)


def render_background(generator: np.random.Generator) -> np.ndarray:
    """Return a wall or a sheet of paper, perhaps with lines on it."""
    image, colour = render_plain_image(generator), generator.uniform(0, 255, 3).tolist()
    for _ in range(generator.choice([0, 0, 2, 8])):
        start, end = generator.integers(-SIDE, 2 * SIDE, (2, 2)).tolist()
        cv2.line(image, start, end, colour, int(generator.integers(1, 4)), cv2.LINE_AA)
    return image


def render_texture(generator: np.random.Generator) -> np.ndarray:
    if generator.random() < 0.7:
        return render_plain_image(generator)
    noise = generator.integers(0, 255, (*generator.integers(2, 14, 2), 3), np.uint8)
    return cv2.resize(noise, (SIDE, SIDE))


def render_mask(generator: np.random.Generator) -> np.ndarray:
    """Return the mask of a ball, a spindle, a rod, a polygon, or a body with limbs."""
    mask, centre, kind = np.zeros((SIDE, SIDE), np.uint8), (SIDE // 2,) * 2, generator.random()
    angle = generator.choice([0, 90, generator.uniform(0, 180), generator.uniform(0, 180)])
    if kind < 0.55:
        width = 90 if kind < 0.2 else 10 * 6 ** generator.random()
        cv2.ellipse(mask, (centre, (90, width), angle), 255, -1)
    elif kind < 0.72:
        corners = cv2.boxPoints((centre, (100, generator.uniform(5, 18)), angle))
        cv2.fillConvexPoly(mask, corners.round().astype(np.int32), 255)
    elif kind < 0.85:
        corners = generator.integers(28, SIDE - 28, (generator.integers(6, 20), 2), np.int32)
        cv2.fillConvexPoly(mask, cv2.convexHull(corners), 255)
    else:
        cv2.ellipse(mask, (centre, generator.uniform(25, 70, 2), 0), 255, -1)
        for _ in range(generator.integers(2, 7)):
            tip = generator.integers(28, SIDE - 28, 2).tolist()
            cv2.line(mask, centre, tip, 255, int(generator.integers(4, 20)))
    return mask

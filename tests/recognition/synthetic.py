"""Synthetic textures and pedestrians, for the tests and the figures in the docs."""

import cv2
import numpy as np

from tracker.box import Box
from tracker.evaluation.scenes.sprites import render_landscape

TEXTURES = ("cells", "grain", "pebbles", "weave")


def render_texture(kind, seed, side=64):
    """Render a grey sample of one of `TEXTURES`, at a random brightness and contrast."""
    rng = np.random.default_rng([seed, TEXTURES.index(kind)])
    noise = rng.normal(size=(side, side))
    y, x = np.mgrid[:side, :side] + rng.uniform(0, 100, (2, 1, 1))
    smooth = cv2.GaussianBlur(noise, (0, 0), 2.5)
    pattern = {
        "cells": np.abs(smooth) ** 0.5,
        "grain": cv2.GaussianBlur(noise, (0, 0), sigmaX=6, sigmaY=0.8),
        "pebbles": np.tanh(30 * smooth),
        "weave": np.sin(x * 0.8) * np.sin(y * 0.8) + 2 * smooth,
    }[kind]
    pattern = (pattern - pattern.mean()) / pattern.std() + rng.normal(0, 0.1, pattern.shape)
    return (pattern * rng.uniform(20, 40) + rng.uniform(110, 150)).clip(0, 255).astype(np.uint8)


def render_textures(seeds, side=64):
    """Return one image per kind and seed, and their labels."""
    labels = [kind for _ in seeds for kind in TEXTURES]
    return [render_texture(kind, seed, side) for seed in seeds for kind in TEXTURES], np.array(
        labels
    )


def render_background(seed, width=160, height=192):
    return render_landscape(width, height, np.random.default_rng(seed))


def draw_pedestrian(image, centre_x, centre_y, height, seed=0):
    """Draw a walking figure in place, and return its box."""
    rng = np.random.default_rng(seed)
    coat, trousers = rng.integers(15, 110, (2, 3)).tolist()
    stride, skin = rng.uniform(0.05, 0.1), (120, 150, 205)

    def draw_limb(colour, thickness, *points):
        corners = np.array(points) * height + (centre_x, centre_y - height / 2)
        width = max(round(thickness * height), 1)
        cv2.polylines(image, [corners.round().astype(np.int32)], False, colour, width, cv2.LINE_AA)

    for side in (-1, 1):
        draw_limb(trousers, 0.08, (0.05 * side, 0.52), (0.06 * side, 0.74), (stride * side, 0.96))
        draw_limb(coat, 0.11, (0.05 * side, 0.22), (0.045 * side, 0.5))
        draw_limb(coat, 0.055, (0.1 * side, 0.21), (0.14 * side, 0.36), (0.14 * side, 0.5))
    draw_limb((30, 35, 45), 0.105, (0, 0.05), (0, 0.07))
    draw_limb(skin, 0.07, (0, 0.08), (0, 0.12))
    return Box.from_centre(centre_x, centre_y, 0.34 * height, height)


def render_person_example(seed):
    image = render_background(seed, 96, 160)
    draw_pedestrian(image, 48, 80, 96, seed)
    return image


def render_park(scale=1.0):
    """Return an image of three pedestrians of decreasing height, and their boxes."""
    image = render_background(3, round(480 * scale), round(270 * scale))
    placements = scale * np.array([(110, 170, 160), (260, 175, 100), (390, 165, 56)])
    return image, [
        draw_pedestrian(image, *placement, seed) for seed, placement in enumerate(placements)
    ]


def write_images(directory, images):
    directory.mkdir(parents=True)
    for index, image in enumerate(images):
        cv2.imwrite(str(directory / f"{index}.png"), image)

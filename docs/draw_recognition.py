"""Draw the figures of the features, texture, detection and quadratic pages from synthetic input.

Run from the repository's root: python -m docs.draw_recognition
"""

from pathlib import Path

import cv2
import numpy as np
from matplotlib.figure import Figure

from tests.recognition import synthetic
from tracker import l2ecm_image
from tracker.cli.detect import draw_people
from tracker.evaluation.scenes import Scene
from tracker.quadratic import QuadraticOperator, energy_tensor, harris, structure_tensor
from tracker.quadratic.structure import SOBEL
from tracker.recognition.detector import detect_people
from tracker.recognition.estimators import TextureClassifier
from tracker.recognition.pictures import colour_picture

OUTPUT_DIRECTORY = Path(__file__).parent / "images"


def save_panel_row(name: str, panels: dict[str, np.ndarray]) -> None:
    aspects = [panel.shape[1] / panel.shape[0] for panel in panels.values()]
    figure = Figure(figsize=(8, 7.8 / sum(aspects) + 0.3), layout="constrained")
    row = figure.subplots(1, len(panels), width_ratios=aspects)
    for axes, (title, panel) in zip(row, panels.items(), strict=True):
        max_magnitude = np.abs(panel).max()
        low, high = (0, 255) if panel.dtype == np.uint8 else (-max_magnitude, max_magnitude)
        rgb_panel = panel[..., ::-1] if panel.ndim == 3 else panel
        axes.imshow(rgb_panel, "gray" if panel.dtype == np.uint8 else "RdBu_r", vmin=low, vmax=high)
        axes.set_title(title, fontsize=9)
        axes.set(xticks=[], yticks=[])
    figure.savefig(OUTPUT_DIRECTORY / f"{name}.jpg", dpi=100, pil_kwargs={"quality": 88})


def draw_features() -> None:
    frame = next(iter(Scene(width=320, height=240, target_height=0.4)))
    pictures = {
        f"Cues {' and '.join(cues)}": colour_picture(l2ecm_image(frame, cues))
        for cues in (("Ix", "Iy"), ("I", "gradient"))
    }
    save_panel_row("features", {"Rendered input": frame, **pictures})


def draw_texture() -> None:
    classifier = TextureClassifier().fit(*synthetic.render_textures(range(3), side=96))
    test_images, _ = synthetic.render_textures([10], side=96)
    names = (f"Predicted: {name}" for name in classifier.predict(test_images))
    save_panel_row("texture", dict(zip(names, test_images, strict=True)))


def draw_detection() -> None:
    image, _ = synthetic.render_park()
    draw_people(image, detect_people(image))
    cv2.imwrite(str(OUTPUT_DIRECTORY / "detection.jpg"), image)


def draw_quadratic() -> None:
    product = QuadraticOperator.from_products((SOBEL, SOBEL.T))
    added, subtracted = product.filters[np.argsort(-product.signs)]
    image = np.full((64, 64), 128, np.uint8)
    image[6:26, 12:52] = 230
    image[36:58] = 128 + 90 * np.cos(0.012 * np.arange(64) ** 2)
    signal = image - 128.0
    panels = {
        "Sobel x·y: added": added,
        "Sobel x·y: subtracted": subtracted,
        "Rendered input": image,
        "Harris": harris(structure_tensor(signal, window=5)),
        "Energy, xx": energy_tensor(signal)[..., 0, 0],
    }
    save_panel_row("quadratic", panels)


if __name__ == "__main__":
    for draw in (draw_features, draw_texture, draw_detection, draw_quadratic):
        draw()

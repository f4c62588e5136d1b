"""Texture classification against scikit-image's LBP, on the datasets in L2ECM_TEST_DATA/textures.

python -m benchmarks.texture               # images per second; LBP runs in the baseline worker
python -m benchmarks.texture --energy      # accuracy with and without the energy cue
"""

import argparse
import os
from pathlib import Path

import numpy as np

from benchmarks.baselines.client import WORKER_PACKAGE, find_worker_python, get_worker
from benchmarks.smoke import select_size
from benchmarks.timing import measure_min_cpu_times
from tracker.features.cues import DEFAULT_CUES
from tracker.recognition.datasets import read_textures
from tracker.recognition.descriptors import compute_patch_descriptors, standardise_image
from tracker.recognition.estimators import TextureClassifier
from tracker.recognition.splits import evaluate_splits, make_training_masks

# Dataset: tiles per image side, and training images per class.
PROTOCOLS = frozendict(kth_tips=(None, 40), brodatz=(3, 3))
CUE_SETS = (
    DEFAULT_CUES,
    (*DEFAULT_CUES, "energy"),
    (*DEFAULT_CUES[:3], "energy"),
    DEFAULT_CUES[:3],
)
ROUND_COUNT = select_size(3, 1)


def load_dataset(name):
    """Return the images, their labels, and the training masks of ten splits."""
    tiles_per_side, images_per_class = PROTOCOLS[name]
    directory = Path(os.environ["L2ECM_TEST_DATA"], "textures", name)
    images, labels = read_textures(directory, tiles_per_side)
    return list(images), labels, make_training_masks(labels, images_per_class, splits=10)


def compare_speed(method):
    worker = get_worker(find_worker_python())
    images, labels, (is_training, *_) = load_dataset("kth_tips")
    training_images = [images[index] for index in np.flatnonzero(is_training)]
    classifier = TextureClassifier(method).fit(training_images, labels[is_training])
    batch = images[::8]
    rounds = []
    for _ in range(ROUND_COUNT):
        (classifier_s,) = measure_min_cpu_times(lambda: classifier.predict(batch), round_count=1)
        _, lbp_s = worker.call_function(f"{WORKER_PACKAGE}.lbp:compute_descriptors", batch)
        rounds.append((classifier_s, lbp_s))
    classifier_rate, lbp_rate = len(batch) / np.min(rounds, axis=0)
    print(
        f"{method}: classifies {classifier_rate:.0f} images/s, LBP extracts features from "
        f"{lbp_rate:.0f} images/s, {classifier_rate / lbp_rate:.1f}x"
    )


def compare_cues(dataset_name):
    images, labels, masks = load_dataset(dataset_name)
    for cues in CUE_SETS:
        patches = np.array(
            [compute_patch_descriptors(standardise_image(image), cues, 8, 2) for image in images]
        )
        accuracy = np.mean(list(evaluate_splits(patches, labels, "paper", masks)))
        print(f"{dataset_name}, method paper, cues {' '.join(cues)}: {accuracy:.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--energy", action="store_true", help="compare the accuracy of cue sets")
    if parser.parse_args().energy:
        for dataset_name in PROTOCOLS:
            compare_cues(dataset_name)
    else:
        for method in select_size(("multiscale", "paper"), ("paper",)):
            compare_speed(method)


if __name__ == "__main__":
    main()

from dataclasses import replace

import numpy as np
import pytest

from tracker.errors import InputError
from tracker.evaluation.scenes import Scene

SCENE = Scene(width=320, height=180)


def test_frame_depends_only_on_seed_and_index():
    frames = list(replace(SCENE, length=4))
    assert np.array_equal(replace(SCENE).render_frame(3), frames[3])
    assert not np.array_equal(replace(SCENE, seed=1).render_frame(3), frames[3])


@pytest.mark.parametrize("index", [0, 40, 150])
def test_ground_truth_box_matches_rendered_target(index):
    scene = replace(SCENE, occluder=False)
    image, (x, y, width, height) = scene.render_frame(index), scene.ground_truth[index]
    scene._layers.target[:] = 0
    rows, columns = np.nonzero(
        np.abs(image.astype(int) - scene.render_frame(index)).max(axis=2) > 8
    )
    extent = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
    assert extent == pytest.approx((x, y, x + width, y + height), abs=1.2)


def test_default_scene_changes_scale_and_lighting_with_visible_target():
    assert np.isfinite(SCENE.ground_truth).all()
    assert SCENE.ground_truth[150, 3] > 1.5 * SCENE.ground_truth[0, 3]
    assert SCENE.render_frame(150).mean() < 0.6 * SCENE.render_frame(0).mean()


@pytest.mark.parametrize("option", ["full_occlusion", "leaves_frame"])
def test_ground_truth_is_nan_while_target_is_absent(option):
    is_absent = np.isnan(replace(SCENE, **{option: True}).ground_truth[:, 0])
    assert 15 < is_absent.sum() < 100
    assert not is_absent[[0, -1]].any()


@pytest.mark.parametrize("size", [(32, 32), (33, 201), (1400, 790)])
def test_frame_has_requested_size(size):
    assert Scene(width=size[0], height=size[1]).render_frame(70).shape == (size[1], size[0], 3)


def test_zero_length_is_rejected():
    with pytest.raises(InputError, match="at least"):
        Scene(length=0)

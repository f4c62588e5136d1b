"""Verifies the run of tests/test_bounds.py: it calls every kernel, and it detects overruns.

The file name keeps pytest from collecting it in a run without bounds checks.
"""

import importlib
import pkgutil

import numba
import numpy as np
import pytest
from numba.core.dispatcher import Dispatcher

import tracker.kernels
from tracker.kernels.cells import normalise_contrast
from tracker.kernels.colours import pool_colour_scores
from tracker.tracking import network

assert numba.config.BOUNDSCHECK, "These tests overrun arrays, and need NUMBA_BOUNDSCHECK=1."

CELLS = np.zeros((17, 40, 40), np.float32)
EDGES = np.float32([-0.5, -0.5, 0.5, 0.5])


def test_every_kernel_was_called():
    modules = pkgutil.walk_packages(tracker.kernels.__path__, "tracker.kernels.")
    kernels = {
        value
        for module in modules
        for value in vars(importlib.import_module(module.name)).values()
        if isinstance(value, Dispatcher)
    }
    assert network.kernels.run_inference in kernels
    assert [kernel.__name__ for kernel in kernels if not kernel.signatures] == []


def test_vector_overrun_by_one_element_raises():
    with pytest.raises(IndexError):
        normalise_contrast(np.zeros((2, 63), np.float32), 1, 1.0, 1.0)


def test_scalar_overrun_raises():
    bins, out = np.ones((8, 8), np.uint16), np.empty((1, 1, 1, 4, 4), np.float32)
    with pytest.raises(IndexError):
        pool_colour_scores(bins, np.zeros(1, np.float32), 0, out)


def test_overrun_in_network_stem_raises():
    extra_channel = np.zeros((len(CELLS) + 1, *CELLS.shape[1:]), np.float32)
    with pytest.raises(IndexError):  # In the matrix product, three subroutine calls deep.
        network.embed_cells(extra_channel)


def test_overrun_in_network_template_raises():
    tokens = network.embed_cells(CELLS)
    with pytest.raises(IndexError):
        network.create_template(tokens._replace(values=tokens.values[:-1]), EDGES)


def test_overrun_in_network_head_raises():
    tokens = network.embed_cells(CELLS)
    templates = (network.create_template(tokens, EDGES),) * 2
    network.run_inference(tokens, templates, np.zeros((10, 10, 32), np.float32))
    with pytest.raises(IndexError):
        network.run_inference(tokens, templates, np.zeros((10, 10, 31), np.float32))

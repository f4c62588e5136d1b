"""Kernels do not check their indices, so rerun their tests with Numba's bounds checks."""

import os
import subprocess
import sys
from pathlib import Path

KERNEL_TESTS = [
    "features/test_engine.py",
    "features/test_cues.py",
    "test_spd.py",
    "tracking/test_components.py",
    "tracking/test_network.py",
    "tracking/test_tracker.py::test_arbitrary_frame_sizes_and_boxes",
    "tracking/bounds_checks.py",  # Last: it verifies that the others called every kernel.
]


def test_kernels_stay_in_bounds(tmp_path):
    # Bounds checks are compiled in, so the run needs a separate kernel cache.
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", "-qx", *(f"tests/{name}" for name in KERNEL_TESTS)]
    process = subprocess.run(
        command, cwd=Path(__file__).parents[1], env=environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stdout + process.stderr

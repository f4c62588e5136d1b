import os
import subprocess
import sys

SCRIPT = """
import numpy as np
from tracker.cli.compiling import report_compilation
from tracker.features.cues import compute_cue_planes

report_compilation()
compute_cue_planes(np.zeros((8, 8), np.float32), ["Ix", "Iy"])
"""


def test_compilation_is_reported_only_on_a_cache_miss(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (
        subprocess.run([sys.executable, "-c", SCRIPT], env=environment, capture_output=True)
        for _ in range(2)
    )
    assert first.returncode == second.returncode == 0
    assert (first.stderr.count(b"Compiling"), second.stderr) == (1, b"")

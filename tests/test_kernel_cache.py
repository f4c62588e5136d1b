import os
import subprocess
import sys

SCRIPT = """
import numpy as np
from tracker.features.cues import compute_cue_planes
from tracker.kernels.stencil import apply_stencils
assert compute_cue_planes(np.float32([[0, 1, 3]]), ["Ix"])[0, 0, 1] == 3
print(sum(apply_stencils.stats.cache_hits.values()))
"""
DENY_PATH_METHOD = (
    "import pathlib\ndef deny(*_, **__): raise PermissionError\npathlib.Path.{} = deny\n"
)


def count_cache_hits(cache_directory, prelude=""):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache_directory)}
    return int(subprocess.check_output([sys.executable, "-c", prelude + SCRIPT], env=environment))


CORRUPTIONS = {
    "truncated": lambda code: code[:20],
    "zeroed block": lambda code: code[:2048] + bytes(2048) + code[4096:],
}


def test_corrupt_cache_is_rebuilt(tmp_path):
    assert count_cache_hits(tmp_path) == 0
    (path,) = tmp_path.rglob("*.nbc")
    for corrupt in CORRUPTIONS.values():
        path.write_bytes(corrupt(path.read_bytes()))
        assert count_cache_hits(tmp_path) == 0
    assert count_cache_hits(tmp_path) == 1


def test_stale_code_is_not_loaded_after_failed_write(tmp_path):
    source_edit = "import tracker.kernels.cache as cache; cache._SOURCE_DIGEST = 'edited'\n"
    disk_full = DENY_PATH_METHOD.format("write_bytes")
    assert [
        count_cache_hits(tmp_path, prelude)
        for prelude in ("", source_edit + disk_full, source_edit)
    ] == [0, 0, 0]
    assert len([path for path in tmp_path.rglob("*") if path.is_file()]) == 1


def test_kernels_run_without_writable_cache_directory(tmp_path):
    # Patched, as root ignores permissions. On Windows, tempfile hangs in such a directory.
    no_tempfile = "import tempfile; tempfile.TemporaryFile = None\n"
    assert count_cache_hits(tmp_path, no_tempfile + DENY_PATH_METHOD.format("touch")) == 0
    assert not list(tmp_path.rglob("*.nbc"))

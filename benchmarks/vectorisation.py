"""SIMD instruction counts of the kernels' x86 assembly, and engine throughput relative to BLAS."""

import os
import re
import sys
import tempfile
from collections import Counter

import numpy as np

# Lazy, because `main` must set NUMBA_CACHE_DIR before Numba is imported.
lazy from numba.core.dispatcher import Dispatcher

lazy from benchmarks.sequences import read_frames
lazy from benchmarks.timing import measure_min_cpu_times
lazy from tracker.features.cues import DEFAULT_CUES, compute_cue_planes
lazy from tracker.features.windows import Windows, compute_window_statistics
lazy from tracker.spd import logm
lazy from tracker.tracking.tracker import warm_up

# Captures p (packed) or s (scalar), and the register class.
ARITHMETIC_INSTRUCTION = re.compile(r"\tv(?:add|sub|mul|div|sqrt|fn?m\w+?)([ps])[sd]\t.*%([xyz]mm)")
# Operations per pixel for five cues: 21 sliding sums along both axes, and 15 covariances. They are
# float64, which counts twice because a register has half as many lanes.
MOMENT_OPERATION_COUNT = 2 * (21 * 4 + 15 * 2)
# A typical logarithm needs five matrix inverses.
LOGARITHM_OPERATION_COUNT = 5 * 75
BLAS_MATRIX_DIMENSION = 1024


def list_compiled_kernels():
    modules = [
        module for name, module in sys.modules.items() if name.startswith("tracker.kernels.")
    ]
    values = [value for module in modules for value in vars(module).values()]
    dispatchers = dict.fromkeys(value for value in values if isinstance(value, Dispatcher))
    return [dispatcher for dispatcher in dispatchers if dispatcher.signatures]


def report_instruction_counts():
    warm_up()
    logm([np.eye(2)] * 2)
    for kernel in list_compiled_kernels():
        matches = ARITHMETIC_INSTRUCTION.findall(kernel.inspect_asm(kernel.signatures[0]))
        counts = Counter("scalar" if mode == "s" else register for mode, register in matches)
        print(f"{kernel.__name__}, arithmetic instructions: {dict(counts.most_common())}")


def compare_with_blas():
    planes = compute_cue_planes(
        read_frames("bike", 1)[0][:480, :640] / np.float32(255), DEFAULT_CUES
    )
    matrix = np.ones((BLAS_MATRIX_DIMENSION, BLAS_MATRIX_DIMENSION), np.float32)
    engine_s, blas_s = measure_min_cpu_times(
        lambda: compute_window_statistics(
            planes, Windows(-3, -3, 7, 7, 1, 1), (480, 640), epsilon=1e-3
        ),
        lambda: matrix @ matrix,
    )
    engine_rate = (MOMENT_OPERATION_COUNT + LOGARITHM_OPERATION_COUNT) * planes[0].size / engine_s
    blas_rate = BLAS_MATRIX_DIMENSION**3 / blas_s
    print(
        f"Engine {engine_rate / 1e9:.1f}, BLAS {blas_rate / 1e9:.1f} billion operations/s: "
        f"{engine_rate / blas_rate:.0%}"
    )


def main():
    # Numba cannot show the assembly of a cached kernel, so the cache must be empty.
    with tempfile.TemporaryDirectory() as cache_directory:
        os.environ["NUMBA_CACHE_DIR"] = cache_directory
        report_instruction_counts()
        compare_with_blas()


if __name__ == "__main__":
    main()

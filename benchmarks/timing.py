"""Wall time, CPU time and peak memory of functions and of subprocesses."""

import os
import subprocess
import sys
import time
import timeit
from typing import NamedTuple

import cv2
import numpy as np
from threadpoolctl import threadpool_limits


class Duration(NamedTuple):
    wall_s: float
    cpu_s: float


class ProcessUsage(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float


def measure_min_cpu_times(*functions, round_count=7):
    """Return each function's minimum CPU time in seconds, over interleaved single-thread rounds."""
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        times_s = [
            [timeit.timeit(function, timer=time.process_time, number=1) for function in functions]
            for _ in range(round_count)
        ]
    return np.min(times_s, axis=0)


def time_call(function, *arguments):
    wall_start_s, cpu_start_s = time.perf_counter(), time.process_time()
    function(*arguments)
    return Duration(time.perf_counter() - wall_start_s, time.process_time() - cpu_start_s)


def measure_process(*command):
    """Run `command` with its output discarded, and return its resource usage."""
    start_s = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    wall_s = time.perf_counter() - start_s
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return ProcessUsage(wall_s, usage.ru_utime + usage.ru_stime, peak_bytes / 1e6)

"""Run the speed and memory benchmarks, each in its own process. docs/speed.md has the set-up."""

import argparse
import os
import subprocess
import sys

from benchmarks.smoke import SMOKE_VARIABLE
from tracker.config import METHODS

# These accept --method.
TRACKING_BENCHMARKS = (
    *("multi_target", "commands", "functions", "track_speed", "live_latency", "track_memory"),
    *("long_video", "evaluate_overhead", "evaluate_length", "evaluate_jobs"),
)
BENCHMARKS = (
    *("trackers", *TRACKING_BENCHMARKS, "engine", "vectorisation", "annotations"),
    *("large_project", "outputs", "texture", "detection", "quadratic"),
)
SMOKE_OPTIONS = frozendict(
    trackers="--on crossing --limit 3",
    track_memory="--frames 150",
    long_video="--minutes 1",
    outputs="--frames 150 --rounds 0 --long 150",
)
AVX2_ENVIRONMENT = frozendict(NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="+avx2,+fma")


def build_command(name, method, is_smoke_test):
    command = [sys.executable, "-m", f"benchmarks.{name}"]
    if is_smoke_test:
        command += SMOKE_OPTIONS.get(name, "").split()
    if method and name in TRACKING_BENCHMARKS:
        command += ["--method", method]
    elif method and name == "trackers":
        command += ["--methods", f"{method},nano3,lightfc,csrt"]
    return command


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"all by default: {', '.join(BENCHMARKS)}")
    parser.add_argument("--method", choices=METHODS, help="the tracking method to measure")
    parser.add_argument("--avx2", action="store_true", help="restrict Numba to AVX2")
    parser.add_argument("--smoke", action="store_true", help="use minimal inputs")
    options = parser.parse_args()
    environment = dict(os.environ)
    if options.avx2:
        environment.update(AVX2_ENVIRONMENT)
    if options.smoke:
        environment[SMOKE_VARIABLE] = "1"
    failed_names = []
    for name in options.names or BENCHMARKS:
        print(f"\n## {name}", flush=True)
        command = build_command(name, options.method, options.smoke)
        if subprocess.run(command, env=environment).returncode:
            failed_names.append(name)
    if failed_names:
        raise SystemExit(f"Failed benchmarks: {', '.join(failed_names)}")


if __name__ == "__main__":
    main()

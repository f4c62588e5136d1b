"""Wall time of `l2ecm evaluate` with one job and with two, start-up and report included."""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.arguments import add_method_option
from benchmarks.sequences import list_directories
from benchmarks.smoke import select_size
from benchmarks.synthetic_video import L2ECM_COMMAND
from benchmarks.timing import measure_process
from tracker import Config, warm_up


def run_evaluation(sequences, method, job_count):
    """Return the wall time in seconds, and the success curve."""
    with tempfile.TemporaryDirectory() as output_directory:
        options = f"--method={method}", f"--jobs={job_count}", f"--out={output_directory}"
        usage = measure_process(*L2ECM_COMMAND, "evaluate", *sequences, *options)
        summary = json.loads(Path(output_directory, "summary.json").read_text())
    return usage.wall_s, summary["overall"][method]["success_curve"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sequences", nargs="*", help="paths; the validation split by default")
    add_method_option(parser)
    options = parser.parse_args()
    warm_up(Config(method=options.method))
    default_split = select_size("validation", "crossing,deer")
    sequences = options.sequences or list_directories(default_split)
    serial_s, serial_curve = run_evaluation(sequences, options.method, 1)
    parallel_s, parallel_curve = run_evaluation(sequences, options.method, 2)
    assert serial_curve == parallel_curve
    print(
        f"one job {serial_s:.1f} s, two jobs {parallel_s:.1f} s: "
        f"{serial_s / parallel_s:.2f}x (target: 1.7x)"
    )


if __name__ == "__main__":
    main()

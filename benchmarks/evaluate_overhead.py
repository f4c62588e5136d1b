"""The CPU time that scoring and reporting add to decoding and tracking."""

import argparse
import tempfile
import time
from collections import Counter
from functools import wraps

from benchmarks.arguments import add_method_option
from benchmarks.sequences import list_directories
from benchmarks.smoke import select_size
from tracker import Config, warm_up
from tracker.loop import Targets
from tracker.video.frames import FrameSource

# Lazy, so that importing Matplotlib counts as reporting time.
lazy from tracker.evaluation.discovery import find_sequences
lazy from tracker.evaluation.experiment import evaluate
lazy from tracker.evaluation.methods import choose_methods


def instrument_method(cls, method_name, cpu_times_s):
    """Patch a method so that every call adds its CPU time to `cpu_times_s[cls]`."""
    method = getattr(cls, method_name)

    @wraps(method)
    def wrapper(*arguments):
        start_s = time.process_time()
        try:
            return method(*arguments)
        finally:
            cpu_times_s[cls] += time.process_time() - start_s

    setattr(cls, method_name, wrapper)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sequences", nargs="*", help="paths; the validation split by default")
    add_method_option(parser)
    options = parser.parse_args()
    warm_up(Config(method=options.method))
    cpu_times_s = Counter()
    instrument_method(FrameSource, "__next__", cpu_times_s)
    instrument_method(Targets, "start", cpu_times_s)
    instrument_method(Targets, "update", cpu_times_s)
    start_s = time.process_time()
    paths = options.sequences or list_directories(select_size("validation", "crossing"))
    sequences, _ = find_sequences(paths)
    with tempfile.TemporaryDirectory() as output_directory:
        summary = evaluate(sequences, choose_methods([options.method]), output_directory)
    overhead_s = time.process_time() - start_s - cpu_times_s.total()
    assert not summary.failures, summary.failures
    success_auc = summary.overall[options.method].success_auc
    print(f"{len(sequences)} sequences, success AUC {success_auc:.3f}")
    print(
        f"decoding {cpu_times_s[FrameSource]:.1f} s, tracking {cpu_times_s[Targets]:.1f} s, "
        f"overhead {overhead_s:.1f} s"
    )
    print(f"scoring and reporting add {overhead_s / cpu_times_s.total():.1%} (target: under 15%)")


if __name__ == "__main__":
    main()

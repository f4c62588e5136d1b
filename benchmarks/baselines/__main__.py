"""`l2ecm evaluate`, with the ONNX Runtime baselines as additional methods."""

import argparse
from pathlib import Path

from benchmarks.arguments import add_jobs_option, add_methods_option, add_split_option
from benchmarks.baselines.methods import get_method
from benchmarks.sequences import TEST_SPLIT, list_directories
from tracker.cli.evaluate import print_summary
from tracker.evaluation.discovery import find_sequences
from tracker.evaluation.experiment import evaluate
from tracker.evaluation.running.starts import StartConfig


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_methods_option(parser, "hybrid,nano3,lightfc")
    add_split_option(parser, TEST_SPLIT)
    add_jobs_option(parser)
    parser.add_argument("--jittered", type=int, default=3, help="perturbed initial boxes")
    parser.add_argument("--out", type=Path, default="results", help="the output directory")
    options = parser.parse_args()
    sequences, failures = find_sequences(list_directories(options.split))
    summary = evaluate(
        sequences,
        [get_method(name) for name in options.methods],
        options.out,
        starts=StartConfig(options.jittered),
        processes=options.jobs,
        known_failures=failures,
    )
    if summary.sequences:
        print_summary(summary, options.out)
    if summary.failures:
        raise SystemExit("\n".join(f"{error.name}: {error.cause}" for error in summary.failures))


if __name__ == "__main__":
    main()

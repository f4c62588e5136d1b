"""Synthetic scenes with exact ground truth, for the demo, the tests and the benchmarks."""

from tracker.evaluation.scenes.scene import Scene

__all__ = ["Scene"]

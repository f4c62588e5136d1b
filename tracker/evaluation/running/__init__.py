"""Execution of methods on sequences: starts, baselines, batches and the run cache."""

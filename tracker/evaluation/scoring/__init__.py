"""Aggregation of completed runs into the summary."""

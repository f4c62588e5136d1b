"""Adapters that expose the tracker to other evaluation toolkits."""

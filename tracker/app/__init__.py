"""Runs of a live or recorded project: editing commands, recorders, the overlay and the window."""

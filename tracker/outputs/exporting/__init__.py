"""Export of a project to annotation formats. The encoders are in `tracker.annotations`."""

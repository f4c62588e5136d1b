"""The trackers and their components. They access no files, windows or clocks."""

from tracker.opencv import require_opencv

require_opencv()

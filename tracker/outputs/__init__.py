"""The outputs of a project: measurements, labels and rendered video. No module modifies a track."""

from tracker.opencv import require_opencv

require_opencv()

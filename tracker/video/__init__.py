"""Frame sources, the indexed reader and the video writer. No GUI calls."""

import os
import sys

from tracker.opencv import require_opencv

# OpenCV must load before PyAV: in the other order `cv2.imshow` can hang.
require_opencv()

if sys.platform == "darwin":
    # Both bundle libavdevice, so macOS warns on stderr about duplicate Objective-C camera
    # classes. Neither copy is used.
    with open(os.devnull, "w") as devnull, open(os.dup(2), "w") as saved_stderr:  # noqa: PTH123
        os.dup2(devnull.fileno(), 2)
        try:
            import av  # noqa: F401
        finally:
            os.dup2(saved_stderr.fileno(), 2)

"""Code that runs in the baselines' own environment: Python 3.14, without `tracker`.

A tracker module defines `init(model_paths, frame, box) -> state` and
`update(state, frame) -> (state, box, confidence)`. The caller stores the state, so one worker
serves any number of trackers. Frames are (height, width, 3) uint8 BGR, and boxes are x, y, width
and height in pixels.
"""

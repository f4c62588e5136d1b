"""Annotators that draw boxes, labels and trails on BGR images and on YCbCr video frames."""

"""Sequence discovery, and alignment of an annotation with its frames."""

"""Annotation formats: one module per format, with its reader and, if it has one, its writer.

A reader parses an `AnnotationFile` into records, which `parsing` validates and assembles into one
`Annotation` per object. A writer encodes a `Dataset` to a text stream. `formats` lists the readers.
"""

lazy from tracker.annotations.annotation import Annotation
lazy from tracker.annotations.footage import Footage
lazy from tracker.annotations.formats import FORMATS, read_annotation

__all__ = ["FORMATS", "Annotation", "Footage", "read_annotation"]

"""Every question type. A function in one of these modules registers itself through its decorator."""

from mvstride.questions import level1, level2
from mvstride.questions.catalog import TYPES
from mvstride.questions.level3 import cameras, counts, objects, sizes

__all__ = ["TYPES", "cameras", "counts", "level1", "level2", "objects", "sizes"]

"""Every question type. A function in one of these modules registers itself through its decorator."""

from mvstride.questions.types import level1, level2
from mvstride.questions.types import level3_cameras as cameras
from mvstride.questions.types import level3_counts as counts
from mvstride.questions.types import level3_objects as objects
from mvstride.questions.types import level3_sizes as sizes
from mvstride.questions.types.base import TYPES

__all__ = ["TYPES", "cameras", "counts", "level1", "level2", "objects", "sizes"]

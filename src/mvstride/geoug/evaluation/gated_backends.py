"""TO DELETE with the renames."""

from mvstride.geoug.gate.backends import GATES, Depth

__all__ = ["GATES", "Depth"]

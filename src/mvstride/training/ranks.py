"""TO DELETE with the renames."""

from mvstride.inference.ranks import Ranks

__all__ = ["Ranks"]

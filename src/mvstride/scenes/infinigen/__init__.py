"""Infinigen Indoors, read as its renderer lays it out."""

from mvstride.scenes.infinigen.reader import import_infinigen

__all__ = ["import_infinigen"]

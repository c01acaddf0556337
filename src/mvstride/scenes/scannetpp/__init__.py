"""ScanNet++, read as its makers lay it out."""

from mvstride.scenes.scannetpp.reader import ScanSettings, import_scannetpp

__all__ = ["ScanSettings", "import_scannetpp"]

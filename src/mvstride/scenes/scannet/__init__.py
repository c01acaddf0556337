"""ScanNet v2, from `.sens` files or exported frames."""

from mvstride.scenes.scannet.reader import import_scannet

__all__ = ["import_scannet"]

"""Photographs with poses and no objects: COLMAP models and nerfstudio folders."""

from mvstride.scenes.colmap.reader import ColmapSettings, import_colmap

__all__ = ["ColmapSettings", "import_colmap"]

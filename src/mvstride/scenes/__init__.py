"""Posed views of rooms, from the built-in builder, Infinigen Indoors, ScanNet++ or a user's own files."""

from mvstride.scenes.scene import Region, Scene, SceneObject, Sighting, View
from mvstride.scenes.store import find_scenes, load_scene, save_scene

__all__ = ["Region", "Scene", "SceneObject", "Sighting", "View", "find_scenes", "load_scene", "save_scene"]

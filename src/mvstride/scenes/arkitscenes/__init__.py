"""ARKitScenes, in its 3dod and raw layouts."""

from mvstride.scenes.arkitscenes.reader import import_arkitscenes

__all__ = ["import_arkitscenes"]

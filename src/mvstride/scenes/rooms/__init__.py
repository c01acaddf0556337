"""The built-in room builder: furnished rooms, rendered by ray casting, with exact ground truth."""

from mvstride.scenes.rooms.build import RoomSettings, build_rooms

__all__ = ["RoomSettings", "build_rooms"]

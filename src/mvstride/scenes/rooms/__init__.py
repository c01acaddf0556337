"""The built-in room builder: furnished rooms, rendered by ray casting, with exact ground truth."""

from mvstride.scenes.rooms.build import build_rooms
from mvstride.scenes.rooms.settings import RoomSettings

__all__ = ["RoomSettings", "build_rooms"]

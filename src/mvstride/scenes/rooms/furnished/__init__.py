"""Rooms that are furnished from a library of textured meshes."""

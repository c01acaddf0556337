"""Rooms of simple shapes in flat colours, which need no download."""

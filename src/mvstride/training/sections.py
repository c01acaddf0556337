"""Forwards to the sections' new module until its importers have switched."""

from pkgutil import resolve_name
from typing import Any


def __getattr__(name: str) -> Any:
    return resolve_name(f"mvstride.geoug.config:{name}")

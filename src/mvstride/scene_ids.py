"""What public scans' ids say about the room that they show."""

import re

SCANNET_SCAN = re.compile(r"(scene\d{4})_\d\d")
"""ScanNet numbers its rooms, and then each room's scans."""
_SCANNETPP_SCAN = re.compile(r"[0-9a-f]{10}")


def room_of(scene: str) -> str:
    """A scene's name, without the part that only tells two scans of one room apart."""
    return scan[1] if (scan := SCANNET_SCAN.fullmatch(scene)) else scene


def is_public_scan(scene: str) -> bool:
    """Such a name means one room in every dataset that is built on it."""
    return bool(SCANNET_SCAN.fullmatch(scene) or _SCANNETPP_SCAN.fullmatch(scene))

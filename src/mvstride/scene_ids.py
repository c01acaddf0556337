"""What a scene's name says about the room that it shows."""

import re

SCANNET_SCAN = re.compile(r"(scene\d{4})_\d\d")
"""ScanNet numbers its rooms, and then each room's scans."""
_SCANNETPP_SCAN = re.compile(r"[0-9a-f]{10}")
_ARKITSCENES_VIDEO = re.compile(r"(?:visit-(?:\d+|unknown)@)?(4\d{7})")
ARKITSCENES_PATH = re.compile(r"arkit_?scenes[\w/.-]*?/(4\d{7})(?!\d)", re.IGNORECASE)


def arkitscenes_name(video: str, visit: str) -> str:
    """Videos whose visit is not known count as one room, since any two of them may be."""
    return f"visit-{visit or 'unknown'}@{video}"


def room_of(scene: str) -> str:
    """A scene's name, without the part that only tells two scans of one room apart: ROOM of ROOM@SCAN."""
    return scan[1] if (scan := SCANNET_SCAN.fullmatch(scene)) else scene.partition("@")[0] or scene


def video_of(scene: str) -> str | None:
    """An ARKitScenes video's id, which is all that other datasets call it by."""
    return video[1] if (video := _ARKITSCENES_VIDEO.fullmatch(scene)) else None


def is_public_scan(scene: str) -> bool:
    """Such a name means one room in every dataset that is built on it."""
    return any(kind.fullmatch(scene) for kind in (SCANNET_SCAN, _SCANNETPP_SCAN, _ARKITSCENES_VIDEO))

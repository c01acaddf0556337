"""Scenes for the tests: built rooms moved about, and small ones written out by number."""

import json
import shutil

import numpy as np

from mvstride.questions.settings import SPLITS


def read(folder, *splits):
    files = [(folder / f"{split}.jsonl").read_text(encoding="utf-8") for split in splits or SPLITS]
    return [json.loads(line) for text in files for line in text.splitlines()]


def copy_scenes(folders, target, change=lambda scene: None):
    for folder in folders:
        shutil.copytree(folder, target / folder.name)
        scene = json.loads((folder / "scene.json").read_text())
        change(scene)
        (target / folder.name / "scene.json").write_text(json.dumps(scene))
    return target


def move(scene, linear, shift=(0, 0, 0)):
    """Map the world through `linear`. If that reflects, each image is mirrored too."""
    linear, shift = np.array(linear), np.array(shift)
    handed = np.diag([np.sign(np.linalg.det(linear)), 1, 1])
    scene["floor_height"] += float(shift[2])
    for region in scene["regions"]:
        region["polygon"] = (np.array(region["polygon"]) @ linear[:2, :2].T + shift[:2]).tolist()
    for item in scene["objects"]:
        item["center"] = (linear @ item["center"] + shift).tolist()
        item["rotation"] = (linear @ item["rotation"] @ handed).tolist()
        for key in ("front", "gaze"):
            item[key] = item[key] and (linear @ item[key]).tolist()
    for retake in scene["retakes"]:
        retake["center"] = (linear @ retake["center"] + shift).tolist()
        if handed[0, 0] < 0:
            _mirror(retake["sightings"], scene["views"][retake["view"]]["width"])
    for view in scene["views"]:
        pose = np.array(view["camera_to_world"])
        pose[:3, :3], pose[:3, 3] = linear @ pose[:3, :3] @ handed, linear @ pose[:3, 3] + shift
        view["camera_to_world"] = pose.tolist()
        if handed[0, 0] < 0:
            view["K"][0][2] = view["width"] - view["K"][0][2]
            _mirror(view["sightings"], view["width"])


def _mirror(sightings, width):
    for sighting in sightings.values():
        x1, y1, x2, y2 = sighting["box"]
        sighting["box"] = [width - x2, y1, width - x1, y2]


def about_z(degrees):
    sin, cos = np.sin(np.radians(degrees)), np.cos(np.radians(degrees))
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def camera(x, y, heading=0, tilt=0, z=1.5, **sightings):
    """Heading 0 looks along +Y. A sighting is its box's left edge, with any changes to a perfect one."""
    sin, cos = np.sin(np.radians(tilt)), np.cos(np.radians(tilt))
    pose = np.eye(4)
    pose[:3, :3] = about_z(-heading) @ np.array([[1, 0, 0], [0, sin, -cos], [0, cos, sin]]).T
    pose[:3, 3] = x, y, z
    seen = {}
    for name, given in sightings.items():
        left, changes = given if isinstance(given, tuple) else (given, {})
        seen[name] = {
            "box": [left, 40, left + 10, 60],
            "pixels": 200,
            "visible": 1,
            "truncation": 0,
        } | changes
    intrinsics = [[50, 0, 50], [0, 50, 50], [0, 0, 1]]
    return {"width": 100, "height": 100, "K": intrinsics, "camera_to_world": pose.tolist(), "sightings": seen}


def thing(name, category, x, y, **changes):
    box = {"center": [x, y, 0.4], "size": [0.5, 0.4, 0.8], "rotation": np.eye(3).tolist()}
    return {"id": name, "category": category, **box, **changes}


def write_scene(folder, objects, views, **more):
    folder.mkdir(parents=True)
    for number, view in enumerate(views):
        view["image"] = f"{number}.png"
        (folder / view["image"]).touch()
    overlap = np.ones((len(views), len(views))).tolist()
    scene = {"format": 1, "floor_height": 0, "objects": objects, "views": views, "covisibility": overlap}
    (folder / "scene.json").write_text(json.dumps(scene | more))
    return folder

"""How many visible objects DETR finds in plain, furnished and path-traced rooms, and in a real one.

    pip install timm
    python benchmarks/realism/detection.py --assets DIR --real SCENE --out DIR

SCENE is an imported capture of a kitchen. Ours are rendered with its image size and field of view, and
scored on its classes. Rooms and detections are kept in --out, so a second run only prints.
"""

import argparse
import json
import math
from collections import Counter
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from mvstride.scenes import Scene, find_scenes, load_scene
from mvstride.scenes.batch import SceneTask, make_scenes
from mvstride.scenes.rooms.build import RoomSettings, capture_room
from mvstride.scenes.rooms.interior import check_assets
from mvstride.scenes.rooms.plain.plans import ROOM_TYPES

MODEL, SHORTER_SIDE, MIN_SCORE = "facebook/detr-resnet-50", 480, 0.5
# An object counts if this share of it shows, and its box spans this share of the image each way.
MIN_SHOWN, MIN_SIDE = 0.4, 0.05
THRESHOLDS = (0.5, 0.25)  # of intersection over union
RESAMPLES = 2000
COCO = {
    **{
        name: name
        for name in ("bed", "toilet", "sink", "microwave", "toaster", "laptop", "clock", "vase", "cup")
    },
    **{name: name for name in ("bottle", "bowl", "cake", "person", "dog", "cat", "backpack", "handbag")},
    **{name: name for name in ("suitcase", "teddy bear", "chair", "dining table", "refrigerator")},
    **{"armchair": "chair", "office chair": "chair", "table": "dining table", "fridge": "refrigerator"},
    **{"kitchen sink": "sink", "stove": "oven", "sofa": "couch", "TV": "tv", "monitor": "tv"},
    **{"plant": "potted plant", "fruit bowl": "bowl", "open book": "book", "remote control": "remote"},
    **{"soccer ball": "sports ball", "basketball": "sports ball"},
}


class Sample(NamedTuple):
    """One object in one view."""

    scene: str
    object: str
    label: str
    found: tuple[bool, ...]
    """At each of the thresholds."""


@cache
def detector() -> Any:
    from transformers import pipeline

    detect = pipeline("object-detection", MODEL, device="cpu")
    detect.image_processor.size = type(detect.image_processor.size)(
        shortest_edge=SHORTER_SIDE, longest_edge=1333
    )
    return detect


def detections(scene: Scene, out: Path) -> list[list[dict[str, Any]]]:
    if not (path := out / f"{scene.name}.json").exists():
        images = (Image.open(scene.folder / view.image).convert("RGB") for view in scene.views)
        out.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps([detector()(image, threshold=MIN_SCORE) for image in images]))
    return json.loads(path.read_text())


def iou(a: Any, b: Any) -> float:
    shared = math.prod(max(0, min(a[i + 2], b[i + 2]) - max(a[i], b[i])) for i in (0, 1))
    return shared / (sum((box[2] - box[0]) * (box[3] - box[1]) for box in (a, b)) - shared)


def matched(boxes: dict[str, tuple[str, Any]], detected: list[dict[str, Any]], threshold: float) -> set[str]:
    """As in COCO: from the surest down, a detection takes the free object of its class that fits best."""
    taken: set[str] = set()
    for one in sorted(detected, key=lambda one: -one["score"]):
        box = [one["box"][side] for side in ("xmin", "ymin", "xmax", "ymax")]
        fits = {
            name: iou(box, own)
            for name, (label, own) in boxes.items()
            if label == one["label"] and name not in taken
        }
        if fits and max(fits.values()) >= threshold:
            taken.add(max(fits, key=fits.__getitem__))
    return taken


def samples(folder: Path, out: Path) -> list[Sample]:
    found = []
    for scene in map(load_scene, find_scenes([folder])):
        for view, detected in zip(scene.views, detections(scene, out), strict=True):
            seen = {
                name: s for name, s in (view.sightings or {}).items() if scene.by_id[name].category in COCO
            }
            boxes = {name: (COCO[scene.by_id[name].category], s.box) for name, s in seen.items()}
            hits = [matched(boxes, detected, threshold) for threshold in THRESHOLDS]
            for name, sighting in seen.items():
                x1, y1, x2, y2 = sighting.box
                large = min((x2 - x1) / view.width, (y2 - y1) / view.height) >= MIN_SIDE
                if large and sighting.visible * (1 - sighting.truncation) >= MIN_SHOWN:
                    found.append(Sample(scene.name, name, boxes[name][0], tuple(name in hit for hit in hits)))
    return found


def recalls(rows: list[Sample], weights: dict[str, float] | None) -> np.ndarray:
    """At each threshold: the recall, then its bootstrap replicates. With `weights`, of that mix of classes.

    Views of a room are not independent, so whole rooms are drawn; of a single room, whole objects.
    """
    several = len({row.scene for row in rows}) > 1
    _, group = np.unique([row.scene if several else row.object for row in rows], return_inverse=True)
    groups = group.max() + 1
    draws = np.random.default_rng(0).multinomial(groups, np.full(groups, 1 / groups), RESAMPLES)
    counts, hits = np.vstack([np.ones(groups), draws])[:, group], np.array([row.found for row in rows])
    if weights:
        for label, weight in weights.items():
            own = np.array([row.label == label for row in rows])
            counts[:, own] *= weight / counts[:, own].sum(axis=1, keepdims=True).clip(1)
    return (counts @ hits / counts.sum(axis=1, keepdims=True)).T


def interval(values: np.ndarray) -> str:
    low, high = np.percentile(values[1:], [2.5, 97.5])
    return f"{values[0]:.0%} ({100 * low:.0f}-{100 * high:.0f})"


def by_class(rows: list[Sample]) -> str:
    found = Counter(row.label for row in rows if row.found[0])
    return ", ".join(
        f"{label} {found[label]}/{n}" for label, n in Counter(row.label for row in rows).most_common()
    )


def build(out: Path, seed: int, indices: range, **values: Any) -> Path:
    settings = RoomSettings(maps=False, **values)
    digest = check_assets(settings) if settings.assets else ""
    origin = settings.model_dump(mode="json")
    jobs = [
        SceneTask(f"room-{seed}-{i}", origin, partial(capture_room, seed, i, settings, digest), False)
        for i in indices
    ]
    if failed := make_scenes(jobs, out).failed:
        raise SystemExit(str(failed))
    return out


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("assets", "real", "out"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kitchens", type=int, default=30, help="with 3 views each")
    parser.add_argument("--path-traced", type=int, default=12, help="how many of those kitchens")
    parser.add_argument("--samples", type=int, default=16, help="the path tracer's, for each pixel")
    parser.add_argument("--rooms", type=int, default=18, help="of all types, with 2 views each at 640x480")
    arguments = parser.parse_args()
    out, assets, types = arguments.out, arguments.assets, len(ROOM_TYPES)

    def measure(name: str, indices: range, **values: Any) -> list[Sample]:
        return samples(build(out / name, arguments.seed, indices, **values), out / "detections" / name)

    real = samples(arguments.real, out / "detections" / "real")
    weights = dict(Counter(row.label for row in real))
    view = load_scene(find_scenes([arguments.real])[0]).views[0]
    angle = math.degrees(2 * math.atan(view.width / 2 / view.K[0][0]))
    lens = {"width": view.width, "height": view.height, "field_of_view": round(angle, 1), "views": 3}
    kitchens = range(list(ROOM_TYPES).index("kitchen"), types * arguments.kitchens, types)
    sets = {"real": real, "plain": measure("plain", kitchens, **lens)}
    sets["furnished"] = measure("furnished", kitchens, assets=assets, **lens)
    if few := kitchens[: arguments.path_traced]:
        traced = measure(
            "path-traced", few, assets=assets, path_tracer=True, samples=arguments.samples, **lens
        )
        names = {row.scene for row in traced}
        sets |= {
            "path-traced": traced,
            "the same, ray-cast": [r for r in sets["furnished"] if r.scene in names],
        }
    print(f"Kitchens, {lens}, weighted as {weights}. Recall at IoU {THRESHOLDS}, then over the real one.")
    for name, rows in sets.items():
        rows = [row for row in rows if row.label in weights]
        own = recalls(rows, None if name == "real" else weights)
        shares = [] if name == "real" else own / recalls(real, None).clip(1e-9)
        objects = len({(row.scene, row.object) for row in rows})
        print(
            f"{name:20}{len(rows):4} sightings of {objects:3} objects ",
            *map(interval, [*own, *shares]),
            sep="  ",
        )
        print("   ", by_class(rows))
    if arguments.rooms:
        print("All types of room and all of DETR's classes, 640x480.")
        for name, values in (("plain", {}), ("furnished", {"assets": assets})):
            rows = measure(f"{name}-large", range(arguments.rooms), width=640, height=480, views=2, **values)
            print(f"{name:20}{len(rows):4} sightings ", *map(interval, recalls(rows, None)), sep="  ")
            print("   ", by_class(rows))


if __name__ == "__main__":
    main()

"""One self-contained page of sampled records, on which a person marks each pair right or wrong."""

import hashlib
import io
import math
import re
from collections.abc import Collection, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from mvstride.endpoint import data_uri
from mvstride.errors import UserError
from mvstride.files import staged
from mvstride.questions.review.sampling import Row, answer_of, question_of, sample_records
from mvstride.scenes import Scene, load_scene

SIGNATURE = b'<meta name="generator" content="mvstride view">'
LONGEST_SIDE = 640
MAP_SIDE = 300

_BOX = re.compile(r"\[(\d+), (\d+), (\d+), (\d+)\]")


def write_page(
    folder: Path, out: Path, count: int, seed: int = 0, only: Collection[str] = ()
) -> tuple[int, list[str]]:
    """Returns how many records the page shows, and what it could not show."""
    if out.exists() and SIGNATURE not in out.read_bytes()[:1000]:
        raise UserError(f"{out} exists, and `mvstride view` did not write it: choose another --out")
    page = _Page(folder)
    cards = [page.card(row) for row in sample_records(folder, count, seed, only)]
    environment = Environment(
        loader=PackageLoader("mvstride.questions.review"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    html = environment.get_template("view.html").render(
        title=folder.resolve().name, cards=cards, pictures=page.pictures.values(), side=MAP_SIDE
    )
    with staged(out) as path:
        path.write_text(html, encoding="utf-8")
    return len(cards), list(page.problems)


class _Page:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.pictures: dict[str, dict[str, Any]] = {}
        self.problems: dict[str, None] = {}
        self._scene = lru_cache(maxsize=32)(load_scene)

    def card(self, row: Row) -> dict[str, Any]:
        meta = row["meta"]
        views = meta.get("views") or list(range(len(row["images"])))
        pairs = [_pair(row, None, meta["task"], question_of(row), answer_of(row), range(len(views)))]
        for number, step in enumerate(meta.get("steps") or (), start=1):
            slots = [views.index(view) for view in step["views"]]
            pairs.append(_pair(row, number, step["task"], step["question"], step["answer"], slots))
        card = {"row": row, "pairs": pairs, "pictures": [self._picture(name) for name in row["images"]]}
        try:
            scene = self._scene(self.folder / meta["folder"])
            if [Path(name).name for name in row["images"]] != [
                Path(scene.views[v].image).name for v in views
            ]:
                raise LookupError
            subjects = list(dict.fromkeys(meta["objects"]))
            return card | {"map": _map(scene, views, subjects), "boxes": _boxes(scene, views, subjects)}
        except (UserError, LookupError) as error:
            cause = (
                error if isinstance(error, UserError) else "its scene is not the one that it was made from"
            )
            self.problems[f"no map for {meta['scene']}: {cause}"] = None
            return card | {"map": None, "boxes": []}

    def _picture(self, name: str) -> dict[str, Any]:
        """Each image is embedded once, however many records show it."""
        if name not in self.pictures:
            try:
                with Image.open(self.folder / name) as image:
                    picture = image.convert("RGB")
            except OSError as error:
                raise UserError(f"cannot read {self.folder / name}: {error.strerror or error}") from None
            picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
            # JPEG would smear a small image, whose every pixel counts.
            kind, data = "png" if max(picture.size) <= 160 else "jpeg", io.BytesIO()
            picture.save(data, kind, quality=85)
            uri = data_uri(data.getvalue())
            self.pictures[name] = {"number": len(self.pictures), "uri": uri, "size": picture.size}
        return self.pictures[name]


def _pair(
    row: Row, step: int | None, task: str, question: str, answer: str, slots: Sequence[int]
) -> dict[str, Any]:
    """Boxes are read from the words, so that what is drawn is what a model would learn."""
    stated = [(slots[0], question), (slots[-1], answer)]
    return {
        # A mark follows its pair from page to page, and is forgotten if the pair changes.
        "key": hashlib.sha256(repr((row.get("id"), step, question, answer)).encode()).hexdigest()[:16],
        "id": row.get("id"),
        "step": step,
        "task": task,
        "question": question,
        "answer": answer,
        "slots": list(slots),
        "boxes": [[slot, *map(int, box)] for slot, text in stated for box in _BOX.findall(text)],
    }


def _boxes(scene: Scene, views: list[int], subjects: list[str]) -> list[dict[str, Any]]:
    """Where each image shows the objects that the question is about, in thousandths."""
    return [
        {
            "slot": slot,
            "colour": colour,
            "box": (np.array(seen.box) * 1000 / ([view.width, view.height] * 2)).round(),
        }
        for slot, view in enumerate(scene.views[index] for index in views)
        for colour, name in enumerate(subjects)
        if (seen := (view.sightings or {}).get(name))
    ]


def _map(scene: Scene, views: list[int], subjects: list[str]) -> dict[str, Any]:
    """The scene from above, turned so that camera 1 looks up the page."""
    cameras = [scene.views[index] for index in views]
    heading = math.atan2(cameras[0].pose[1, 2], cameras[0].pose[0, 2])
    turn = np.array([[math.sin(heading), -math.cos(heading)], [-math.cos(heading), -math.sin(heading)]])
    shown = {name for camera in cameras for name in camera.sightings or ()}
    footprints = {item.id: _footprint(item.corners) for item in scene.objects}
    outlines = [np.array(region.polygon) for region in scene.regions]
    spots = [*outlines, *(footprints[name] for name in shown), *(c.pose[None, :2, 3] for c in cameras)]
    spread = np.concatenate(spots) @ turn.T
    middle = (spread.min(axis=0) + spread.max(axis=0)) / 2
    scale = (MAP_SIDE - 40) / max(np.ptp(spread, axis=0).max(), 2)

    def place(points: Any) -> Any:
        return ((np.array(points)[..., :2] @ turn.T - middle) * scale + MAP_SIDE / 2).round(1).tolist()

    def wedge(pose: np.ndarray, half: float) -> Any:
        angles = math.atan2(pose[1, 2], pose[0, 2]) + np.array([-half, half])
        return place(
            [pose[:2, 3], *(pose[:2, 3] + 34 / scale * np.array([np.cos(angles), np.sin(angles)]).T)]
        )

    objects = [
        {
            "category": item.category,
            "outline": place(footprints[item.id]),
            "at": place(item.center),
            "front": item.front and place(np.add(item.center, np.multiply(item.front, 22 / scale))),
            "colour": subjects.index(item.id) if item.id in subjects else None,
            "shown": item.id in shown,
        }
        for item in sorted(scene.objects, key=lambda item: item.id in subjects)
    ]
    return {
        "regions": [place(outline) for outline in outlines],
        "objects": objects,
        "cameras": [wedge(c.pose, math.atan(c.width / 2 / c.K[0][0])) for c in cameras],
        "metre": round(scale, 1),
    }


def _footprint(corners: np.ndarray) -> np.ndarray:
    """The four lowest corners, in order round their middle."""
    plan = corners[np.argsort(corners[:, 2], kind="stable")[:4], :2]
    x, y = (plan - plan.mean(axis=0)).T
    return plan[np.argsort(np.arctan2(y, x))]

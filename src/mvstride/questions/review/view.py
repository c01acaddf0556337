"""One self-contained page of sampled records, on which a person marks each pair right or wrong."""

import hashlib
import io
import os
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
from mvstride.questions.geometry import spoken
from mvstride.questions.review.floor_map import SIDE, floor_map
from mvstride.questions.review.sampling import Row, answer_of, question_of, sample_records
from mvstride.questions.review.subjects import Role, subjects_of
from mvstride.scenes import Scene, load_scene

SIGNATURE = b'<meta name="generator" content="mvstride view">'
LONGEST_SIDE = 640
COLOURS = 8
"""The classes c0, c1 and so on of view.css."""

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
        title=Path(os.path.abspath(folder)).name,  # noqa: PTH100 (a link keeps its own name)
        cards=cards,
        pictures=page.pictures.values(),
        side=SIDE,
    )
    with staged(out) as path:
        path.write_text(html, encoding="utf-8")
    return len(cards), list(page.problems)


class _Page:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()  # Records' paths climb from where they really lie, not from a link.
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
                Path(scene.views_and_retakes[v].image).name for v in views
            ]:
                raise LookupError
            styles = _styles(scene, subjects_of(row, scene))
            drawn = {"map": floor_map(scene, views, list(styles)), "boxes": _boxes(scene, views, styles)}
            return card | drawn | {"styles": styles}
        except (UserError, LookupError) as error:
            cause = (
                error if isinstance(error, UserError) else "its scene is not the one that it was made from"
            )
            self.problems[f"no map for {meta['scene']}: {cause}"] = None
            return card | {"map": None, "boxes": [], "styles": {}}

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


def _styles(scene: Scene, roles: dict[str, Role]) -> dict[str, dict[str, Any]]:
    """How each subject is drawn, by its id. It keeps one colour in every image and on the map."""
    categories = {item.id: spoken(item.category) for item in scene.objects}
    return {
        name: {"role": role, "colour": number % COLOURS, "category": categories[name]}
        for number, (name, role) in enumerate(roles.items())
    }


def _boxes(scene: Scene, views: list[int], subjects: Collection[str]) -> list[dict[str, Any]]:
    """Where each image shows the subjects, in thousandths."""
    return [
        {
            "slot": slot,
            "id": name,
            "box": (np.array(seen.box) * 1000 / ([view.width, view.height] * 2)).round(),
        }
        for slot, view in enumerate(scene.views_and_retakes[index] for index in views)
        for name in subjects
        if (seen := (view.sightings or {}).get(name))
    ]

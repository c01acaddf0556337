"""Drawing a model of a category for one room."""

from dataclasses import replace
from random import Random

from mvstride.scenes.rooms.furnished import fixtures, textures
from mvstride.scenes.rooms.furnished.geometry import Material, MeshModel
from mvstride.scenes.rooms.furnished.library import Library
from mvstride.scenes.rooms.furnished.table import Place

SCALES = (0.92, 1.08)
# These are built to standard sizes, and have to line up.
STANDARD = ("door", "kitchen cabinet", "kitchen sink", "wall cabinet", "stove", "washing machine", "person")
# These get a new cover, more often than not.
UPHOLSTERED = ("sofa", "armchair", "bean bag", "towel", "backpack")
CABINETS = ("kitchen cabinet", "kitchen sink", "wall cabinet", "wardrobe", "dresser", "bookshelf", "desk")


class Catalogue:
    def __init__(self, library: Library, rng: Random) -> None:
        self.library, self.rng = library, rng
        self.style = ""
        """The first that was drawn. Later models have it too, where there is a choice."""
        wood = Material(rng.choice(fixtures.WOODS), textures.veneer(), 0.3, 0.9)
        self.finish = rng.choice([None, wood, wood, Material(fixtures.muted(rng), gloss=0.3)])
        """What white cabinets are made of instead."""

    def draw(self, category: str, place: Place | None = None) -> MeshModel | None:
        """None where there is no such model. With `place`, one whose row names that place or none."""
        rows = [r for r in self.library.rows.get(category, ()) if place is None or r.place in (None, place)]
        if category == "window" or (category in fixtures.MAKERS and not rows):  # a window is also a light
            return fixtures.MAKERS[category](self.rng)
        if not rows:
            return None
        row = self.rng.choice([row for row in rows if row.style in ("", self.style or row.style)] or rows)
        self.style = self.style or row.style
        model = self.library.model(row, 1 if category in STANDARD else self.rng.uniform(*SCALES))
        model = replace(model, repainted=self._repaint(model))
        return fixtures.with_books(model, self.rng) if category == "bookshelf" else model

    def _repaint(self, model: MeshModel) -> dict[int, Material]:
        """New materials for some that have no texture of their own."""
        geometry, category = model.geometry, model.category
        plain = [i for i, material in enumerate(geometry.materials) if material.texture is textures.grain()]
        if category in UPHOLSTERED and self.rng.random() < 0.65:
            cover = Material(fixtures.muted(self.rng), textures.fabric(), 0)
            return {i: cover for i in plain if i == geometry.shares.argmax()}
        if category in CABINETS and self.finish:
            white = (i for i in plain if min(geometry.materials[i].colour) > 0.75)
            return {i: self.finish for i in white if geometry.shares[i] > 0.1}
        return {}

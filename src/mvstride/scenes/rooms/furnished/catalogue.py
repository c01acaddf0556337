"""Drawing a model of a category for one room."""

from dataclasses import replace
from random import Random

import numpy as np

from mvstride.scenes.rooms.furnished import fixtures, textures
from mvstride.scenes.rooms.furnished.geometry import Geometry, Material, MeshModel
from mvstride.scenes.rooms.furnished.library import Library
from mvstride.scenes.rooms.furnished.table import Place

SCALES = (0.92, 1.08)
# These are built to standard sizes, and have to line up.
STANDARD = ("door", "kitchen cabinet", "kitchen sink", "wall cabinet", "stove", "washing machine", "person")
# These get a new cover, more often than not.
UPHOLSTERED = ("sofa", "armchair", "bean bag", "towel", "backpack")
CABINETS = ("kitchen cabinet", "kitchen sink", "wall cabinet", "wardrobe", "dresser", "bookshelf", "desk")
# In metres. What lies wholly above this in a kitchen sink is not its cabinet.
BASIN = 0.6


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
        # A window is also a light, so it is always ours. Others are ours as often as any one model is drawn.
        if category in fixtures.MAKERS and (category == "window" or not self.rng.randrange(len(rows) + 1)):
            return fixtures.MAKERS[category](self.rng)
        if not rows:
            return None
        row = self.rng.choice([row for row in rows if row.style in ("", self.style or row.style)] or rows)
        self.style = self.style or row.style
        model = self.library.model(row, 1 if category in STANDARD else self.rng.uniform(*SCALES))
        model = replace(model, geometry=self._repainted(model))
        return fixtures.with_books(model, self.rng) if category == "bookshelf" else model

    def _repainted(self, model: MeshModel) -> Geometry:
        """With a new material in place of some that have no texture of their own."""
        geometry, category = model.geometry, model.category
        plain = [i for i, material in enumerate(geometry.materials) if material.texture is textures.grain()]
        if (
            category in UPHOLSTERED
            and self.rng.random() < 0.65
            and (main := geometry.shares.argmax()) in plain
        ):
            return geometry.painted(
                geometry.material == main, Material(fixtures.muted(self.rng), textures.fabric(), 0)
            )
        if category in CABINETS and self.finish:
            white = [
                i for i in plain if min(geometry.materials[i].colour) > 0.75 and geometry.shares[i] > 0.1
            ]
            basin = (geometry.triangles[..., 2].min(axis=1) > BASIN) & (category == "kitchen sink")
            return geometry.painted(np.isin(geometry.material, white) & ~basin, self.finish)
        return geometry

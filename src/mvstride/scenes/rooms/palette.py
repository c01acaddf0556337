"""Colours and sizes that are drawn alike for every category, so that only its shape tells what a thing is."""

import colorsys
import math
from dataclasses import replace
from random import Random
from typing import Literal

from mvstride.scenes.rooms.shapes import Model

Palette = Literal["varied", "category"]

# A model is scaled as a whole by up to the first factor, either way, and along each axis by up to the second.
SCALE, STRETCH = 1.3, 1.18
TALLEST = 2.4
# Each of these is a flat pane, which only its colour tells from a painting.
KEEP_COLOUR = ("window", "mirror", "whiteboard")


def vary(model: Model, rng: Random) -> Model:
    """`model` in other colours and another size. A door keeps its size, and shows the room's scale."""

    def factor(most: float) -> float:
        return 1 if model.category == "door" else math.exp(rng.uniform(-1, 1) * math.log(most))

    whole = factor(SCALE)
    x, y, z = (whole * factor(STRETCH) for _ in range(3))
    z = min(z, TALLEST / model.size[2])
    # Shades of one colour stay shades of one colour, which keeps drawers and cushions in sight.
    families: dict[tuple[float, float], tuple[float, float, float]] = {}
    parts = []
    for part in model.parts:
        colour = part[6:9]
        if model.category not in KEEP_COLOUR:
            hue, saturation, value = colorsys.rgb_to_hsv(*colour)
            drawn = rng.random(), rng.uniform(0, 0.85), rng.uniform(0.25, 0.95) / value
            hue, saturation, gain = families.setdefault((round(hue, 2), round(saturation, 2)), drawn)
            colour = colorsys.hsv_to_rgb(hue, saturation, min(1, value * gain))
        spans = (end * scale for end, scale in zip(part, (x, x, y, y, z, z), strict=False))
        parts.append((*spans, *colour, part[9]))
    return replace(model, parts=parts, surface=model.surface * z)

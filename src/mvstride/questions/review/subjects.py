"""The scene's objects that a record speaks of, which the viewer outlines."""

import math
import re
from typing import Any, Literal

from mvstride.questions.chains.truth import Truth
from mvstride.questions.geometry import Camera, spoken
from mvstride.questions.references import plural
from mvstride.questions.review.sampling import Row, question_of
from mvstride.scenes import Scene

Role = Literal["asked", "counted", "landmark"]

SAME_PLACE = 0.02
"""In metres. `meta.geometry` rounds places to the centimetre."""


def subjects_of(row: Row, scene: Scene) -> dict[str, Role]:
    """By object id: those that the question names, those that it counts, and the others in its chain."""
    meta = row["meta"]
    roles: dict[str, Role] = dict.fromkeys(meta["objects"], "asked")
    truth = Truth(meta["geometry"]) if meta.get("geometry") else None
    used = list(dict.fromkeys(topic.subject for topic in truth.needs)) if truth else []
    counted = {subject for subject in used if isinstance(subject, str)}
    if meta["task"] in ("object_count", "category_boxes"):
        counted |= _category_named(question_of(row), scene)
    shown = {name for view in meta["views"] for name in scene.views_and_retakes[view].sightings or ()}
    for item in scene.objects:
        if item.id in shown and spoken(item.category) in counted:
            roles.setdefault(item.id, "counted")
    for number in (subject for subject in used if isinstance(subject, int)):
        assert truth
        if name := _object_at(truth.things[number], scene, meta["views"][0]):
            roles.setdefault(name, "landmark")
    return roles


def _category_named(question: str, scene: Scene) -> set[str]:
    """The longest, since "coffee tables" also holds "tables"."""
    categories = {spoken(item.category) for item in scene.objects}
    named = [name for name in categories if re.search(rf"\b{re.escape(plural(name))}\b", question)]
    return {max(named, key=len)} if named else set()


def _object_at(thing: dict[str, Any], scene: Scene, first_view: int) -> str | None:
    """The id of a thing of `meta.geometry`, or None for a region. A lamp may stand right over its table."""
    frame = Camera.of(scene.views_and_retakes[first_view], 0.0).frame
    there = [
        item for item in scene.objects if math.dist(frame.inward(item.center[:2]), thing["at"]) < SAME_PLACE
    ]
    names = [name for name in thing["names"] if name]
    named = [item for item in there if any(name.endswith(spoken(item.category)) for name in names)]
    return next((item.id for item in (named if names else there)), None)

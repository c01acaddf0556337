"""A scene reduced to what questions need, with the filters applied."""

import math
import random
from collections import Counter
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import Protocol

from mvstride.questions.filters import Filters
from mvstride.questions.geometry import Camera, Point, Thing, wrap
from mvstride.questions.references import Sight, look
from mvstride.questions.regions import add_regions
from mvstride.scenes import Scene

Views = tuple[int, ...]

MANY_VIEWS = (3, 3, 4, 4, 5, 6)


class LayoutSettings(Protocol):
    """The part of the generator's settings that decides which views and objects can be asked about."""

    seed: int
    view_pairs: int
    view_sets: int
    filters: Filters


class SceneLayout:
    """A scene as question types see it. `cameras` and `sights` have an entry for each view, and `things` one
    for each object or region. `views`, `pairs` and `sets` are the views that questions may show.
    """

    def __init__(self, scene: Scene, settings: LayoutSettings) -> None:
        self.name, self.source = scene.name, scene.source
        self.folder: Path = scene.folder
        self.images = [view.image for view in scene.views]
        self.filters = filters = settings.filters
        floor = scene.floor_height or 0.0
        self.cameras = [Camera.of(view, floor) for view in scene.views]
        self.things = [Thing.of(item, floor) for item in scene.objects]
        numbers = Counter(thing.category for thing in self.things)
        self.categories = sorted(numbers)
        self.unique = {i for i, thing in enumerate(self.things) if numbers[thing.category] == 1}
        index = {item.id: i for i, item in enumerate(scene.objects)}
        self.sights: list[Sight] = [
            look(view, camera, self.things, index, filters)
            for view, camera in zip(scene.views, self.cameras, strict=True)
        ]
        self.middle = self._middle()
        add_regions(scene.regions, self.things, self.cameras, self.sights)

        self.views = [
            view
            for view, camera in enumerate(self.cameras)
            if abs(camera.tilt) <= filters.max_tilt
            and abs(camera.roll) <= filters.max_roll
            and self.sights[view].countable
        ]
        self.neighbours: dict[int, list[int]] = {view: [] for view in self.views}
        overlap = scene.covisibility
        assert overlap is not None
        for a, b in combinations(self.views, 2):
            if min(overlap[a][b], overlap[b][a]) >= filters.min_overlap and self._make_a_pair(a, b):
                self.neighbours[a].append(b)
                self.neighbours[b].append(a)

        # Questions gather on a limited number of view sets, so that training can share their images.
        rng = random.Random(f"{settings.seed}/{self.name}/views")
        pairs = [(a, b) for a in self.views for b in self.neighbours[a]]
        self.pairs: list[Views] = [*rng.sample(pairs, min(len(pairs), settings.view_pairs))]
        grown = (self._grow(rng.choice(pairs), rng) for _ in range(settings.view_sets if pairs else 0))
        self.sets = [views for views in grown if len(views) > 2]

    def shared(self, a: int, b: int) -> list[int]:
        """The objects that both views can name."""
        return [thing for thing in self.sights[a].names if thing in self.sights[b].names]

    def turn(self, a: int, b: int) -> float:
        return wrap(self.cameras[b].frame.heading - self.cameras[a].frame.heading)

    def _middle(self) -> Point:
        """Roughly where the room's centre is, which any view gives away."""
        places = [thing.at for thing in self.things] or [camera.frame.at for camera in self.cameras]
        return fmean(x for x, _ in places), fmean(y for _, y in places)

    def _make_a_pair(self, a: int, b: int) -> bool:
        first, second, filters = self.cameras[a], self.cameras[b], self.filters
        baseline = math.dist((*first.frame.at, first.z), (*second.frame.at, second.z))
        turn, shared = abs(self.turn(a, b)), self.shared(a, b)
        return (
            (baseline >= filters.min_baseline or max(turn, abs(second.tilt - first.tilt)) >= filters.min_turn)
            and baseline <= filters.max_baseline
            and turn <= filters.max_turn
            and len(shared) >= filters.min_shared_objects
            # One of several like windows does not tell a reader how two views fit together.
            and (len(shared) > 1 or shared[0] in self.unique)
        )

    def _grow(self, pair: Views, rng: random.Random) -> Views:
        """Up to six views, each of which makes a pair with an earlier one."""
        views = list(pair)
        for _ in range(rng.choice(MANY_VIEWS) - 2):
            if reachable := sorted({n for view in views for n in self.neighbours[view]} - set(views)):
                views.append(rng.choice(reachable))
        return tuple(views)

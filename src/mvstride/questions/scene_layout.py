"""A scene reduced to what questions need, with the filters applied."""

import random
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import chain, combinations, islice, zip_longest
from pathlib import Path
from statistics import fmean
from typing import Literal, Protocol

from mvstride.questions import view_sets
from mvstride.questions.filters import Filters
from mvstride.questions.geometry import Camera, Point, Thing, spoken
from mvstride.questions.references import Sight, look, rivals
from mvstride.questions.regions import add_areas, add_corners
from mvstride.questions.view_sets import Views as Views
from mvstride.scenes import Scene

MANY_VIEWS = (3, 3, 4, 4, 5, 6)

# What a capture may lack: lengths in metres, the direction of gravity, and labels for every kind of object.
Knowledge = Literal["scale", "up", "labels"]


class LayoutSettings(Protocol):
    """The part of the generator's settings that decides which views and objects can be asked about."""

    seed: int
    view_pairs: int
    view_sets: int
    filters: Filters


class SceneLayout:
    """A scene as question types see it. `cameras` and `sights` have an entry for each view, and `things` one
    for each object or region. `views`, `pairs`, `sets`, `turns`, `orbits` and `walks` are the views that
    questions may show.
    """

    def __init__(self, scene: Scene, settings: LayoutSettings) -> None:
        self.name, self.source = scene.name, scene.source
        self.folder: Path = scene.folder
        self.images = [view.image for view in scene.views]
        self.rooms = scene.regions
        self.filters = filters = settings.filters
        floor = scene.floor_height or 0.0
        self.cameras = [Camera.of(view, floor) for view in scene.views]
        self.things = [Thing.of(item, floor) for item in scene.objects]
        complete = scene.complete_categories
        knows: dict[Knowledge, bool] = {
            "scale": scene.scale_known,
            "up": scene.up_known,
            "labels": complete is None,
        }
        self.known = frozenset(key for key, value in knows.items() if value)
        """A question type is asked only if all that it `needs` is among these."""
        numbers = Counter(thing.category for thing in self.things)
        listed = {spoken(category).lower() for category in (numbers if complete is None else complete)}
        self.partly_labelled = {category for category in numbers if category.lower() not in listed}
        """Categories of which an image may show more than the scene has objects. None is named or counted."""
        self.categories = sorted(numbers.keys() - self.partly_labelled)
        alone = {
            word for word in self.categories if sum(n for c, n in numbers.items() if rivals(word, c)) == 1
        }
        self.unique = {i for i, thing in enumerate(self.things) if thing.category in alone}
        """The objects that their category alone picks out in the whole scene."""
        index = {item.id: i for i, item in enumerate(scene.objects)}
        self.sights: list[Sight] = [
            look(view, camera, self.things, index, filters, self.partly_labelled)
            for view, camera in zip(scene.views, self.cameras, strict=True)
        ]
        if len(self.rooms) > 1 and not filters.small_objects:
            for sight in self.sights:  # a reader may or may not count the doorway between two rooms
                sight.doubtful.add("door")
        self.middle = self._middle()
        add_areas(self.things, self.sights)
        self.corners = add_corners(scene.regions, self.things, self.cameras, self.sights)
        """Each rectangular room's four corners among `things`, in order round it."""

        assert scene.covisibility is not None
        self.overlap = scene.covisibility
        flaws = [self._view_flaw(camera) for camera in self.cameras]
        self.stopped_views = Counter(filter(None, flaws))
        """For each filter, how many views it was the first to stop. `stopped_pairs` is the same for pairs."""
        self._upright = {view for view, flaw in enumerate(flaws) if not flaw}
        # Where all is labelled, a view of no object is a bare wall.
        furnished = scene.objects and "labels" in self.known
        self.views = [v for v in sorted(self._upright) if self.sights[v].countable or not furnished]
        self.neighbours: dict[int, list[int]] = {view: [] for view in self.views}
        self.stopped_pairs: Counter[str] = Counter()
        self._taken = [(given.kind, given.views) for given in scene.view_sets] or [
            ("tour", list(range(len(scene.views))))
        ]
        pairs = [self._pair_up(views) for _, views in self._taken]

        # Questions gather on a limited number of view sets, so that training can share their images.
        # The scene's own sets take turns, or a long walk would crowd out the others.
        rng = random.Random(f"{settings.seed}/{self.name}/views")
        drawn = [rng.sample(own, min(len(own), settings.view_pairs)) for own in pairs]
        in_turn = dict.fromkeys(filter(None, chain.from_iterable(zip_longest(*drawn))))
        self.pairs: list[Views] = list(islice(in_turn, settings.view_pairs))
        paired = [own for own in pairs if own]
        starts = (rng.choice(paired[n % len(paired)]) for n in range(settings.view_sets if paired else 0))
        grown = [views for pair in starts if len(views := self._grow(pair, rng)) > 2]
        self.sets = [*self.turns, *self.orbits][: settings.view_sets // 2]
        self.sets += grown[: settings.view_sets - len(self.sets)]
        self.moves: dict[int, tuple[int, int]] = {}
        """For the view of each retake, the thing that was moved and the thing that it has become."""
        if scene.retakes:
            self._add_retakes(scene, index)

    @cached_property
    def turns(self) -> list[Views]:
        """Three to six views from one spot, in the order of turning. Each makes a pair with the next."""

        def same_spot(a: int, b: int) -> bool:
            return view_sets.baseline(self.cameras[a], self.cameras[b]) < view_sets.SAME_SPOT

        return [
            found
            for _, views in self._taken
            for found in view_sets.sweeps(self._usable(views), self.cameras, self.neighbours, same_spot)
        ]

    @cached_property
    def orbits(self) -> list[Views]:
        """Three to six views in order round their `pivot`. Each makes a pair with the next."""
        found: dict[Views, None] = {}
        for _, views in self._taken:
            facing: dict[int, list[int]] = {}
            for view in self._usable(views):
                for thing in self.sights[view].names:
                    if view_sets.faces(self.cameras[view], self.things[thing].at):
                        facing.setdefault(thing, []).append(view)
            for around in facing.values():
                found |= dict.fromkeys(view_sets.sweeps(around, self.cameras, self.neighbours))
        return [views for views in found if self.kind(views) == "orbit"]

    @cached_property
    def walks(self) -> list[Views]:
        """Eight to 32 frames in the order taken. A frame may show no object, and make no pair."""

        def overlaps(a: int, b: int) -> bool:
            return self._overlap(a, b) >= self.filters.min_overlap

        runs: list[Sequence[int]] = []
        for kind, views in self._taken:
            upright = [view for view in views if view in self._upright]
            runs += (
                [upright] if kind == "walk" else view_sets.continuous_runs(upright, self.cameras, overlaps)
            )
        return [walk for run in runs for walk in view_sets.walks_in(run)]

    def kind(self, views: Views) -> str:
        """How the camera moves: single, turn, look, step, orbit, walk, or for any other way, tour."""
        if len(views) == 1:
            return "single"
        if len(views) > view_sets.MOST_VIEWS:
            return "walk"
        simple = view_sets.simple_motion([self.cameras[view] for view in views])
        return simple or ("tour" if self.pivot(views) is None else "orbit")

    def pivot(self, views: Views) -> int | None:
        """The object that all these views can name, and face from different sides."""
        cameras = [self.cameras[view] for view in views]
        circled = [
            thing
            for thing in self.sights[views[0]].names
            if all(thing in self.sights[view].names for view in views)
            and view_sets.circles(cameras, self.things[thing].at)
        ]
        return min(
            circled, key=lambda t: sum(abs(c.frame.bearing(self.things[t].at)) for c in cameras), default=None
        )

    def shared(self, a: int, b: int) -> list[int]:
        """The objects that both views can name."""
        return [thing for thing in self.sights[a].names if thing in self.sights[b].names]

    def turn(self, a: int, b: int) -> float:
        return view_sets.turn(self.cameras[a], self.cameras[b])

    def _middle(self) -> Point:
        """Roughly where the room's centre is, which any view gives away."""
        places = [thing.at for thing in self.things] or [camera.frame.at for camera in self.cameras]
        return fmean(x for x, _ in places), fmean(y for _, y in places)

    def _add_retakes(self, scene: Scene, index: dict[str, int]) -> None:
        """Each is one more view, which is in none of the view sets and pairs with its original's partners."""
        originals = [*range(len(scene.views)), *(retake.view for retake in scene.retakes)]
        self.overlap = [[self.overlap[a][b] for b in originals] for a in originals]
        for retake, view in zip(scene.retakes, scene.views_and_retakes[len(scene.views) :], strict=True):
            number, camera, moved = len(self.cameras), self.cameras[retake.view], len(self.things)
            item = scene.by_id[retake.object].model_copy(update={"center": retake.center})
            self.things.append(Thing.of(item, scene.floor_height or 0.0))
            self.images.append(view.image)
            self.cameras.append(camera)
            self.sights.append(
                look(view, camera, self.things, index | {item.id: moved}, self.filters, self.partly_labelled)
            )
            self.moves[number] = index[item.id], moved
            self.neighbours[number] = [v for v in self.neighbours.get(retake.view, ()) if v not in self.moves]
            for partner in self.neighbours[number]:
                self.neighbours[partner].append(number)

    def _usable(self, views: Sequence[int]) -> list[int]:
        return [view for view in views if view in self.neighbours]

    def _overlap(self, a: int, b: int) -> float:
        return min(self.overlap[a][b], self.overlap[b][a])

    def _view_flaw(self, camera: Camera) -> str | None:
        if abs(camera.tilt) > self.filters.max_tilt:
            return "max_tilt"
        return "max_roll" if abs(camera.roll) > self.filters.max_roll else None

    def _pair_up(self, views: Sequence[int]) -> list[Views]:
        """The ordered pairs among `views`, which become `neighbours`."""
        pairs: list[Views] = []
        for a, b in combinations(sorted(self._usable(views)), 2):
            if flaw := self._pair_flaw(a, b):
                self.stopped_pairs[flaw] += 1
                continue
            pairs += (a, b), (b, a)
            if b not in self.neighbours[a]:
                self.neighbours[a].append(b)
                self.neighbours[b].append(a)
        return sorted(pairs)

    def _pair_flaw(self, a: int, b: int) -> str | None:
        """The first filter that keeps two views from making a pair."""
        first, second, filters = self.cameras[a], self.cameras[b], self.filters
        if (overlap := self._overlap(a, b)) < filters.min_overlap:
            return "min_overlap"
        baseline, turn = view_sets.baseline(first, second), abs(self.turn(a, b))
        if baseline < filters.min_baseline and max(turn, abs(second.tilt - first.tilt)) < filters.min_turn:
            return "min_baseline"
        if baseline > filters.max_baseline:
            return "max_baseline"
        if turn > filters.max_turn:
            return "max_turn"
        if filters.good_overlap is not None and overlap >= filters.good_overlap:
            return None
        shared = self.shared(a, b)
        # One of several like windows does not tell a reader how two views fit together.
        if len(shared) >= filters.min_shared_objects and (len(shared) > 1 or shared[0] in self.unique):
            return None
        return "min_shared_objects" if filters.good_overlap is None else "good_overlap"

    def _grow(self, pair: Views, rng: random.Random) -> Views:
        """Up to six views, each of which makes a pair with an earlier one."""
        views = list(pair)
        for _ in range(rng.choice(MANY_VIEWS) - 2):
            if reachable := sorted({n for view in views for n in self.neighbours[view]} - set(views)):
                views.append(rng.choice(reachable))
        return tuple(views)

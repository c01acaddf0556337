"""From an Infinigen scene's files to a scene: exact boxes where they exist and hold up, else recovered."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from mvstride.errors import UserError
from mvstride.provenance import file_digest
from mvstride.scenes.batch import BatchResult, SceneTask, make_scenes
from mvstride.scenes.box import LARGEST_SIDE, Box, about_z, tightest_turn
from mvstride.scenes.importing import names_digest, spread
from mvstride.scenes.infinigen import files, house, names, recovery
from mvstride.scenes.scene import SceneObject
from mvstride.scenes.store import find_folders
from mvstride.scenes.visibility import SAMPLES_PER_OBJECT, Frame, sightings
from mvstride.scenes.writing import Capture, rounded
from mvstride.terminal import Progress

BOXES_FILE = "boxes.json"
# In metres. Bedding that sticks out moves the centre of a recovered box by about this much.
BEDDING_ERROR = 0.1


def import_infinigen(
    source: Path,
    out: Path,
    boxes: Path | None = None,
    max_views: int = 40,
    workers: int | None = None,
    progress: Progress | None = None,
) -> BatchResult:
    """Import every scene at or under `source`. `boxes` is relative to each scene; by default, boxes.json."""
    folders = find_folders(source.parent if source.name == "frames" else source, ("frames", "coarse"))
    if not folders:
        raise UserError(f"there is no Infinigen scene, a folder with frames/ in it, at or under {source}")
    jobs = []
    for folder in folders:
        exported = folder / (boxes or BOXES_FILE)
        used = exported if boxes or exported.exists() else None
        origin = {
            "images": names_digest(folder, "frames/Image/camera_0/*.png", "coarse/solve_state.json"),
            "boxes": file_digest(used) if used and used.is_file() else None,
            "max_views": max_views,
        }
        jobs.append(
            SceneTask(folder.name, origin, partial(capture_scene, folder, used, max_views), source=folder)
        )
    return make_scenes(jobs, out, workers, progress)


def capture_scene(folder: Path, boxes: Path | None, max_views: int) -> Capture:
    shots = spread(files.find_shots(folder), max_views)
    if not shots:
        raise UserError(f"{folder / 'frames' / 'Image' / 'camera_0'} holds no Image_*.png: render it first")
    catalogue = files.Catalogue()
    frames = [files.read_frame(shot, catalogue) for shot in shots]
    outlines = files.read_boxes(boxes, catalogue) if boxes else {}
    points = {name: recovery.seen_points(frames, label) for name, label in sorted(catalogue.labels.items())}
    rooms = house.find_rooms(points)
    survey = _Survey(frames, catalogue, files.read_wall_normals(folder), rooms)

    objects, samples = [], []
    renumber = np.zeros(len(catalogue.labels) + 1, dtype=np.uint16)
    for name, cloud in points.items():
        if (category := names.category(name)) and len(cloud):
            item, body = survey.describe(name, category, cloud)
            objects.append(item)
            samples.append(body)
            renumber[catalogue.labels[name]] = len(objects)
    if not objects:
        raise UserError(f"no view in {folder} shows any furnishing")
    floor = max((room.floor[:, 2] for room in rooms), key=len, default=np.empty(0))
    lowest = min(item.corners[:, 2].min() for item in objects)
    ids, bodies = [item.id for item in objects], np.reshape(samples, (-1, SAMPLES_PER_OBJECT, 3))
    frames = [replace(frame, mask=renumber[frame.mask]) for frame in frames]
    seen = [sightings(frame, ids, bodies) for frame in frames]
    # Readers would box such an object with its spikes or without. With `visible: 0`, no question names it.
    for view, name in survey.spikes:
        if name in seen[view]:
            seen[view][name] = seen[view][name].model_copy(update={"visible": 0.0})
    return Capture(
        source="infinigen",
        objects=objects,
        samples=None,
        frames=[replace(frame, sightings=own) for frame, own in zip(frames, seen, strict=True)],
        images=map(files.read_image, shots),
        floor_height=float(np.median(floor) if len(floor) else lowest),
        regions=[region for room in rooms if (region := room.region(outlines.get(f"{room.name}.floor")))],
        meta={"images": [shot.path("Image", ".png").name for shot in shots]},
    )


@dataclass
class _Survey:
    """All the evidence about a scene's objects."""

    frames: list[Frame]
    catalogue: files.Catalogue
    wall_normals: dict[str, np.ndarray]
    rooms: list[house.Room]
    spikes: list[tuple[int, str]] = field(default_factory=list)
    """Each view that shows spikes, with the name of the object that has them."""

    def describe(self, name: str, category: str, points: np.ndarray) -> tuple[SceneObject, np.ndarray]:
        """The object, and points throughout its body."""
        label = self.catalogue.labels[name]
        if spiked := (top := recovery.spike_height(points)) is not None:
            points = points[points[:, 2] <= top]
            self._erase_above(name, top)
        front = self._front(name, category, points)
        room = house.limits_around(np.median(points, axis=0), self.rooms)
        exact = self._exact_box(name, points, room)
        # A door's mesh includes stray parts a metre from its leaf.
        if exact and not spiked and category != "door":
            box, limit, trusted, error = exact, exact, True, 0.0
        else:
            turn = tightest_turn(points) if front is None else about_z(np.arctan2(front[1], front[0]))
            box = Box.around(points, turn)
            if category in names.STANDING and np.isfinite(room.low[2]):
                box.low[2] = room.low[2]
            limit = recovery.outer_limit(box, points, self.frames, label, room)
            # Edges fall between pixels, and what is thinner than one goes unseen.
            blur = 0.03 + 1.5 * self._pixel_size(label, box.center)
            unknown = np.maximum(box.low - limit.low, limit.high - box.high)
            overhang = BEDDING_ERROR if self._bedding(name) else 0
            error = round(float(np.linalg.norm(unknown) / 2 + blur + overhang), 3)
            doubt = limit.size - box.size + blur
            asked = [int(box.size[:2].argmax()), 2]  # Sizes that anyone asks about: length and height.
            trusted = bool((doubt[asked] < 0.12 * box.size[asked]).all() and doubt.max() < 0.3)
            trusted &= not spiked and category != "door" and not overhang
        item = box.as_object(
            id=name,
            category=category,
            front=None if front is None else rounded(front),
            size_trusted=trusted,
            center_error=error,
        )
        return item, recovery.body_samples(limit, points, self.frames, label)

    def _exact_box(self, name: str, points: np.ndarray, room: Box) -> Box | None:
        """The box around `name` and its parts, unless it is absurd, crosses a wall or misses what shows.

        Bedding is left out, since it may stick out far beyond the bed.
        """
        placements = self.catalogue.placements
        if name not in placements:
            return None

        def around(parts: set[str]) -> Box:
            corners = np.concatenate([placements[part].corners for part in parts])
            return Box.around(corners, placements[name].axes).upright()

        parts = {part for part in placements if self.catalogue.owner(part) == name}
        whole, box = around(parts), around(parts - self._bedding(name))
        plausible = box.size.max() < LARGEST_SIDE and room.holds(box.corners, 0.3).all()
        return box if plausible and whole.holds(points, 0.05).mean() > 0.95 else None

    def _bedding(self, name: str) -> set[str]:
        parts = (part for part in self.catalogue.parents if names.BEDDING.match(part))
        return {part for part in parts if self.catalogue.owner(part) == name}

    def _front(self, name: str, category: str, points: np.ndarray) -> np.ndarray | None:
        if category not in names.FRONTS:
            return None
        if placed := self.catalogue.placements.get(name):
            front = placed.axes @ names.FRONTS[category]
            return front if abs(front[2]) < 0.3 else None
        normal = self.wall_normals.get(name)
        if normal is None and category in ("window", "mirror", "picture"):
            box = Box.around(points, tightest_turn(points))
            thin, wide = np.sort(box.size[:2])
            normal = box.rotation[:, box.size[:2].argmin()] if wide > max(0.4, 4 * thin) else None
        if normal is None:
            return None
        positions = np.array([frame.camera.position for frame in self._showing(self.catalogue.labels[name])])
        return recovery.towards_cameras(normal, points, positions)

    def _showing(self, label: int) -> list[Frame]:
        return [frame for frame in self.frames if (frame.mask == label).any()]

    def _pixel_size(self, label: int, center: np.ndarray) -> float:
        """The width of a pixel on the object, in metres, in the view that is nearest to it."""
        cameras = [frame.camera for frame in self._showing(label)]
        return min(float(np.linalg.norm(camera.position - center) / camera.K[0, 0]) for camera in cameras)

    def _erase_above(self, name: str, height: float) -> None:
        for view, frame in enumerate(self.frames):
            rows, columns = np.nonzero(frame.mask == self.catalogue.labels[name])
            above = frame.camera.unproject(rows, columns, frame.depth)[:, 2] > height
            frame.mask[rows[above], columns[above]] = 0
            if above.any():
                self.spikes.append((view, name))

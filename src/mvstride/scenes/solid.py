"""Objects as solid boxes: all that a scene says when it comes without masks."""

import re

import numpy as np

from mvstride.errors import UserError
from mvstride.scenes.camera import Camera, resized_map
from mvstride.scenes.measured import CAST_SIDE, enlarged, observe, read_depth_map
from mvstride.scenes.mesh import Mesh
from mvstride.scenes.scene import Scene, SceneObject, Sighting, View
from mvstride.scenes.visibility import SAMPLES_PER_OBJECT, Frame, covisibility, sightings

# In metres. Windows and doors lie within a wall, so what is this near an object does not hide it.
WALL_DEPTH = 0.3
# In metres. Objects that are further apart than this are not taken to share a room.
LARGEST_ROOM = 15
# Things that fill little of their boxes.
_SEE_THROUGH = re.compile(r"(table|desk|chair|stool|bench|rack|plant|lamp)s?$", re.IGNORECASE)
# No one room holds something of both kinds.
_BATHROOM = re.compile(r"(toilet|bathtub|shower)$", re.IGNORECASE)
_LIVING_SPACE = re.compile(r"\b(bed|sofa|couch|stove|oven|refrigerator|fridge|dining table)$", re.IGNORECASE)

# Indices into `SceneObject.corners`, two triangles to a face.
_FACES = [(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)]
_TRIANGLES = np.array([triangle for a, b, c, d in _FACES for triangle in ((a, b, c), (a, c, d))])


def box_mesh(objects: list[SceneObject], floor: float) -> Mesh:
    """The objects' boxes, on a floor that reaches a metre past them."""
    corners = np.array([item.corners for item in objects]).reshape(-1, 8, 3)
    spread = corners[..., :2].reshape(-1, 2) if objects else np.zeros((1, 2))
    (x0, y0), (x1, y1), z = spread.min(axis=0) - 1, spread.max(axis=0) + 1, floor - 0.005
    ground = [[(x0, y0, z), (x1, y0, z), (x1, y1, z)], [(x0, y0, z), (x1, y1, z), (x0, y1, z)]]
    labels = np.repeat(np.arange(1, len(objects) + 1), len(_TRIANGLES))
    return Mesh(np.concatenate([ground, corners[:, _TRIANGLES].reshape(-1, 3, 3)]), np.append([0, 0], labels))


def _walls(scene: Scene) -> Mesh | None:
    """The outlines of the scene's rooms as walls. A scene of several rooms must say where its walls are."""
    if scene.regions:
        top = max((item.corners[:, 2].max() for item in scene.objects), default=0.0) + 10
        bottom, triangles = (scene.floor_height or 0.0) - 10, []
        for region in scene.regions:
            for a, b in zip(region.polygon, [*region.polygon[1:], region.polygon[0]], strict=True):
                triangles += [[(*a, bottom), (*b, bottom), (*b, top)], [(*a, bottom), (*b, top), (*a, top)]]
        return Mesh(np.array(triangles), np.zeros(len(triangles)))
    categories = [item.category for item in scene.objects]
    has_wall_boxes = "wall" in map(str.lower, categories)
    if (
        not categories
        or has_wall_boxes
        or all(view.sightings is not None or view.depth for view in scene.views)
    ):
        return None
    apart = [next(filter(kind.search, categories), None) for kind in (_BATHROOM, _LIVING_SPACE)]
    span = np.ptp([item.center[:2] for item in scene.objects], axis=0).max()
    if all(apart) or (span > LARGEST_ROOM and scene.meta.get("units") != "metres"):
        sign = f"it has a {apart[0]} and a {apart[1]}" if all(apart) else f"its objects span {span:.0f} m"
        raise UserError(
            f"{scene.folder} seems to have several rooms ({sign}), and questions would see through its "
            "walls. Give each room's outline in `regions`, or each view its `depth` or its `sightings`"
        )
    return None


def _mark_doubtful(scene: Scene, view: View, frame: Frame, samples: np.ndarray, walls: Mesh | None) -> None:
    """Give `visible: 0` to each object that may or may not show, so that no answer depends on seeing it.

    That is one behind a wall, which may have a doorway, or behind the box of a table or the like.
    """
    assert view.sightings is not None
    camera = frame.camera
    see_through = np.array([False, *(bool(_SEE_THROUGH.search(item.category)) for item in scene.objects)])
    for item, points in zip(scene.objects, samples, strict=True):
        inside, pixel, _ = camera.project(points)
        if seen := view.sightings.get(item.id):
            rays = points - camera.position
            shortened = rays * (1 - WALL_DEPTH / np.linalg.norm(rays, axis=1, keepdims=True)).clip(1e-3)
            if walls and walls.blocked(camera.position, shortened, 1).mean() > 0.1:
                seen.visible = 0
        elif see_through[frame.mask.ravel()[pixel[inside]]].any():
            rows, columns = np.divmod(pixel[inside], camera.width)
            box = (int(columns.min()), int(rows.min()), int(columns.max()) + 1, int(rows.max()) + 1)
            view.sightings[item.id] = Sighting(box=box, pixels=1, visible=0, truncation=1 - inside.mean())


def _measured(scene: Scene, view: View, camera: Camera) -> np.ndarray:
    """The view's depth map, at the size of `camera`."""
    depth = read_depth_map(path := scene.folder / str(view.depth))
    (height, width), aspect = depth.shape, view.width / view.height
    if abs(width / height / aspect - 1) > 0.05:
        raise UserError(
            f"{path} is {width}x{height}, so it is not of the {view.width}x{view.height} {view.image}"
        )
    return resized_map(depth, camera)


def observe_boxes(scene: Scene) -> None:
    """Fill in the sightings and the covisibility that `scene` lacks, from depth maps where it has them."""
    floor, frames = scene.floor_height or 0.0, []
    mesh = box_mesh(scene.objects, floor)
    samples = mesh.surface_samples(len(scene.objects), SAMPLES_PER_OBJECT)
    walls = _walls(scene) if any(view.sightings is None for view in scene.views) else None
    for view in scene.views:
        camera = Camera.of(view).at_most(CAST_SIDE)
        if view.depth:
            unseen = scene.objects if view.sightings is None else []
            frame = observe(camera, _measured(scene, view, camera), unseen, floor)
        else:
            frame = Frame(camera, *mesh.depth_and_mask(camera))
        frames.append(frame)
        if view.sightings is None:
            view.sightings = frame.sightings
            if view.sightings is None:
                view.sightings = sightings(frame, list(scene.by_id), samples)
                _mark_doubtful(scene, view, frame, samples, walls)
            view.sightings = {
                id: enlarged(seen, camera, Camera.of(view)) for id, seen in view.sightings.items()
            }
    if scene.covisibility is None:
        scene.covisibility = covisibility(frames)

"""Objects as solid boxes: all that a scene says when it comes without masks."""

import numpy as np

from mvstride.scenes.camera import Camera
from mvstride.scenes.mesh import Mesh
from mvstride.scenes.scene import Scene, SceneObject
from mvstride.scenes.visibility import SAMPLES_PER_OBJECT, Frame, covisibility, sightings

# Rays are cast at no more than this many pixels along an image's longer side.
CAST_SIDE = 320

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


def observe_boxes(scene: Scene) -> None:
    """Fill in the sightings and the covisibility that `scene` lacks."""
    mesh = box_mesh(scene.objects, scene.floor_height or 0.0)
    samples = mesh.surface_samples(len(scene.objects), SAMPLES_PER_OBJECT)
    cameras = [Camera.of(view).at_most(CAST_SIDE) for view in scene.views]
    frames = [Frame(camera, *mesh.depth_and_mask(camera)) for camera in cameras]
    for view, frame in zip(scene.views, frames, strict=True):
        if view.sightings is None:
            view.sightings = sightings(frame, list(scene.by_id), samples)
            across, down = view.width / frame.camera.width, view.height / frame.camera.height
            for seen in view.sightings.values():
                x1, y1, x2, y2 = seen.box
                seen.box = (round(x1 * across), round(y1 * down), round(x2 * across), round(y2 * down))
                seen.pixels = round(seen.pixels * across * down)
    if scene.covisibility is None:
        scene.covisibility = covisibility(frames)

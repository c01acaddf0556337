"""Built-in rooms, whose truth is known, written out as Infinigen and ScanNet++ lay their scenes out."""

import json

import numpy as np
from PIL import Image

from mvstride.scenes.camera import Camera
from mvstride.scenes.rooms.build import RoomSettings, capture_room

FACTORIES = {
    "office chair": "OfficeChair",
    "dining table": "TableDining",
    "painting": "WallArt",
    "door": "PanelDoor",
}


def asset_name(index, item):
    factory = FACTORIES.get(item.category) or "".join(w[0].upper() + w[1:] for w in item.category.split())
    return f"{factory}Factory(7).spawn_asset({index})"


def _local_frame(item):
    """As in Blender: an origin away from the centre, and a scale. Windows face along their own -Y."""
    rotation, size = np.array(item.rotation), np.array(item.size)
    if item.category == "window":
        rotation, size = rotation @ [[0, -1, 0], [-1, 0, 0], [0, 0, -1]], size[[1, 0, 2]]
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = rotation * 2, item.center - rotation @ size / 2
    return matrix.tolist(), [0, 0, 0], (size / 2).tolist()


def _save_packed(path, array):
    rows = np.squeeze(array.reshape(array.shape[0] * array.shape[1], -1))
    values, indices = np.unique(rows, return_inverse=True, axis=0)
    np.savez(path, vals=values, indices=indices, shape=np.array(array.shape))


def write_infinigen(folder, index=0, opengl=False, size=(160, 120), views=5):
    """Object indices differ from view to view, as they may in real output. Returns the room."""
    scale = 2 if opengl else 1
    room = capture_room(
        3,
        index,
        RoomSettings(
            palette="category", width=size[0] * scale, height=size[1] * scale, views=views, draft=True
        ),
    )
    names = [asset_name(number, item) for number, item in enumerate(room.objects)]
    kind = room.regions[0].category.replace(" ", "-")
    names += [f"{kind}_0/0.{part}" for part in ("wall", "floor", "ceiling")]
    for rig, (frame, image) in enumerate(zip(room.frames, room.images, strict=True)):

        def path(kind, suffix, rig=rig):
            (folder / "frames" / kind / "camera_0").mkdir(parents=True, exist_ok=True)
            return folder / "frames" / kind / "camera_0" / f"{kind}_{rig}_0_0012_0{suffix}"

        height = frame.camera.unproject(*np.indices(frame.depth.shape), frame.depth)[..., 2]
        parts = np.where(height < 0.002, 1, np.where(height > 2.54, 2, 0)) + len(room.objects)
        numbers = np.random.default_rng(rig).permutation(len(names)) * 2 + 1
        mask = numbers[np.where(frame.mask > 0, frame.mask.astype(int) - 1, parts)]
        entries = [{"object_index": int(number), "children": []} for number in numbers]
        camera = Camera.resized(frame.camera, *size)
        Image.fromarray(image).resize(size).save(path("Image", ".png"))
        np.savez(path("camview", ".npz"), K=camera.K, T=camera.pose, HW=np.array(size[::-1]))
        np.save(path("Depth", ".npy"), frame.depth)
        if opengl:
            for entry, name, item in zip(entries, names, room.objects + [None] * 3, strict=True):
                matrix, low, high = _local_frame(item) if item else (np.eye(4).tolist(), None, None)
                entry |= {
                    "name": name,
                    "min": low,
                    "max": high,
                    "model_matrices": [matrix],
                    "instance_ids": [[1, 2, 3]],
                }
            _save_packed(path("ObjectSegmentation", ".npz"), mask.astype(np.int32))
            _save_packed(path("InstanceSegmentation", ".npz"), np.broadcast_to([1, 2, 3], (*mask.shape, 3)))
            path("Objects", ".json").write_text(json.dumps(entries))
        else:
            np.save(path("ObjectSegmentation", ".npy"), mask)
            listed = {name: entry | {"type": "MESH"} for name, entry in zip(names, entries, strict=True)}
            path("Objects", ".json").write_text(json.dumps(listed))
    return room


def write_boxes(path, room):
    objects = []
    for number, item in enumerate(room.objects):
        matrix, _, (x, y, z) = _local_frame(item)
        corners = [[a, b, c] for a in (0, x) for b in (0, y) for c in (0, z)]
        entry = {"name": asset_name(number, item), "type": "MESH", "parent": None, "rendered": True}
        objects.append(entry | {"matrix_world": matrix, "bound_box": corners})
    path.write_text(json.dumps({"objects": objects}))

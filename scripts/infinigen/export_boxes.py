"""Write the boxes of an Infinigen scene's meshes, which its default ground truth lacks.

    python export_boxes.py SCENE/coarse/scene.blend SCENE/boxes.json       (in Infinigen's environment)
    blender --background --python export_boxes.py -- SCENE/coarse/scene.blend SCENE/boxes.json

`mvstride scenes infinigen` uses SCENE/boxes.json when it is there. This file needs nothing but Blender.
"""

import argparse
import json
import sys
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import bpy

Point = tuple[float, float]


def floor_outline(floor: Any) -> list[Point]:
    """The corners of the outer loop of edges that belong to one face only; none if that is no simple loop."""
    plan = [
        tuple(round(x, 3) for x in (floor.matrix_world @ vertex.co)[:2]) for vertex in floor.data.vertices
    ]
    faces = Counter(frozenset((plan[a], plan[b])) for face in floor.data.polygons for a, b in face.edge_keys)
    neighbours = defaultdict(set)
    for a, b in (edge for edge, count in faces.items() if count == 1 and len(edge) == 2):
        neighbours[a].add(b)
        neighbours[b].add(a)
    if not neighbours or any(len(ends) != 2 for ends in neighbours.values()):
        return []
    # The least point lies on the outer loop, never on a hole's.
    loop = [min(neighbours)]
    loop.append(min(neighbours[loop[0]]))
    while (following := (neighbours[loop[-1]] - {loop[-2]}).pop()) != loop[0]:
        loop.append(following)
    return [
        (x, y)
        for (px, py), (x, y), (nx, ny) in zip([loop[-1], *loop], loop, [*loop[1:], loop[0]], strict=False)
        if abs((x - px) * (ny - y) - (y - py) * (nx - x)) > 1e-7
    ]


def describe(item: Any) -> dict[str, Any]:
    entry = {
        "name": item.name,
        "type": item.type,
        "parent": item.parent.name if item.parent else None,
        "rendered": not item.hide_render and not all(group.hide_render for group in item.users_collection),
        "matrix_world": [[round(x, 6) for x in row] for row in item.matrix_world],
        "bound_box": [[round(x, 6) for x in corner] for corner in item.bound_box],
    }
    if item.name.endswith(".floor"):
        entry["outline"] = floor_outline(item)
    return entry


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("blend", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args(sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else None)
    if arguments.out.suffix != ".json":
        parser.error(f"{arguments.out} is to be written, so it must end in .json")
    bpy.ops.wm.open_mainfile(filepath=str(arguments.blend.resolve()))
    # Blender does not work out the pose or the modifiers of anything hidden from the viewport.
    for hidable in (*bpy.data.collections, *bpy.data.objects):
        hidable.hide_viewport = hidable.hide_render
    bpy.context.view_layer.update()
    meshes = [describe(item) for item in bpy.data.objects if item.type == "MESH"]
    partial = arguments.out.with_suffix(".partial")
    partial.write_text(json.dumps({"objects": meshes}), encoding="utf-8")
    partial.replace(arguments.out)


if __name__ == "__main__":
    main()

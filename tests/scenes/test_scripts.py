import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from mvstride.scenes.infinigen.files import Catalogue, read_boxes

ROOT = Path(__file__).parents[2]

BLEND = """
import bpy, sys
bpy.ops.mesh.primitive_cube_add(location=(1, 2, 3), rotation=(0, 0, 1.5707963), scale=(1, 0.5, 0.25))
bed = bpy.context.object
bed.name, bed.hide_viewport = "BedFactory(1).spawn_asset(2)", True
bed.modifiers.new("twice as long", "ARRAY")
bpy.data.objects["Cube"].hide_render = True
mesh = bpy.data.meshes.new("floor")
corners = [(0, 0), (2, 0), (4, 0), (0, 2), (2, 2), (4, 2), (0, 3), (2, 3)]
mesh.from_pydata([(x, y, 0) for x, y in corners], [], [(0, 1, 4, 3), (1, 2, 5, 4), (3, 4, 7, 6)])
floor = bpy.data.objects.new("bedroom_0/0.floor", mesh)
floor.location = (10, 0, 0.14)
bpy.context.collection.objects.link(floor)
bpy.ops.wm.save_as_mainfile(filepath=sys.argv[-1])
"""


@pytest.mark.skipif(not shutil.which("blender"), reason="Blender is not installed")
def test_blender_exports_boxes_and_outlines_that_the_reader_takes(tmp_path):
    blender = [shutil.which("blender"), "--background", "--factory-startup", "--python-exit-code", "1"]
    blend, boxes = tmp_path / "my scene.blend", tmp_path / "boxes.json"
    script = ROOT / "scripts" / "infinigen" / "export_boxes.py"
    environment = {"PATH": os.defpath, "HOME": str(tmp_path)}
    subprocess.run([*blender, "--python-expr", BLEND, "--", blend], check=True, env=environment)
    subprocess.run([*blender, "--python", script, "--", blend, boxes], check=True, env=environment)
    catalogue = Catalogue()
    outlines = read_boxes(boxes, catalogue)
    bed = catalogue.placements["BedFactory(1).spawn_asset(2)"]
    assert "Cube" not in catalogue.placements
    assert bed.axes[:, 0] == pytest.approx((0, 1, 0), abs=1e-5)
    assert bed.corners.mean(axis=0) == pytest.approx((1, 3, 3), abs=1e-5)
    assert np.ptp(bed.corners, axis=0) == pytest.approx((1, 4, 0.5), abs=1e-5)
    assert outlines == {"bedroom_0/0.floor": [[10, 0], [10, 3], [12, 3], [12, 2], [14, 2], [14, 0]]}


def test_the_array_script_resumes_and_shows_only_finished_rooms(tmp_path):
    """Infinigen is stood in for by a script that logs its arguments, and fails while a file says so."""
    python, log, out = tmp_path / "python", tmp_path / "log", tmp_path / "my rooms"
    python.write_text(
        f"#!/bin/bash\n[[ -e {tmp_path}/fail && $* == *'[1,0]'* ]] && exit 3\nIFS='|'; echo \"$*\" >> {log}\n"
    )
    python.chmod(0o755)
    environment = os.environ | {"PYTHON": str(python), "SLURM_ARRAY_TASK_ID": "7", "VIEWS": "2"}

    def submit():
        return subprocess.run(
            ["bash", "scripts/infinigen/rooms.sbatch", out], cwd=ROOT, env=environment
        ).returncode

    (tmp_path / "fail").touch()
    assert submit() == 3
    assert not list(out.glob("[!.]*"))
    (tmp_path / "fail").unlink()
    assert submit() == submit() == 0
    assert [path.name for path in out.iterdir()] == ["infinigen-7"]
    coarse, export, *renders = (line.split("|") for line in log.read_text().splitlines())
    assert f"restrict_solving.restrict_parent_rooms={json.dumps(['Kitchen'])}" in coarse
    assert export[-1] == str(out / ".infinigen-7.partial" / "boxes.json")
    assert [call[-2] for call in renders] == [f"execute_tasks.camera_id=[{rig},0]" for rig in (0, 0, 1, 1)]
    assert renders[0][renders[0].index("--input_folder") + 1] == str(out / ".infinigen-7.partial" / "coarse")

"""Where a scan keeps its annotated mesh, and the table of its labels."""

import csv
import os
from pathlib import Path

from mvstride.scenes.captures.annotated_mesh import plain_label
from mvstride.scenes.importing import reading

SYNONYMS = "../../metadata/semantic_benchmark/map_benchmark.csv"  # from the folder of a scan
ANNOTATION = ("scans/mesh_aligned_0.05.ply", "scans/segments.json", "scans/segments_anno.json")


def read_synonyms(scan: Path) -> dict[str, str]:
    """The benchmark's table that gives one name to labels meaning the same, if it was downloaded."""
    path = Path(os.path.normpath(scan / SYNONYMS))
    if not path.exists():
        return {}
    with reading(path), path.open(encoding="utf-8-sig", newline="") as file:
        pairs = [
            (plain_label(row["class"]), plain_label(row["instance_map_to"] or ""))
            for row in csv.DictReader(file)
        ]
    return {label: name for label, name in pairs if name not in ("", "none")}

"""ScanNet's free-text labels: one name for each category, and which categories are labelled in full."""

import csv
import os
import re
from collections.abc import Collection
from pathlib import Path

from mvstride.scenes.captures.annotated_mesh import plain_label
from mvstride.scenes.importing import reading

SYNONYMS = "../../scannetv2-labels.combined.tsv"  # from the folder of a scan
# Furniture and fixtures that stand alone. Smaller things are often left as "object", or as part of what
# they lie on, and a row of cabinets or shelves is cut into objects at will.
_SEPARATE = re.compile(
    r"(chair|table|desk|bed|sofa|couch|stool|bench|ottoman|nightstand|dresser|wardrobe|toilet|sink|bathtub"
    r"|refrigerator|fridge|stove|oven|microwave|dishwasher|washing machine|dryer|TV|monitor|piano|fireplace"
    r"|whiteboard|blackboard|printer|copier|radiator|trash can)$"
)


def read_synonyms(scan: Path) -> dict[str, str]:
    """The label table's name for each raw label, if it was downloaded."""
    path = Path(os.path.normpath(scan / SYNONYMS))
    if not path.exists():
        return {}
    with reading(path), path.open(encoding="utf-8-sig", newline="") as file:
        rows = csv.DictReader(file, delimiter="\t")
        pairs = [(plain_label(row["raw_category"]), plain_label(row["category"])) for row in rows]
    # A plural stays one: it marks an object that is really several.
    return {label: name for label, name in pairs if name and label != f"{name}s"}


def complete_categories(categories: Collection[str]) -> list[str]:
    """One object called "chairs" or "stack of chairs" makes every count of chairs wrong."""
    grouped = {
        kind[0]
        for name in categories
        if (kind := _SEPARATE.search(re.sub(r"(?<=ch)es$|s$", "", name))) and name.endswith("s")
    }
    return sorted(
        {name for name in categories if (kind := _SEPARATE.search(name)) and kind[0] not in grouped}
    )

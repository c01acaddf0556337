"""Sweet Home 3D's furniture libraries: zip files of OBJ models, each with a catalogue of sizes and creators.

`sweethome3d.csv` chooses among the models of release 1.8, and gives each a category and a front. Its `file`
is the model's path in a library, and a size there replaces the catalogue's.
"""

import re
from collections import defaultdict
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from mvstride.errors import UserError
from mvstride.scenes.rooms.furnished.table import Row, read_table

SUFFIX = ".sh3f"
SELECTION = Path(__file__).with_name("sweethome3d.csv")
SOURCE = "https://www.sweethome3d.com/importModels.jsp"
# By the folder that a library keeps its models in.
LICENSES = {
    "blendswap-cc-0": "https://creativecommons.org/publicdomain/zero/1.0/",
    "blendswap-cc-by": "https://creativecommons.org/licenses/by/3.0/",
    "scopia": "https://creativecommons.org/licenses/by/3.0/",
    "katorlegaz": "https://creativecommons.org/licenses/by/3.0/us/",
    "reallusion": "https://creativecommons.org/licenses/by/3.0/us/",
}
SIDES = ("width", "depth", "height")


def _catalogue(archive: Path) -> dict[str, dict[str, str]]:
    """Each model's properties, by its path in the archive."""
    try:
        with ZipFile(archive) as files:
            text = files.read("PluginFurnitureCatalog.properties").decode("unicode_escape")
    except (OSError, BadZipFile, KeyError) as error:
        raise UserError(f"{archive} is no Sweet Home 3D furniture library: {error}") from None
    models = defaultdict[str, dict[str, str]](dict)
    for key, number, value in re.findall(r"^(\w+)#(\d+)=(.*)$", text, re.MULTILINE):
        models[number][key] = value.strip()
    return {model["model"].lstrip("/"): model for model in models.values() if "model" in model}


def read_libraries(archives: list[Path]) -> dict[Row, Path]:
    """The chosen models that these archives hold, each with its archive."""
    known = {file: (path, model) for path in archives for file, model in _catalogue(path).items()}
    found = {}
    for row in read_table(SELECTION):
        if row.file not in known:
            continue
        archive, model = known[row.file]
        sizes = {side: float(model[side]) / 100 for side in SIDES}
        given = {side: getattr(row, side) for side in SIDES if getattr(row, side)}
        scale = next((length / sizes[side] for side, length in given.items()), 1)
        facts = {side: length * scale for side, length in sizes.items()} | given
        facts |= {"title": model["name"], "author": model["creator"], "source": SOURCE}
        facts["license"] = LICENSES[row.file.partition("/")[0]]
        if "modelRotation" in model:
            facts["rotation"] = tuple(map(float, model["modelRotation"].split()))
        found[row.model_copy(update=facts)] = archive
    return found

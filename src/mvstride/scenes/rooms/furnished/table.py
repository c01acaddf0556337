"""assets.csv: which model files a library has, what each is, how large it is and which way it faces."""

import csv
import io
import re
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from mvstride.errors import UserError
from mvstride.scenes.box import LARGEST_SIDE
from mvstride.scenes.scene import Name
from mvstride.settings import Settings, validate

TABLE_FILE = "assets.csv"


def _axis(text: str) -> str:
    """A spreadsheet needs an apostrophe before a sign, or it sees a formula."""
    return text.lower().lstrip("'+").replace("\N{MINUS SIGN}", "-").replace("\N{EN DASH}", "-")


def _metres(text: str) -> float:
    if not (found := re.fullmatch(r"(\d*[.,]?\d+(?:e[-+]?\d+)?) ?(mm|cm|m|)", text.lower())):
        raise ValueError(f"'{text}' is no length: write metres, such as 0.85, or 85 cm")
    length = float(found[1].replace(",", ".")) / {"mm": 1000, "cm": 100}.get(found[2], 1)
    if not 0 < length <= LARGEST_SIDE:
        raise ValueError(
            f"{length:g} m is no size for a thing in a room: write metres, such as 0.85, or 85 cm"
        )
    return length


def _category(text: str) -> str:
    """One spelling for each, or the same kind would be counted as two."""
    return re.sub(r"\btv\b", "TV", " ".join(text.replace("_", " ").lower().split()))


Axis = Annotated[Literal["x", "-x", "y", "-y", "z", "-z"], BeforeValidator(_axis)]
Metres = Annotated[float, BeforeValidator(_metres)]
Place = Literal["floor", "surface", "wall", "ceiling"]


class Row(Settings):
    """One model. The axes are those of its file."""

    model_config = ConfigDict(frozen=True)

    file: Annotated[str, BeforeValidator(lambda text: text.replace("\\", "/"))]
    category: Annotated[Name, BeforeValidator(_category)]
    width: Metres | None = None
    depth: Metres | None = None
    height: Metres | None = None
    front: Axis | None = None
    up: Axis = "y"
    place: Annotated[Place, BeforeValidator(str.lower)] | None = None
    style: str = ""
    title: str = ""
    author: str = ""
    license: str = ""
    source: str = ""
    rotation: tuple[float, ...] = Field(default=(1, 0, 0, 0, 1, 0, 0, 0, 1), min_length=9, max_length=9)
    """A matrix, row by row, that is applied first. Sweet Home 3D's catalogues have one; no column does."""

    @model_validator(mode="after")
    def _front_is_level(self) -> Self:
        if self.front and self.front[-1] == self.up[-1]:
            raise ValueError(f"front is {self.front}, but up is {self.up}: if the file has Z up, set up to z")
        return self


COLUMNS = [name for name in Row.model_fields if name != "rotation"]


def read_table(path: Path) -> list[Row]:
    """The rows under the first line that names the columns `file` and `category`."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UserError(f'{path} is not UTF-8: save it as "CSV UTF-8"') from None
    for delimiter in ",;\t|":
        lines = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            numbered = [(lines.line_num, [cell.strip() for cell in cells]) for cells in lines]
        except csv.Error as error:
            raise UserError(f"{path}, line {lines.line_num}: {error}") from None
        for index, (_, cells) in enumerate(numbered):
            if {"file", "category"} <= {*(header := [cell.lower() for cell in cells])}:
                return _rows(path, header, numbered[index + 1 :])
    raise UserError(f"{path} needs a line that names its columns, of which file and category are required")


def _rows(path: Path, header: list[str], lines: list[tuple[int, list[str]]]) -> list[Row]:
    header = ["license" if name == "licence" else name for name in header]
    if with_unit := next(
        (name for name in header if re.match(r"(width|depth|height)\W*_?[cm]?m\b", name)), None
    ):
        raise UserError(f"{path}: name the column '{with_unit}' without a unit, and write metres or 85 cm")
    for name in filter(None, header):  # Any other column is the user's own.
        if name not in COLUMNS and (meant := get_close_matches(name, {*COLUMNS} - {*header}, 1, 0.75)):
            raise UserError(f"{path}: unknown column '{name}'; did you mean '{meant[0]}'?")
        if name in COLUMNS and header.count(name) > 1:
            raise UserError(f"{path} has two columns named {name}")
    rows = []
    for number, cells in lines:
        if not any(cells) or cells[0].startswith("#") or [cell.lower() for cell in cells] == header:
            continue
        if any(cells[len(header) :]):
            raise UserError(f"{path}, line {number} has more cells than columns: put quotes round a comma")
        values: dict[str, Any] = {
            name: cell
            for name, cell in zip(header, cells, strict=False)
            if name in COLUMNS and cell and (name, cell.lower()) != ("front", "none")
        }
        rows.append(validate(Row, values, f"{path}, line {number}"))
    if not rows:
        raise UserError(f"{path} lists no model")
    return rows

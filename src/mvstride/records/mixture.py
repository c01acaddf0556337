"""Mixture files: which rows of which files a run reads."""

import glob
import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, field_validator, model_validator

from mvstride.errors import UserError
from mvstride.processes import Workers
from mvstride.records.fields import UNREADABLE, as_text, count_rows, read_field, require_columns
from mvstride.records.formats.columns import Columns
from mvstride.records.formats.files import SUFFIXES
from mvstride.records.formats.values import joined
from mvstride.scene_ids import room_of, video_of
from mvstride.settings import Settings, load_settings

Value = bool | int | float | str
Column = Literal[
    "id",
    "messages",
    "system",
    "query",
    "response",
    "solution",
    "images",
    "videos",
    "target_image",
    "target_depth",
    "options",
    "reasoning",
    "loss_scale",
    "video_start",
    "video_end",
    "nframes",
    "fps",
    "sample_fps",
    "ignore",
]
Paths = Annotated[list[str], BeforeValidator(lambda value: joined([value]))]

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_MIXTURE_SUFFIXES = (".yaml", ".yml")
_SCENE_SOURCES = {"rooms", "infinigen", "arkitscenes", "scannet", "scannetpp", "colmap"}


class Source(Settings):
    path: str = Field(min_length=1)  # a data file, a pattern such as shards/*.parquet, a mixture or a hub id
    name: str | None = None
    count: int | None = Field(default=None, ge=0)
    fraction: float | None = Field(default=None, ge=0, le=100)  # above 1, records repeat
    max_count: int | None = Field(default=None, gt=0)
    loss_weight: float = Field(default=1, ge=0)  # those of nested mixtures multiply
    filter: dict[str, Value | list[Value]] = Field(default_factory=dict)
    exclude: dict[str, Value | list[Value]] = Field(default_factory=dict)
    order_by: str | None = Field(default=None, min_length=1)  # a numeric field, trained on in ascending order
    exclude_scenes_of: Paths = Field(default=[])  # data files, such as the generated test.jsonl
    exclude_overlap_with: Paths = Field(default=[])  # data files whose scenes and pictures are left out
    system_prompt: str | None = None
    image_root: str | None = None
    columns: dict[Column, str | list[str]] = Field(default_factory=dict)
    shuffle_options: bool = False
    reply_with_solution: bool = False  # lets SFT train on records made for GRPO
    subset: str | None = None  # of a hub dataset, like `split`
    split: str | None = None

    @field_validator("count", "fraction", "max_count", "loss_weight", mode="before")
    @classmethod
    def _number(cls, value: Any) -> Any:
        if isinstance(value, bool):
            raise ValueError("must be a number")
        is_exponent = isinstance(value, str) and re.fullmatch(r"[\d.]+e\d+", value)  # text to YAML
        return float(value) if is_exponent else value

    @model_validator(mode="after")
    def _one_amount(self) -> Self:
        if self.count is not None and self.fraction is not None:
            raise ValueError("set count or fraction, not both")
        for name, column in self.columns.items():
            if isinstance(column, list) and name not in ("images", "videos", "options", "ignore"):
                raise ValueError(f"columns: {name} takes one column, not a list")
        return self


class Mixture(Settings):
    sources: list[Source] = Field(min_length=1)


@dataclass(frozen=True, eq=False)
class Selection:
    """Rows of one file, and how to read them."""

    source: str
    path: Path
    rows: np.ndarray  # numbers from 0, ascending; a repeated record's is repeated
    system_prompt: str
    image_root: Path | None
    columns: Columns = field(default_factory=dict)
    reply_with_solution: bool = False
    shuffle_options: bool = False
    held_out: tuple[Path, ...] = ()
    loss_weight: float = 1.0
    order_by: str = ""


def _hub_files(source: Source) -> list[Path]:
    """The Arrow files of a hub dataset, in the cache of `datasets`, which runs no remote code."""
    import datasets

    try:
        dataset = datasets.load_dataset(source.path, source.subset, split=source.split or "train")
    except Exception as error:  # of many kinds: the network, access, the dataset's own files
        cause = str(error).partition("\n")[0]
        raise UserError(f"{source.path} is no file here, and the hub gave no such dataset: {cause}") from None
    return [Path(file["filename"]) for file in dataset.cache_files]


def _files(source: Source, folder: Path) -> list[Path]:
    path = folder / Path(source.path).expanduser()
    is_named_file = path.name.lower().endswith(SUFFIXES + _MIXTURE_SUFFIXES)
    if _HUB_ID.fullmatch(source.path) and not is_named_file and not path.parent.exists():
        if source.split and not re.fullmatch(r"[\w.]+", source.split):
            raise UserError(
                f"split '{source.split}' must be a plain name; take a part with count or fraction"
            )
        return _hub_files(source)
    if source.subset or source.split:
        raise UserError(f"subset and split apply to a hub dataset, and {source.path} is not one")
    if path.is_dir():
        raise UserError(f"{path} is a folder; name a file in it, or a pattern such as {path}/train-*.parquet")
    if path.exists():
        return [path]
    names = glob.glob(str(Path(source.path).expanduser()), root_dir=folder, recursive=True)  # noqa: PTH207
    if not names:
        raise UserError(f"{path} does not exist")
    return [folder / name for name in sorted(names) if not name.endswith("dataset_info.json")]


def _narrowed(
    selections: list[Selection], name: str, is_listed: Callable[[str], bool], keep: bool, workers: Workers
) -> tuple[list[Selection], set[str]]:
    """The rows whose field `name` is (or is not) listed, and all values of it in their files."""
    narrowed, seen = [], set()
    for selection in selections:
        found = read_field(selection.path, name, workers)
        seen.update(found.values)
        codes = found.codes[selection.rows]
        matches = np.isin(codes, [code for code, value in enumerate(found.values) if is_listed(value)])
        stays = (matches == keep) | (codes == UNREADABLE)  # an unreadable row stays, to be reported
        narrowed.append(replace(selection, rows=selection.rows[stays]))
    return narrowed, seen


def _resolved(paths: list[str], folder: Path) -> list[Path]:
    return [(folder / Path(path).expanduser()).resolve() for path in paths]


def _filtered(selections: list[Selection], source: Source, folder: Path, workers: Workers) -> list[Selection]:
    for keep, conditions in ((True, source.filter), (False, source.exclude)):
        for name, listed in conditions.items():
            values = {as_text(value) for value in (listed if isinstance(listed, list) else [listed])}
            selections, seen = _narrowed(selections, name, values.__contains__, keep, workers)
            if name == "source" and values & seen:  # few datasets have scenes of every source
                values -= _SCENE_SOURCES
            if unseen := values - seen:  # a misspelt value would quietly change an ablation
                raise UserError(f"no record has {name}: {min(unseen)}; the values are {sorted(seen)[:20]}")
    rooms: set[str] = set()
    for path in _resolved(source.exclude_scenes_of, folder):
        if not (scenes := read_field(path, "scene", workers).values):
            raise UserError(
                f"exclude_scenes_of: no row of {path} names its scene, so nothing would be left out"
            )
        rooms.update(map(room_of, scenes))
    if rooms:
        _, scenes_here = _narrowed(selections, "scene", lambda _: True, True, workers)
        rooms |= {room_of(scene) for scene in scenes_here if video_of(scene) in rooms}
        selections, _ = _narrowed(selections, "scene", lambda scene: room_of(scene) in rooms, False, workers)
    return selections


def _is_number(text: str) -> bool:
    with suppress(ValueError):
        return math.isfinite(float(text))
    return False


def _ordered(selections: list[Selection], name: str | None, workers: Workers) -> list[Selection]:
    """In nested mixtures the innermost `order_by` wins."""
    if not name:
        return selections
    unordered = [s for s in selections if len(s.rows) and not s.order_by and not name.isdecimal()]
    values: set[str] = set()
    for selection in unordered:
        found = read_field(selection.path, name, workers)
        values.update(found.values[code] for code in np.unique(found.codes[selection.rows]) if code >= 0)
    if unordered and not values:
        raise UserError(f"order_by: no record has {name}")
    if words := [value for value in values if not _is_number(value)]:
        raise UserError(f"order_by needs numbers, but a record has {name}: {min(words)}")
    return [replace(selection, order_by=selection.order_by or name) for selection in selections]


def _sampled(selections: list[Selection], source: Source, seed: int) -> list[Selection]:
    """A smaller sample is part of a larger one, and no source's sample depends on another's, or on paths."""
    available = sum(len(selection.rows) for selection in selections)
    if not available:
        raise UserError(
            f"{source.path} has no records" + " that pass" * bool(source.filter or source.exclude)
        )
    if source.count is not None and source.count > available:
        raise UserError(f"count is {source.count:,}, but there are {available:,}; a fraction above 1 repeats")
    wanted = source.count or max(1, round((source.fraction or 1) * available))
    wanted = min(wanted, source.max_count or wanted)
    if wanted == available:
        return selections
    times = np.full(available, wanted // available)
    random = np.random.RandomState([seed % 2**32, available])  # NumPy keeps this stream the same for ever
    times[random.permutation(available)[: wanted % available]] += 1
    shares = np.split(times, np.cumsum([len(selection.rows) for selection in selections])[:-1])
    return [replace(s, rows=np.repeat(s.rows, share)) for s, share in zip(selections, shares, strict=True)]


class _SourceErrors(UserError):
    """Problems that already name their mixture file and source."""


def _select(
    source: Source,
    folder: Path,
    given: dict[str, Any],
    parents: tuple[Path, ...],
    seed: int,
    workers: Workers,
) -> list[Selection]:
    if source.count == 0 or source.fraction == 0:
        return []
    given = given | {"columns": given["columns"] | source.columns}
    given["held_out"] += tuple(_resolved(source.exclude_overlap_with, folder))
    given["loss_weight"] *= source.loss_weight
    given["shuffle_options"] |= source.shuffle_options
    if source.system_prompt is not None:
        given["system_prompt"] = source.system_prompt
    if source.reply_with_solution:
        given["reply_with_solution"] = True
    if source.image_root is not None:
        given["image_root"] = folder / Path(source.image_root).expanduser()
    selections, problems = [], []
    for path in _files(source, folder):
        path = path.parent.resolve() / path.name
        if not path.name.lower().endswith(_MIXTURE_SUFFIXES):
            selections.append(
                Selection(source.name or source.path, path, np.arange(count_rows(path)), **given)
            )
            continue
        if path.resolve() in parents:
            raise UserError(f"{path} includes itself")
        for inner in load_settings(Mixture, path).sources:
            try:
                selections += _select(inner, path.parent, given, (*parents, path.resolve()), seed, workers)
            except _SourceErrors as error:
                problems.append(str(error))
            except UserError as error:
                problems.append(f"{path}, source {inner.name or inner.path}: {error}")
    if problems:
        raise _SourceErrors("\n".join(problems))
    if named := joined(column for name, column in source.columns.items() if name != "ignore"):
        require_columns([selection.path for selection in selections], set(named))
    selections = _filtered(selections, source, folder, workers)
    return _sampled(_ordered(selections, source.order_by, workers), source, seed)


def select(
    data: str | Path, image_root: str | Path | None, system_prompt: str, seed: int, workers: Workers
) -> list[Selection]:
    """The rows that `data` stands for. A source's own system prompt and image root replace the given ones."""
    if not str(data).strip():
        raise UserError("no data is named")
    given: dict[str, Any] = {
        "system_prompt": system_prompt,
        "image_root": Path(image_root) if image_root else None,
        "columns": {},
        "held_out": (),
        "loss_weight": 1.0,
        "shuffle_options": False,
    }
    selections = _select(Source(path=str(data)), Path(), given, (), seed, workers)
    return [selection for selection in selections if len(selection.rows)]

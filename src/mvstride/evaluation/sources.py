"""Finding a benchmark's rows, images and videos: on the hub, or in a local copy, zipped or not."""

import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

from mvstride.errors import UserError
from mvstride.evaluation.vlmevalkit import read_tsv
from mvstride.files import staged
from mvstride.inference.journal import lock
from mvstride.records.cache_folder import cache_folder, files_digest
from mvstride.records.formats.files import read_rows
from mvstride.records.formats.references import MediaResolver, unwrap
from mvstride.records.formats.values import joined
from mvstride.records.record import Image, Video

Marks = Literal["text", "drawn"]

EVERY_FRAME = (("fps", 1000.0),)
"""A video's `sampling` that takes as many frames as `max_video_frames` allows, however short it is."""
CARD = "README.md"


@dataclass(frozen=True)
class BenchmarkFiles:
    """Where a benchmark's data is."""

    hub_id: str | None
    """Its dataset on the hub, if it has one."""
    files: tuple[str, ...]
    """Glob patterns within a copy of the data. The first that matches gives the files of rows."""
    archives: tuple[str, ...] = ()
    """Patterns of zip files that hold images or rows."""
    revision: str | None = None
    folder: Path | None = None
    """The copy to read where there is no hub id and the user names none. By default, a user's file's own."""
    vlmevalkit: bool = False
    """Whether its .tsv and .csv files have VLMEvalKit's layout, with the images in base64."""
    companions: tuple[str, ...] = ()
    """Patterns of further files that its reader opens."""
    configs: tuple[str, ...] = ()
    """The dataset's configurations that hold the rows. Files that its card lists for them come first."""

    def __post_init__(self) -> None:
        for name in ("files", "archives", "companions", "configs"):
            if isinstance(pattern := getattr(self, name), str):
                object.__setattr__(self, name, (pattern,))


class Ids:
    """Each row's own id, or its zero-based number. A repeated id becomes `id~2`, `id~3` and so on."""

    def __init__(self) -> None:
        self._seen: Counter[str] = Counter()
        self._rows = 0

    def __call__(self, own: Any) -> str:
        own = int(own) if isinstance(own, float) and own.is_integer() else own
        name = str(self._rows if own is None else own)
        self._rows += 1
        self._seen[name] += 1
        return name if self._seen[name] == 1 else f"{name}~{self._seen[name]}"


def _listed_in_card(folder: Path, configs: Sequence[str]) -> list[str]:
    """The patterns of these configurations' files, by the metadata of the dataset's card."""
    if not configs or not (folder / CARD).exists():
        return []
    from huggingface_hub import metadata_load

    listed = {c["config_name"]: c for c in (metadata_load(folder / CARD) or {}).get("configs", ())}
    entries = joined(listed[name].get("data_files") for name in configs if name in listed)
    return joined(entry["path"] if isinstance(entry, dict) else entry for entry in entries)


def download(layout: BenchmarkFiles, *, images: bool) -> Path:
    """The folder of the benchmark's files in the hub's cache."""
    from huggingface_hub import snapshot_download

    if not layout.hub_id:
        raise UserError("this benchmark is not on the hub: name its file")
    fetch = partial(snapshot_download, layout.hub_id, repo_type="dataset", revision=layout.revision)

    def fetched(*patterns: str) -> Path:
        try:
            return Path(str(fetch(allow_patterns=list(patterns))))
        except Exception as error:  # The hub client's errors have no common base.
            cause = str(error).strip().splitlines()[0]
            raise UserError(f"cannot fetch {layout.hub_id}: {cause}\nName a local copy instead.") from None

    listed = _listed_in_card(fetched(CARD), layout.configs) if layout.configs else []
    beside = (*layout.companions, *(layout.archives if images else ()))
    for patterns in filter(None, (listed, *([pattern] for pattern in layout.files))):
        if any((folder := fetched(*patterns, *beside)).glob(patterns[0])):
            return folder
    return fetched(*layout.archives)  # The rows may themselves be inside an archive.


def unpacked(archive: Path) -> Path:
    """The archive's contents, unpacked once into the cache, since its own folder may be read-only."""
    stamp = files_digest([archive])
    folder = cache_folder("benchmarks") / f"{archive.stem}-{stamp[:16]}"
    with lock(folder):
        if not (folder / "contents").exists():
            try:
                with zipfile.ZipFile(archive) as contents, staged(folder / "contents") as target:
                    target.mkdir()
                    contents.extractall(target)
            except zipfile.BadZipFile as error:
                raise UserError(f"cannot unpack {archive}: {error}") from None
    return folder / "contents"


class BenchmarkSource:
    """The rows and images that a benchmark's `read` is given. Without `images`, no picture is looked for."""

    def __init__(
        self,
        layout: BenchmarkFiles,
        location: Path | None,
        *,
        images: bool = True,
        image_root: Path | None = None,
        marks: Marks = "text",
    ) -> None:
        self.layout, self.with_images, self.image_root, self.marks = layout, images, image_root, marks
        location = location or (None if layout.hub_id else layout.folder)
        self.location = Path(location or download(layout, images=images)).absolute()
        self.files = self._find_files()
        self.where = ""
        """The row being read, for error messages. Empty between rows, where errors name their own line."""
        self.id = Ids()
        """Call it once for each question, with the row's own id or None."""

    def _find_files(self) -> list[Path]:
        if not self.location.exists():
            raise UserError(f"{self.location} does not exist")
        if self.location.is_file() and self.location.suffix.lower() != ".zip":
            return [self.location]
        for folder in self._folders():
            listed = _listed_in_card(folder, self.layout.configs)
            if found := [path for pattern in listed for path in sorted(folder.glob(pattern))]:
                return found
            for pattern in self.layout.files:
                # A copy may sit one folder down, as it does after unzipping.
                if found := sorted(folder.glob(pattern)) or sorted(folder.glob(f"*/{pattern}")):
                    if len({path.parents[pattern.count("/")] for path in found}) > 1:
                        raise UserError(f"{folder} holds several copies, such as {found[0]}; name one")
                    return found
        raise UserError(f"{self.location} holds none of {', '.join(self.layout.files)}; name the file itself")

    def _folders(self) -> Iterator[Path]:
        """The copy's folder, then its archives, each unpacked only if it is reached."""
        if self.location.is_file() and self.location.suffix.lower() == ".zip":
            yield unpacked(self.location)
            return
        folder = self.location if self.location.is_dir() else self.location.parent
        yield folder
        for pattern in self.layout.archives:
            yield from map(unpacked, sorted(folder.glob(pattern)))

    def rows(self) -> Iterator[dict[str, Any]]:
        """The rows of every file (JSON, JSON lines, Parquet, CSV or TSV), without their empty cells."""
        for path in self.files:
            is_tsv = self.layout.vlmevalkit and path.suffix.lower() in (".tsv", ".csv")
            for line, row in read_tsv(path, images=self.with_images) if is_tsv else read_rows(path):
                self.where = f"{path}:{line}"
                yield {key: value for key, value in row.items() if value is not None}
                self.where = ""

    def images(self, row: dict[str, Any], *columns: str) -> list[Image]:
        """The pictures in the first of `columns` that the row has, or in "images"."""
        if not self.with_images:
            return []
        values = next((row[column] for column in ("images", *columns) if column in row), None)
        if not values:
            raise UserError("it has no image; this file can be scored, but not shown to a model")
        return [self._image(value) for value in (values if isinstance(values, list) else [values])]

    def video(self, path: str) -> list[Video]:
        """The video at this relative path, alone in a list."""
        return [Video(self._find(path, "video"), sampling=EVERY_FRAME)] if self.with_images else []

    def _image(self, value: Any) -> Image:
        value = unwrap(value)
        image = MediaResolver(self.files[0].parent).image(value)
        return Image(self._find(value, "image")) if isinstance(image.source, str) else image

    @cached_property
    def _archives(self) -> list[Path]:
        return list(self._folders())

    def _roots(self) -> Iterator[Path]:
        if self.image_root:
            yield self.image_root
        else:
            yield from self.files[0].parents[:2]
            yield from self._archives

    def _find(self, name: str, kind: str) -> str:
        """Makers' paths may start with the dataset's name, which a copy's folder need not have."""
        whole = name.replace("\\", "/")
        within = whole.removeprefix(f"{Path(self.layout.hub_id).name}/") if self.layout.hub_id else whole
        for root in self._roots():
            for path in (root / whole, root / within):
                if path.is_file():
                    return str(path.absolute())
        searched = f"in {self.image_root}" if self.image_root else f"in or beside {self.files[0].parent}"
        raise UserError(f"its {kind} {name} is not {searched}; see --image-root")

"""Where depth maps come from: a generation head, a pretrained metric depth model, or stored files."""

import gc
import json
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import PIL.Image

from mvstride.errors import UserError
from mvstride.models import location
from mvstride.provenance import digest
from mvstride.records.cache_folder import cache_folder, code_version, files_digest, writing
from mvstride.records.media.depth import load_depth
from mvstride.records.media.io import digest_of, file_stamp
from mvstride.records.media.loading import probe
from mvstride.records.record import Image, Record

if TYPE_CHECKING:
    from mvstride.models.policy import Policy

MEMORY_BYTES = 512 << 20
LONGEST_SIDE = 1024
"""Of a predicted map. No model sees more detail, and a photograph's map would take tens of megabytes."""
BATCH = 64
DEPTH_SUFFIXES = (".png", ".npy", ".tif", ".tiff")

_NO_DEPTH = np.zeros((1, 1), np.float32)


def first_image(record: Record) -> Image | None:
    """Without its markers, which are not part of the scene."""
    return next((replace(part, markers=()) for part in record.media if isinstance(part, Image)), None)


def resized(depth: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The map at this width and height. No hole is blended into the depths around it."""
    if depth.shape[::-1] == size:
        return depth
    blend = PIL.Image.Resampling.BILINEAR if depth.min() > 0 else PIL.Image.Resampling.NEAREST
    return np.asarray(PIL.Image.fromarray(depth.astype(np.float32)).resize(size, blend))


class DepthProvider(ABC):
    name: str
    identity: Any
    """Equal for two providers only if their maps may be mixed."""

    def __init__(self, name: str, identity: Any) -> None:
        self.name, self.identity = name, identity
        self._memory: OrderedDict[str, np.ndarray] = OrderedDict()
        self._bytes = 0

    @abstractmethod
    def key(self, record: Record, image: Image) -> str:
        """A key for this record's map, among the provider's. Raises `UserError` if there can be none."""

    @abstractmethod
    def _make(self, wanted: dict[str, tuple[Record, Image]]) -> Iterator[tuple[str, np.ndarray]]: ...

    def depths(self, records: Sequence[Record]) -> list[np.ndarray]:
        """Read-only metres of each probed record's first image; 0 is a hole, and so is a missing image."""
        keys, found, wanted = [], {"": _NO_DEPTH}, {}
        for record in records:
            image = first_image(probe(record))
            keys.append(key := self.key(record, image) if image else "")
            if key in self._memory:
                self._memory.move_to_end(key)
                found[key] = self._memory[key]
            elif image:
                wanted[key] = record, image
        for key, depth in self._make(wanted):
            depth.flags.writeable = False
            found[key] = self._memory[key] = depth
            self._bytes += depth.nbytes
            while self._bytes > MEMORY_BYTES:
                self._bytes -= self._memory.popitem(last=False)[1].nbytes
        return [found[key] for key in keys]

    def content(self, records: Iterable[Record]) -> Any:
        """Differs whenever the maps of these probed records could, given their images."""
        return self.identity

    def share(self, policy: "Policy") -> None:  # noqa: B027 (only a head has a backbone)
        """Use this live copy of the provider's model, in place of loading another.

        Its weights and image budget must be unchanged, since its maps are cached as the folder's.
        """

    def prepare(self, records: Sequence[Record]) -> None:  # noqa: B027 (only models take memory)
        """Load now whatever these probed records may need, before a sampler takes the memory that is free."""

    def close(self) -> None:  # noqa: B027 (only models have something to free)
        """Free the weights. Cached maps stay, and a later miss loads the weights again."""


class StoredDepth(DepthProvider):
    """Each record's `meta.depth`, or one file for every record."""

    def __init__(self, file: Path | None = None) -> None:
        super().__init__(str(file or "stored"), "stored")
        self._file = file
        self._digests: dict[tuple[str, tuple[int, ...]], str] = {}

    def _source(self, record: Record, image: Image) -> tuple[str, float | None]:
        if self._file:
            return str(self._file.absolute()), None
        name, scale = record.meta.get("depth"), record.meta.get("depth_scale")
        if not isinstance(name, str) or not (isinstance(image.source, str) or Path(name).is_absolute()):
            raise UserError(
                f"record {record.id} has no meta.depth beside an image file; choose another depth"
            )
        if scale is not None and not (isinstance(scale, int | float) and scale > 0):
            raise UserError(f"record {record.id}: meta.depth_scale must be the stored units in a metre")
        return str(Path(image.source).parent / name) if isinstance(image.source, str) else name, scale

    def key(self, record: Record, image: Image) -> str:
        path, scale = self._source(record, image)
        if not Path(path).is_file():
            raise UserError(f"record {record.id}: its depth map {path} does not exist")
        if (version := (path, file_stamp(path))) not in self._digests:
            self._digests[version] = digest_of(Path(path).read_bytes())
        return f"{self._digests[version]} {scale} {image.size}"

    def content(self, records: Iterable[Record]) -> str:
        sources = [self._source(record, image) for record in records if (image := first_image(record))]
        paths = list(dict.fromkeys(path for path, _ in sources))
        try:
            maps = files_digest(list(map(Path, paths)))
        except FileNotFoundError as error:
            raise UserError(f"the depth map {error.filename} does not exist") from None
        numbers = {path: number for number, path in enumerate(paths)}
        return digest([maps, [(numbers[path], scale) for path, scale in sources]])

    def _make(self, wanted: dict[str, tuple[Record, Image]]) -> Iterator[tuple[str, np.ndarray]]:
        for key, (record, image) in wanted.items():
            path, scale = self._source(record, image)
            depth = load_depth(path, scale)
            (height, width), (across, down) = depth.shape, image.size
            if abs(width * down / across - height) > max(1, 0.02 * height):
                raise UserError(f"the depth map {path} is {width}x{height}, unlike its {across}x{down} image")
            yield key, depth


class PredictedDepth(DepthProvider):
    """A model's maps, kept on disk too. Each file appears whole, so any number of ranks can share them."""

    def __init__(self, name: str, folder: Path) -> None:
        super().__init__(name, location.model_digests(folder))
        self.folder = folder
        self._policy: Policy | None = None
        self._model: Any = None

    def key(self, record: Record, image: Image) -> str:
        return image.digest

    def _cache(self) -> Path:
        return cache_folder(f"depth/{digest([self.identity, code_version(__name__)])}")

    def prepare(self, records: Sequence[Record]) -> None:
        folder, images = self._cache(), filter(None, map(first_image, records))
        if not all((folder / f"{image.digest}.npy").exists() for image in images):
            _ = self.model

    @property
    def model(self) -> Any:
        """An `ImageGenerator` or a `MetricModel`, loaded now if need be."""
        if self._model is None and location.has_head(self.folder):
            from mvstride.geoug.head.image_generator import ImageGenerator

            self._model = ImageGenerator(self.folder, policy=self._policy)
        elif self._model is None:
            from mvstride.geoug.pretrained import MetricModel

            self._model = MetricModel(self.folder, map_size)
        return self._model

    def _make(self, wanted: dict[str, tuple[Record, Image]]) -> Iterator[tuple[str, np.ndarray]]:
        folder, missing = self._cache(), []
        for key, (_, image) in wanted.items():
            try:
                yield key, np.load(folder / f"{key}.npy")
            except (OSError, ValueError, EOFError):
                missing.append(image)
        for start in range(0, len(missing), BATCH):
            batch = missing[start : start + BATCH]
            for image, depth in zip(batch, self.model.depths(batch), strict=True):
                depth = np.where(np.isfinite(depth) & (depth > 0), depth, 0).astype(np.float32)
                depth = resized(depth, map_size(image.size))
                with writing(folder / f"{image.digest}.npy") as partial, partial.open("wb") as file:
                    np.save(file, depth)
                yield image.digest, depth

    def share(self, policy: "Policy") -> None:
        self._policy = policy

    def close(self) -> None:
        if self._model is not None:
            import torch

            self._model = None
            gc.collect()  # A model has reference cycles, so dropping it does not free its weights.
            torch.cuda.empty_cache()


def map_size(size: tuple[int, int]) -> tuple[int, int]:
    scale = min(1, LONGEST_SIDE / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _refuse_unless_metric(name: str, folder: Path) -> None:
    """Relative depth has no scale and is often inverted, so every measurement on it would be wrong."""
    try:
        config = json.loads((folder / "config.json").read_bytes())
        kind = str(config.get("model_type"))
    except (ValueError, AttributeError):
        raise UserError(f"{folder / 'config.json'} is not a model's configuration") from None
    is_metric = {
        "depth_anything": config.get("depth_estimation_type") == "metric",
        "depth_pro": config.get("use_fov_model"),  # Its scale comes from the focal length that it estimates.
        "dpt": False,
        "glpn": True,
        "zoedepth": True,
    }
    if is_metric.get(kind):
        return
    if kind in is_metric:
        raise UserError(
            f"{name} predicts relative depth, not metres; choose a metric model, such as "
            "depth-anything/Depth-Anything-V2-Metric-Indoor-Small-hf"
        )
    raise UserError(
        f"{name} has no generation head, and is not a metric depth model (Depth Anything, Depth Pro, "
        "ZoeDepth or GLPN); name one of those as the depth, or `stored`"
    )


def load_provider(name: str, own: Path | None = None) -> DepthProvider:
    """`own` (the model folder `own`), `stored`, a depth file, or a model's folder or hub id.

    No weights load until a map is missing from the cache.
    """
    if name == "stored":
        return StoredDepth()
    if (file := Path(name).expanduser()).suffix.lower() in DEPTH_SUFFIXES and not file.is_dir():
        if not file.is_file():
            raise UserError(f"the depth map {name} does not exist")
        return StoredDepth(file)
    if name == "own" and own is None:
        raise UserError("there is no model whose own depth could be used; name a depth model, or `stored`")
    model = str(own) if name == "own" else name
    if not location.has_head(folder := location.locate(model, weights=False)):
        _refuse_unless_metric(model, folder)
    return PredictedDepth(name, location.locate(model))

"""From pictures to files: depth maps, point clouds and new views."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import PIL.Image

from mvstride.errors import UserError
from mvstride.files import staged
from mvstride.geoug.measuring import back_project, fallback_intrinsics
from mvstride.geoug.pictures import depth_picture, encoded
from mvstride.geoug.providers import BATCH, first_image, load_provider, resized
from mvstride.models.location import has_head, locate
from mvstride.records.media.loading import load_image, probe
from mvstride.records.record import Image, Message, Record
from mvstride.scenes.camera import intrinsics

PICTURE_KINDS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP"}


def keep(files: dict[Path, bytes]) -> None:
    """Write these files, or none of them if one is already there with other contents."""
    for path, content in files.items():
        if path.exists() and (not path.is_file() or path.read_bytes() != content):
            raise UserError(f"{path} already exists, with other contents; delete it, or choose another --out")
    for path, content in files.items():
        with staged(path) as partial:
            partial.write_bytes(content)


def picture_kind(out: Path) -> str:
    if out.suffix.lower() not in PICTURE_KINDS:
        raise UserError(f"--out must end in one of {', '.join(PICTURE_KINDS)}, unlike {out}")
    return PICTURE_KINDS[out.suffix.lower()]


def _record(image: Path, instruction: str = "") -> Record:
    return probe(Record("0", (Message("user", (Image(str(image.absolute())), instruction)),)))


def _names(images: Sequence[Path]) -> list[str]:
    """Each file's stem, after as many of its folders as tell all of them apart."""
    for ending in (False, True):
        paths = [(*path.parts[1:-1], path.stem, *[path.suffix[1:]] * ending) for path in images]
        for length in range(1, max(map(len, paths)) + 1):
            names = ["-".join(parts[-length:]) for parts in paths]
            if len(set(map(str.casefold, names))) == len(names):
                return names
    raise UserError("these images' names cannot be told apart; give them in separate runs")


def write_depths(model: str, images: Sequence[Path], out: Path) -> Iterator[Path]:
    """NAME.npy in metres at the image's size, and NAME-colour.png, for each image. Yields the former."""
    images = list({path.resolve(): path.absolute() for path in images}.values())
    records, names, provider = list(map(_record, images)), _names(images), load_provider(model)
    for start in range(0, len(records), BATCH):
        batch = records[start : start + BATCH]
        for name, record, depth in zip(names[start:], batch, provider.depths(batch), strict=False):
            np.save(array := io.BytesIO(), resized(depth, record.media[0].size))
            picture = encoded(depth_picture(depth))
            keep({out / f"{name}.npy": array.getvalue(), out / f"{name}-colour.png": picture})
            yield out / f"{name}.npy"


def write_cloud(model: str, image: Path, out: Path, field_of_view: float | None = None) -> int:
    """A coloured point for each pixel of the depth map, in the camera's axes. Returns their number."""
    import trimesh

    if out.suffix.lower() != ".ply":
        raise UserError(f"--out must end in .ply, unlike {out}")
    record = _record(image)
    (depth,) = load_provider(model).depths([record])
    height, width = depth.shape
    K = intrinsics(width, height, field_of_view) if field_of_view else fallback_intrinsics(width, height)
    rows, columns = np.nonzero(depth > 0)
    if not len(rows):
        raise UserError(f"{model} gave no depth for {image}")
    source = first_image(record)
    assert source
    colours = np.asarray(load_image(source).resize((width, height)))[rows, columns]
    points = np.stack(back_project(columns, rows, depth[rows, columns], K), axis=-1)
    keep({out: trimesh.PointCloud(points, colours).export(file_type="ply")})
    return len(points)


def write_view(model: str, image: Path, instruction: str, out: Path, seed: int = 0) -> None:
    kind = picture_kind(out)
    if not instruction.strip():
        raise UserError("the instruction is empty")
    record = _record(image, instruction)
    if not has_head(locate(model, weights=False)):
        raise UserError(
            f"{model} has no generation head, so it cannot draw; co-train one with recipes/geoug/"
        )

    from mvstride.geoug.head.image_generator import ImageGenerator

    (pixels,) = ImageGenerator(model, seed=seed).generate([record], "image")
    keep({out: encoded(PIL.Image.fromarray(pixels), kind)})

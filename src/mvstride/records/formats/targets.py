"""Generation records: images and an instruction in, a picture or a depth map out."""

from mvstride.errors import UserError
from mvstride.records.formats.files import Row
from mvstride.records.formats.references import MediaResolver
from mvstride.records.record import Image, Record, Target

SHAPE_TOLERANCE = 0.03  # ScanNet's colour and depth cameras differ by 0.4%


def take_target(row: Row, resolver: MediaResolver) -> Target | None:
    """Remove the target's columns from `row`. An empty cell counts as absent."""
    image, depth = (row.pop(name, "") for name in ("target_image", "target_depth"))
    if image and depth:
        raise UserError("has both 'target_image' and 'target_depth'; give each a record of its own")
    if not depth:
        return Target(resolver.image(image).source, "image") if image else None
    scale = row.pop("depth_scale", None)
    if scale is not None and (type(scale) not in (int, float) or not 1e-6 < scale < 1e9):
        raise UserError(f"depth_scale must be the stored units per metre, such as 1000, not {scale!r:.40}")
    return Target(resolver.image(depth).source, "depth", scale and float(scale))


def refuse_unfit_target(record: Record, target: Target) -> None:
    """For a probed record."""
    if not record.media or not isinstance(source := record.media[0], Image):
        raise UserError(f"has a target_{target.kind}, so it must show an image first")
    stretch = source.size[0] * target.size[1] / (source.size[1] * target.size[0])
    if target.kind == "depth" and abs(stretch - 1) > SHAPE_TOLERANCE:
        shapes = ("x".join(map(str, item.size)) for item in (target, source))
        raise UserError("its {} depth map does not cover its {} image".format(*shapes))

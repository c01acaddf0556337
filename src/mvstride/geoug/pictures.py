"""Depth maps and generated views as pictures for people."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
import PIL.Image
from PIL import ImageDraw, ImageFont

from mvstride.geoug.measuring import Reading

Span = tuple[float, float]

SMALLEST_WIDTH = 480
TILE = 192


def encoded(picture: PIL.Image.Image, kind: str = "PNG") -> bytes:
    picture.save(file := io.BytesIO(), kind, quality=95, compress_level=3)
    return file.getvalue()


def span_of(depth: np.ndarray) -> Span:
    """The metres at the two ends of the colour scale, which a few stray pixels do not stretch."""
    known = depth[depth > 0]
    near, far = np.percentile(known[:: 1 + known.size // 65536], [0.5, 99.5]) if known.size else (1, 10)
    return float(near), float(max(far, 1.1 * near))


def coloured(depth: np.ndarray, span: Span) -> PIL.Image.Image:
    """Near is red and far is blue, on a logarithmic scale. Holes are black."""
    from matplotlib import colormaps

    place = np.log(np.clip(depth, *span) / span[0]) / np.log(span[1] / span[0])
    picture = PIL.Image.fromarray(np.where(depth > 0, 1 + np.rint(254 * place), 0).astype(np.uint8))
    picture.putpalette(
        bytes(3) + colormaps["turbo"](np.linspace(0.95, 0.05, 255), bytes=True)[:, :3].tobytes()
    )
    return picture.convert("RGB")


def depth_picture(depth: np.ndarray, readings: Mapping[str, Reading] | None = None) -> PIL.Image.Image:
    """The map above its scale, with each measured window and its depth. A small map is enlarged."""
    span, zoom = span_of(depth), -(-SMALLEST_WIDTH // depth.shape[1])
    width, height = depth.shape[1] * zoom, depth.shape[0] * zoom
    letter = width // 36
    picture = PIL.Image.new("RGB", (width, height + 3 * letter), "white")
    picture.paste(coloured(depth, span).resize((width, height), PIL.Image.Resampling.NEAREST))
    bar = coloured(np.geomspace(*span, width)[None], span).resize((width, letter))
    picture.paste(bar, (0, height + letter // 3))
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(letter)
    for x, metres, anchor in zip(np.linspace(0, width - 1, 5), np.geomspace(*span, 5), "lmmmr", strict=True):
        pen.line((x, height + letter, x, height + 1.6 * letter), "black")
        pen.text((x, height + 1.6 * letter), f"{metres:.2f} m", "black", font, anchor=f"{anchor}a")
    for name, reading in (readings or {}).items():
        x, y = ((place + 0.5) * zoom for place in reading.pixel)
        radius, label = (reading.radius + 0.5) * zoom, f"{name} {reading.median:.2f} m"
        pen.circle((x, y), radius + 3, outline="black", width=4)
        pen.circle((x, y), radius + 2, outline="white", width=2)
        half = pen.textlength(label, font) / 2 + 2
        top = y + radius + 4 if y + radius + 1.5 * letter < height else y - radius - 1.5 * letter
        place = (min(max(x, half), width - half), top)
        pen.text(place, label, "white", font, anchor="ma", stroke_width=2, stroke_fill="black")
    return picture


def contact_sheet(
    titles: Sequence[str], rows: Sequence[tuple[str, Sequence[PIL.Image.Image]]]
) -> PIL.Image.Image:
    """A row of pictures for each caption, in two columns of rows."""
    line, gap, font = 18, 4, ImageFont.load_default(12)
    tall = min(TILE, max(round(TILE * tile.height / tile.width) for _, tiles in rows for tile in tiles))
    across, down = len(titles) * (TILE + gap) + 3 * gap, tall + line + gap
    sheet = PIL.Image.new("RGB", (across * min(2, len(rows)), line + down * -(-len(rows) // 2)), "white")
    pen = ImageDraw.Draw(sheet)
    for number, (caption, tiles) in enumerate(rows):
        left, top = gap + across * (number % 2), line + down * (number // 2)
        for column, (title, tile) in enumerate(zip(titles, tiles, strict=True)):
            scale, x = min(TILE / tile.width, tall / tile.height), left + column * (TILE + gap)
            size = max(1, round(tile.width * scale)), max(1, round(tile.height * scale))
            sheet.paste(tile.resize(size, PIL.Image.Resampling.NEAREST if scale > 1 else None), (x, top))
            if number < 2:
                pen.text((x, 2), title, "black", font)
        pen.text((left, top + tall + 2), " ".join(caption.split())[: across // 6], "black", font)
    return sheet

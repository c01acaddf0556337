"""Textures, and those that are drawn here: floors, walls, rugs, pictures and the view from a window.

Most are grey, and take their colour from the material. All repeat without a seam.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Self

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

GAMMA = 2.2
VARIANTS = 4


@dataclass(frozen=True, eq=False)
class Texture:
    """A square image whose side is a power of two, in display colours."""

    image: Image.Image

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        """From grey or RGB values between 0 and 1."""
        return cls(Image.fromarray((values.clip(0, 1) * 255).astype(np.uint8)).convert("RGB"))

    @cached_property
    def mipmaps(self) -> np.ndarray:
        """The texels at every size down to 1x1, one size after another, with four bytes to a texel."""
        levels = [self.image.convert("RGBX")]
        while levels[-1].width > 1:
            levels.append(levels[-1].reduce(2))
        return np.frombuffer(b"".join(level.tobytes() for level in levels), dtype=np.uint32)

    @cached_property
    def mean(self) -> np.ndarray:
        """In linear light."""
        return (self.mipmaps[-1:].view(np.uint8)[:3] / 255) ** GAMMA


def _noise(rng: np.random.Generator, side: int, across: float, down: float | None = None) -> np.ndarray:
    """Noise of unit spread, with detail of all sizes up to `across` by `down` texels."""
    x, y = np.fft.rfftfreq(side) * across, np.fft.fftfreq(side)[:, None] * (down or across)
    spectrum = np.fft.rfft2(rng.standard_normal((side, side), dtype=np.float32))
    values = np.fft.irfft2(spectrum * ((1 + x * x + y * y) ** -0.8).astype(np.float32))
    return (values - values.mean()) / values.std()


@cache
def grain() -> Texture:
    """The slight unevenness of any real surface."""
    return Texture.of(0.98 + 0.006 * _noise(np.random.default_rng(0), 128, 24))


@cache
def fabric() -> Texture:
    rng = np.random.default_rng(1)
    return Texture.of(0.9 + 0.025 * _noise(rng, 256, 3) + 0.015 * _noise(rng, 256, 60))


@cache
def veneer() -> Texture:
    shade = 0.9 + 0.035 * _noise(np.random.default_rng(7), 256, 4, 120)
    return Texture.of(shade[..., None] ** np.array([0.85, 1, 1.2]))


def _courses(rng: np.random.Generator, side: int, rows: int, columns: int, shift: np.ndarray) -> np.ndarray:
    """Rows of blocks, each row moved along by its `shift`: a random value for each block, and the joints."""
    y, x = np.indices((side, side))
    row = y * rows // side
    x = (x + (shift * side).astype(int)[row]) % side
    joint = (y * rows % side < rows) | (x * columns % side < columns)
    return np.stack([rng.standard_normal((rows, columns))[row, x * columns // side], joint])


@cache
def planks(variant: int) -> Texture:
    rng, rows = np.random.default_rng([2, variant]), (12, 16, 20, 28)[variant]
    block, joint = _courses(rng, 1024, rows, 2 + variant // 2, rng.random(rows))
    y, x = np.indices(block.shape)
    fibres = _noise(rng, 1024, 260, 7)[y, (x + (block * 900).astype(int)) % 1024]
    shade = 0.84 + 0.04 * block + 0.04 * fibres - 0.25 * joint
    return Texture.of(shade.clip(0.1)[..., None] ** np.array([0.85, 1, 1.2]))


@cache
def tiles(variant: int) -> Texture:
    """Square tiles, small ones, or oblong ones in a running bond."""
    rng, (rows, columns) = np.random.default_rng([3, variant]), ((4, 4), (4, 4), (8, 8), (8, 4))[variant]
    block, joint = _courses(rng, 512, rows, columns, np.arange(rows) % 2 / 8 * (rows != columns))
    joint = np.maximum.reduce([joint, np.roll(joint, 1, 0), np.roll(joint, 1, 1)])
    stone = 0.93 + 0.012 * block + (0.006, 0.025)[variant % 2] * _noise(rng, 512, 90)
    return Texture.of(np.where(joint, 0.68, stone))


@cache
def bricks() -> Texture:
    rng = np.random.default_rng(4)
    block, joint = _courses(rng, 256, 16, 5, np.arange(16) % 2 / 10)
    joint = np.maximum.reduce([joint, np.roll(joint, 1, 0), np.roll(joint, 1, 1)])[..., None]
    clay = (0.8 + 0.07 * block + 0.05 * _noise(rng, 256, 8))[..., None] * np.array([0.8, 0.5, 0.4])
    return Texture.of(np.where(joint, 0.72, clay))


@cache
def wallpaper(variant: int) -> Texture:
    """Stripes or a lattice."""
    y, x = np.indices((256, 256)) * (np.pi / 32)
    pattern = (np.sin(x), np.sin(2 * x) - 0.6, np.cos(x) + np.cos(y), abs(np.cos(x) + np.cos(y)) - 0.3)[
        variant
    ]
    return Texture.of(0.93 + 0.035 * np.tanh(8 * pattern) + 0.008 * _noise(np.random.default_rng(5), 256, 8))


def _colours(rng: np.random.Generator, count: int) -> np.ndarray:
    """Muted colours that go together."""
    return (
        rng.uniform(0.2, 0.85, (count, 1)) + rng.normal(0, 0.07, 3) + rng.normal(0, 0.07, (count, 3))
    ).clip(0, 1)


def rug(rng: np.random.Generator) -> Texture:
    """A pattern inside a border."""
    y, x = np.abs(np.indices((256, 256)) - 127.5) / 128
    waves = np.pi * rng.integers(3, 9)
    field = (np.cos(waves * x) + np.cos(waves * y), np.sin(2 * waves * y), np.sin(2 * waves * (x + y)), 0 * x)
    index = np.digitize(field[rng.integers(len(field))], (-0.5, 0.5))
    index[np.maximum(x, y) > 0.84] = 3
    index[np.maximum(x, y) > 0.93] = 0
    colours = _colours(rng, 4)
    return Texture.of(
        (0.6 * colours + 0.4 * colours.mean(axis=0))[index] * (1 + 0.06 * _noise(rng, 256, 4))[..., None]
    )


def _landscape(rng: np.random.Generator, sky: np.ndarray, land: np.ndarray) -> np.ndarray:
    """Ridges that fade into the sky."""
    y = np.linspace(0, 1, 128)[:, None]
    rough = _noise(rng, 128, 30)
    picture = sky + (0.95 - sky) * (1.4 * y + 0.2 * _noise(rng, 128, 90, 30)).clip(0, 1)[..., None]
    for ridge, haze in enumerate((0.55, 0.3, 0.05)):
        below = y > 0.45 + 0.16 * ridge + 0.05 * rough[40 * ridge] + 0.015 * rough
        picture[below] = (haze * 0.9 + (1 - haze) * land * (1 + 0.2 * rough[..., None]))[below]
    return picture


def _blobs(rng: np.random.Generator) -> np.ndarray:
    coarse = rng.standard_normal(rng.integers(2, 7, 2), dtype=np.float32)
    return np.asarray(Image.fromarray(coarse).resize((128, 128), Image.Resampling.BICUBIC)) + 0.08 * _noise(
        rng, 128, 20
    )


def picture(rng: np.random.Generator) -> Texture:
    """A landscape or an abstract, and never an object that a question could be about."""
    if rng.random() < 0.5:
        return Texture.of(
            _landscape(rng, rng.uniform((0.3, 0.4, 0.4), (0.9, 0.7, 0.9)), rng.uniform(0.1, 0.5, 3))
        )
    colours = (_colours(rng, 6) + rng.normal(0, 0.13, (6, 3))).clip(0, 1)
    index = np.digitize(_blobs(rng), (-1.2, -0.6, 0, 0.6, 1.2))
    return Texture.of(colours[index] * (1 + 0.05 * _noise(rng, 128, 12, 3))[..., None])


@cache
def outdoors(variant: int) -> Texture:
    """Out of focus and overexposed, as a camera indoors sees it."""
    view = _landscape(
        np.random.default_rng([6, variant]), np.array([0.7, 0.83, 1]), np.array([0.5, 0.62, 0.4])
    )
    return Texture(Texture.of(view).image.filter(ImageFilter.GaussianBlur(1)))


def dial(rng: np.random.Generator) -> Texture:
    """A clock's face."""
    image = Image.new("RGB", (256, 256), (240, 238, 230))
    draw = ImageDraw.Draw(image)

    def at(turns: float, radius: float) -> tuple[float, float]:
        return 128 + radius * np.sin(turns * 2 * np.pi), 128 - radius * np.cos(turns * 2 * np.pi)

    for minute in range(60):
        draw.line([at(minute / 60, 116), at(minute / 60, 124)], "black", 1 if minute % 5 else 4)
    for hour in range(1, 13):
        draw.text(at(hour / 12, 96), str(hour), "black", anchor="mm", font_size=32, stroke_width=0.5)
    time = rng.random()
    draw.line([at(time, -12), at(time, 60)], "black", 9)
    draw.line([at(time * 12, -16), at(time * 12, 92)], "black", 6)
    return Texture(image)

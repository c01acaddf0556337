"""GeoUG: training with geometric generation, and reasoning that measures depth when it pays."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mvstride.geoug.codec import decode_depth, encode_depth

__all__ = ["decode_depth", "encode_depth"]


def __getattr__(name: str) -> Any:
    """The codec is imported on first use, so that writing data does not wait for torch."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.codec"), name)

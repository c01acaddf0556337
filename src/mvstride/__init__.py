"""Teach a vision-language model multi-view spatial reasoning. docs/api.md describes these functions."""

from pkgutil import resolve_name
from typing import Any

from mvstride.machine import use_expandable_segments

# Each is imported on first use, so that `import mvstride` loads no library. __init__.pyi gives their types.
_MODULES = {
    "load_recipe": "mvstride.training.recipe",
    "train": "mvstride.training.trainer",
    "export": "mvstride.training.run.checkpoint_models",
    "generate": "mvstride.questions.api",
    "evaluate": "mvstride.evaluation.api",
    "ask": "mvstride.evaluation.api",
    "UserError": "mvstride.errors",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    use_expandable_segments()  # as the commands do; torch reads it as it loads
    return resolve_name(f"{_MODULES[name]}:{name}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES})

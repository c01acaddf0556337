"""Reads what was stored before results carried a `Provenance`: format 1.

It held less, so each thing that it does hold is checked in its own terms, the rest is taken to be as it is
now, and the engine counts as unknown. The user is therefore asked, once, whether to keep the result.
"""

import hashlib
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from mvstride.provenance.digests import FolderDigests

_RENAMED = {"model (weights)": "model", "data (content)": "data"}
_CONTENT = {"model", "data", "questions", "prompts", "gated", "geometry", "depth", "records"}
_SAMPLED = [("*.safetensors",), ("*.safetensors", "*config.json", "head.yaml", "mvstride.yaml")]
"""The files that stood for a model, and for a depth model."""
_SAMPLES, _SAMPLE_BYTES = 4096, 4096
_LATER_ROOM_SETTINGS = {"figure": False, "small_moves": 0, "headlamp": False}


def _sampled(folder: Path, patterns: tuple[str, ...]) -> str:
    digest = hashlib.sha256()
    for path in sorted(path for pattern in patterns for path in folder.rglob(pattern)):
        size = path.stat().st_size
        digest.update(f"{path.relative_to(folder)} {size}".encode())
        with path.open("rb") as file:
            for offset in range(0, size, max(_SAMPLE_BYTES, size // _SAMPLES)):
                file.seek(offset)
                digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:16]


def _content(then: Any, now: Any) -> Any:
    """A model was known by samples of its weights. Without its folder, these cannot be checked."""
    if isinstance(now, FolderDigests):
        return now if any(_sampled(now.folder, patterns) == then for patterns in _SAMPLED) else then
    return now if isinstance(now, dict) else then


def _key(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def from_format_1(values: dict[str, Any], now: Any) -> Any:
    """A stage's run.json, or the settings.json or model.json beside replies, as a `Provenance` like `now`."""
    stored = {_RENAMED.get(name, name): value for name, value in values.get("identity", values).items()}
    stored.pop("format", None)
    notes = {"name": stored.pop("name")} if "name" in stored else {"parts": _key(stored)[:8]}
    code, rewards = dict(now.code), stored.pop("rewards (code)", None)
    if rewards is not None:
        names, notes = now.settings.get("rewards", rewards), {}
        stored["rewards"] = names if len(names) == len(rewards) else rewards
        known = dict(zip(names, rewards, strict=False))
        code = {path: known.get(Path(path).name, digest) for path, digest in code.items()}
    is_content = now.content.keys() | (_CONTENT - now.settings.keys())
    content = {name: _content(stored.pop(name), now.content.get(name)) for name in is_content & stored.keys()}
    return replace(now, settings=stored, content=now.content | content, code=code, engine=None, notes=notes)


def scene_origin(origin: dict[str, Any]) -> dict[str, Any]:
    """A room's origin left out these settings where they had their defaults."""
    return _LATER_ROOM_SETTINGS | origin if "builder" in origin else origin


def input_key(settings: Any) -> str:
    """The key that, in format 1, named the folder of a pipeline's input and stood in its marker file."""
    return _key(settings)[:12]

"""A trained model gets its base's own configuration, tokenizer and processor files.

Saving them anew would write them as this version of transformers does, which earlier ones cannot read.
"""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

TOKENIZER = ("tokenizer*", "*.model", "vocab.*", "merges.txt", "added_tokens.json", "special_tokens_map.json")
TEMPLATE = ("chat_template.*",)
PROCESSOR = ("*processor_config.json",)
SETTINGS = ("config.json", "generation_config.json", "LICENSE*", *TOKENIZER, *TEMPLATE, *PROCESSOR)
# A processor's parts, and the file of each. In processor_config.json, a part may also stand under its name.
_PARTS = {"image_processor": "preprocessor_config.json", "video_processor": "video_preprocessor_config.json"}
_OLD_BOUNDS = {"min_pixels": "shortest_edge", "max_pixels": "longest_edge"}
_OLD_CLASSES = {"Qwen2_5_VLImageProcessor": "Qwen2VLImageProcessor"}  # every version has the second


def matching(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    return sorted({path for pattern in patterns for path in folder.glob(pattern) if path.is_file()})


def _edit(path: Path, change: Callable[[dict[str, Any]], object]) -> None:
    """A file that needs no change keeps its bytes."""
    if path.exists():
        change(values := json.loads(path.read_bytes()))
        if values != json.loads(path.read_bytes()):
            path.write_text(json.dumps(values, indent=2) + "\n")


def _modernize(images: dict[str, Any]) -> None:
    """Replace the names in an image processor's settings that transformers has since dropped."""
    if name := _OLD_CLASSES.get(str(images.get("image_processor_type")).removesuffix("Fast")):
        images["image_processor_type"] = name
    if isinstance(size := images.get("size"), dict) and size.keys() == _OLD_BOUNDS.keys():
        images["size"] = {_OLD_BOUNDS[key]: value for key, value in size.items()}


def load_processor(folder: Path) -> Any:
    """One that an older transformers saved is read from a mended copy, since `folder` is not ours."""
    from transformers import AutoProcessor

    path = folder / _PARTS["image_processor"]
    stored = json.loads(path.read_bytes()) if path.exists() else {}
    _modernize(mended := dict(stored))
    if mended == stored:
        return AutoProcessor.from_pretrained(folder, trust_remote_code=False)
    with TemporaryDirectory() as copy:
        copy_settings(folder, Path(copy), {})
        return AutoProcessor.from_pretrained(copy, trust_remote_code=False)


def processor_changes(processor: Any, stored: Any) -> dict[str, Any]:
    """How `processor` differs from the `stored` one, as JSON: by its image budget, or by a script's edits."""
    changes: dict[str, Any] = {}
    for part in (part for part in _PARTS if getattr(stored, part, None)):
        now, then = (json.loads(getattr(each, part).to_json_string()) for each in (processor, stored))
        changes[part] = {key: value for key, value in now.items() if value != then.get(key)}
    if processor.chat_template != stored.chat_template:
        changes["chat_template"] = processor.chat_template
    if added := sorted(processor.tokenizer.added_tokens_decoder.keys() - range(len(stored.tokenizer))):
        tokens = map(processor.tokenizer.added_tokens_decoder.get, added)
        changes["added_tokens"] = [[token.content, token.special] for token in tokens]
    return changes


def _update(settings: dict[str, Any], changes: dict[str, Any]) -> None:
    settings.update(changes)
    for old, new in _OLD_BOUNDS.items():  # these would override `size`
        if settings.get(old) is not None and new in changes.get("size", {}):
            settings[old] = changes["size"][new]


def _change_part(folder: Path, part: str, changes: dict[str, Any]) -> None:
    _edit(folder / _PARTS[part], lambda values: _update(values, changes))
    _edit(folder / "processor_config.json", lambda values: _update(values.get(part, {}), changes))


def copy_settings(base: Path, folder: Path, changes: dict[str, Any]) -> None:
    """Copy the files, and make the `processor_changes` in them."""
    for path in matching(base, SETTINGS):
        shutil.copyfile(path, folder / path.name)
    images, videos = (folder / name for name in _PARTS.values())
    _edit(images, _modernize)
    if "video_processor" in changes and images.exists() and not videos.exists():
        shutil.copyfile(images, videos)  # one file served both, and videos must not get the images' budget
    for part in _PARTS.keys() & changes.keys():
        _change_part(folder, part, changes[part])
    if "added_tokens" in changes:
        from transformers import AutoTokenizer

        tokenizer = AutoTokenizer.from_pretrained(base, trust_remote_code=False)
        for content, special in changes["added_tokens"]:
            tokenizer.add_tokens([content], special_tokens=special)
        tokenizer.chat_template = None  # or it would replace the processor's
        tokenizer.save_pretrained(folder)
    if "chat_template" in changes:
        (folder / "chat_template.json").unlink(missing_ok=True)
        (folder / "chat_template.jinja").write_text(changes["chat_template"], encoding="utf-8")


def describe_weights(folder: Path, dtype: str, *, own_head: bool, new_head: bool) -> None:
    """Make config.json true of the weights. A loader would otherwise round them to the base's dtype.

    `own_head` says that the output head is not tied to the embeddings, and `new_head` that the base had none.
    """

    def change(section: dict[str, Any]) -> None:
        section.update({key: dtype for key in ("dtype", "torch_dtype") if section.get(key)})
        for name, inner in section.items():
            if name.endswith("_config") and isinstance(inner, dict):
                change(inner)

    def untie(config: dict[str, Any]) -> None:
        for section in (config, config.get("text_config") or {}):
            if new_head or (own_head and section.get("tie_word_embeddings")):
                section["tie_word_embeddings"] = False

    _edit(folder / "config.json", change)
    _edit(folder / "config.json", untie)

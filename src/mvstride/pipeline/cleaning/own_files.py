"""Tells the files that mvstride writes into a result from those that a person has added."""

import os
import re
from fnmatch import fnmatch
from pathlib import Path

from mvstride.models.storage.adapter import CARD_START
from mvstride.models.storage.settings_files import SETTINGS

_CHECKPOINT = r"(checkpoint|origin)\.json|state\.pt|recent_replies_\d+\.pt|zero/\w+_states\.pt"
_MODEL = (
    r"model((\.safetensors)?-\d+-of-\d+)?\.safetensors|model\.safetensors\.index\.json|mvstride\.yaml"
    r"|adapter/(adapter_config\.json|adapter_model\.safetensors|README\.md|base\.json|base)"
    r"|generation/(head\.(yaml|safetensors)|vae/(config\.json|diffusion_pytorch_model\.safetensors))"
)
_OWN = re.compile(
    "|".join(
        [
            r"(.*/)?\.[^/]*(\.partial(/.*)?|lock)",
            # a stage, a checkpoint by itself, and a model
            r"recipe\.yaml|\.?run\.json|(metrics|completions)\.jsonl|STOP|best-checkpoint",
            r"wandb-id|wandb/.*|tensorboard/events\.out\.[^/]*",
            rf"((damaged-)?checkpoint-\d+/)?({_CHECKPOINT})",
            rf"(final/(adapter/base/)?)?({_MODEL})",
            # replies, and the records that are made of them
            r"model\.json|\w+-[0-9a-f]{12}\.jsonl",
            r"[^/]+/((settings|samples|score|score\.provenance)\.json|unfinished/[^/]+\.jsonl)",
            r"[^/]+/(predictions|outcomes|errors|decisions)\.jsonl",
            # inputs
            r"\.mvstride-made|provenance\.json|settings\.yaml|(stage[123]|test)\.jsonl",
            r"[^/]+/(scene\.json|(view|depth|mask|retake)-\d+\.(png|jpg))",
        ]
    )
)


def _is_own(path: Path, name: str) -> bool:
    if name == "final/README.md":
        return path.read_bytes().startswith(CARD_START.encode())
    in_model = name.removeprefix("final/").removeprefix("adapter/base/")
    is_setting = "/" not in in_model and any(fnmatch(in_model, pattern) for pattern in SETTINGS)
    return is_setting or bool(_OWN.fullmatch(name))


def files_in(folder: Path) -> list[Path]:
    """Its files and links. No link is followed."""
    return [
        Path(top, name)
        for top, folders, files in os.walk(folder)
        for name in (*files, *(name for name in folders if Path(top, name).is_symlink()))
    ]


def added_file(folder: Path) -> Path | None:
    """A file in a result, or in a checkpoint, that mvstride is not known to have written."""
    added = (path for path in files_in(folder) if not _is_own(path, path.relative_to(folder).as_posix()))
    return min(added, default=None)

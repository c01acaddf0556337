"""The experiment folders that a researcher edits, and writing them out."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path

from mvstride.errors import UserError
from mvstride.files import staged

# The wheel's `include` in pyproject.toml lists the same. data/ also holds datasets, which are never shipped.
PATTERNS = (
    *("train/*.py", "rewards/*.py", "recipes/**/*.yaml", "recipes/**/*.json", "recipes/**/*.py"),
    *("data/*.yaml", "data/ablations/*.yaml", "scripts/**/*.sh", "scripts/**/*.sbatch", "scripts/**/*.py"),
)
WRITTEN = ".mvstride-init.json"
"""What each file held when it was written, which tells a user's edit from an older release's file."""


def file_key(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def shipped_root() -> Path:
    """Inside the package when it comes from a wheel; else the checkout."""
    package = Path(__file__).resolve().parents[1]
    for root in (package / "experiment", package.parents[1]):
        if (root / "recipes" / "pipeline.yaml").is_file():
            return root
    raise UserError("this installation of mvstride lacks its recipes; install it again")


def shipped_files() -> list[Path]:
    root = shipped_root()
    return sorted(path.relative_to(root) for pattern in PATTERNS for path in root.glob(pattern))


def own_or_shipped(name: Path) -> Path:
    """The working directory's copy of an experiment file, if it has one."""
    return name if name.exists() or name not in shipped_files() else shipped_root() / name


def stage_script(stage: str) -> Path:
    return own_or_shipped(Path(f"train/{stage}.py"))


def is_edited(stage: str) -> bool:
    return stage_script(stage).read_bytes() != (shipped_root() / f"train/{stage}.py").read_bytes()


@dataclass
class InitResult:
    written: list[Path] = field(default_factory=list)
    edited: list[Path] = field(default_factory=list)
    """Files that differ from the shipped ones through the user's doing, and were left alone."""


def write_experiment(folder: Path) -> InitResult:
    """Write the experiment folders under `folder`, and bring unedited files up to date."""
    root, result, record = shipped_root(), InitResult(), folder / WRITTEN
    try:
        known = dict(json.loads(record.read_bytes())["files"]) if record.exists() else {}
    except (ValueError, LookupError, TypeError):
        raise UserError(f"{record} is damaged; delete it") from None
    for name in shipped_files():
        source, target = root / name, folder / name
        held, shipped = file_key(target) if target.exists() else None, file_key(source)
        if held not in (None, shipped, known.get(name.as_posix())):
            result.edited.append(name)
            continue
        if held != shipped:
            with staged(target) as partial:
                partial.write_bytes(content := source.read_bytes())
                if content.startswith(b"#!"):
                    partial.chmod(partial.stat().st_mode | 0o100)
            result.written.append(name)
        known[name.as_posix()] = shipped
    if result.written:
        with staged(record) as partial:
            partial.write_text(json.dumps({"format": 1, "files": known}, indent=1))
    return result

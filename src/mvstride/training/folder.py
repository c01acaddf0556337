"""A run's folder: who may use it, and the checkpoints in it. Only rank 0 changes it."""

import json
import re
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from mvstride.errors import UserError
from mvstride.files import discard, locked, staged, staging_path
from mvstride.settings import write_yaml
from mvstride.training.recipe import Recipe

FORMAT = 1


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.final = self.path / "final"
        self._held = ExitStack()

    def checkpoint(self, step: int) -> Path:
        return self.path / f"checkpoint-{step}"

    def saved_steps(self) -> list[int]:
        """A checkpoint gets its name only when it is whole."""
        names = (re.fullmatch(r"checkpoint-(\d+)", path.name) for path in self.path.glob("checkpoint-*"))
        return sorted(int(name[1]) for name in names if name)

    def _has_progress(self) -> bool:
        return self.final.exists() or bool(self.saved_steps())

    def _run(self) -> dict[str, Any] | None:
        path = self.path / "run.json"
        return json.loads(path.read_bytes()) if path.exists() else None

    def continuing(self, recipe: Recipe) -> Recipe:
        """`group_size: auto` stays what it was when the run that is saved here began."""
        run = self._run() if recipe.group_size == "auto" and self._has_progress() else None
        if not run or run["format"] > FORMAT:
            return recipe
        return recipe.model_copy(update={"group_size": run["identity"]["group_size"]})

    def differences(self, identity: dict[str, Any]) -> list[str]:
        """How the run whose progress is saved here differs from `identity`."""
        if not self._has_progress():
            return []
        if not (run := self._run()):
            return ["it was not made by mvstride"]
        if run["format"] > FORMAT:
            return [f"it has format {run['format']}, from a later release of mvstride"]
        # A key that a later release adds is missing from older runs, which had its default.
        saved = {key: field.default for key, field in Recipe.model_fields.items()} | run["identity"]
        return [
            f"{key}: {saved[key]!r} then, {now!r} now"
            for key, now in identity.items()
            if saved.get(key, now) != now
        ]

    def refuse_another_run(self, identity: dict[str, Any]) -> None:
        if differences := self.differences(identity):
            listed = "".join(f"\n  {difference}" for difference in differences)
            raise UserError(f"{self.path} holds another run; choose a new output_dir, or undo this:{listed}")

    def claim(self, recipe: dict[str, Any], identity: dict[str, Any]) -> None:
        """Take the folder for this process, until it ends or calls `close`."""

        def refuse() -> None:
            raise UserError(f"another process is training in {self.path}")

        self._held.enter_context(locked(self.path / ".lock", refuse))
        self.refuse_another_run(identity)
        if self.final.exists():
            return
        for leftover in self.path.glob(".*.partial"):
            discard(leftover)
        with staged(self.path / "run.json", durable=True) as partial:
            partial.write_text(json.dumps({"format": FORMAT, "identity": identity}, indent=1))
        write_yaml(self.path / "recipe.yaml", recipe)

    def close(self) -> None:
        self._held.close()

    def prune(self, keep: int) -> None:
        for step in self.saved_steps()[:-keep]:
            # Renamed first, so that a half-deleted checkpoint is never taken for a whole one.
            discard(self.checkpoint(step).replace(staging_path(self.checkpoint(step))))

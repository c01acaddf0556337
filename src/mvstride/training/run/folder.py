"""A run's folder: who may use it, and the checkpoints in it. Only rank 0 changes it."""

import re
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from mvstride.errors import UserError
from mvstride.files import discard, locked, remove, staged
from mvstride.models.location import damaged_weights
from mvstride.provenance import EngineChoice, Provenance
from mvstride.provenance.record import DamagedRecordError, set_aside
from mvstride.provenance.user_code import loaded_files
from mvstride.settings import write_yaml
from mvstride.training.recipe import Recipe

FORMAT = 1
"""Of a checkpoint."""
RECORD, SPARE = "run.json", ".run.json"
"""The run's provenance, and a copy, since without it no checkpoint could be trusted."""
_LOGS = ("recipe.yaml", "metrics.jsonl", "completions.jsonl", "wandb-id", "tensorboard")
BEST = "best-checkpoint"
"""A link, in a run that keeps its best checkpoint."""


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.final = self.path / "final"
        self.record = self.path / RECORD
        self._held = ExitStack()

    def checkpoint(self, step: int) -> Path:
        return self.path / f"checkpoint-{step}"

    def saved_steps(self) -> list[int]:
        """A checkpoint gets its name only when it is whole."""
        names = (re.fullmatch(r"checkpoint-(\d+)", path.name) for path in self.path.glob("checkpoint-*"))
        return sorted(int(name[1]) for name in names if name)

    def results(self) -> list[Path]:
        return [*map(self.checkpoint, self.saved_steps()), *[self.final] * self.final.exists()]

    def is_finished(self) -> bool:
        return self.final.exists() and not self._damage()

    def _damage(self) -> str | None:
        return (
            damaged_weights(self.final)
            if any(self.final.glob("*.safetensors"))
            else f"{self.final} has no weights"
        )

    def provenance(self, now: Provenance | None = None) -> Provenance | None:
        """That of the work saved here, if there is any. A damaged record is restored from its copy."""
        if not self.results() or not self.record.exists():
            return None
        try:
            return Provenance.load(self.record, now)
        except DamagedRecordError as error:
            with suppress(UserError, OSError):
                spare = Provenance.load(self.path / SPARE, now)
                spare.save(self.record)
                print(f"{self.record} was damaged, and is restored from its copy", flush=True)
                return spare
            advice = f"Nothing else says which run {self.path} holds: restore it, or choose a new output_dir"
            raise UserError(f"{error}. {advice}") from None

    def continuing(self, recipe: Recipe) -> Recipe:
        """`group_size: auto` stays what it was when the run that is saved here began."""
        saved = self.provenance() if recipe.group_size == "auto" else None
        return recipe.model_copy(update={"group_size": saved.settings["group_size"]}) if saved else recipe

    def could_resume_with(self, now: Provenance) -> list[str]:
        """The user's files that have changed, if the run is unfinished and nothing else has."""
        saved = self.provenance(now)
        return (
            [] if not saved or self.final.exists() or now.changed_inputs(saved) else now.changed_code(saved)
        )

    def _save(self, record: Provenance) -> None:
        for name in (RECORD, SPARE):
            record.save(self.path / name)

    def accept(self, now: Provenance, choice: EngineChoice) -> Provenance:
        """Refuse the folder unless it is free, or holds the work that `now` describes."""

        def refusal(saved: Provenance | None) -> str:
            if not saved:
                return (
                    f"{self.path} holds another run, which was not made by mvstride; choose a new output_dir"
                )
            mended = "pass `--resume_with_new_code true` to go on from its checkpoint, "
            ways = mended * bool(self.could_resume_with(now)) + "choose a new output_dir, or undo this:"
            return f"{self.path} holds another run; {ways}"

        self.provenance(now)  # restores a damaged record
        if not self.results():
            discard(self.record)
        logs = [self.path / name for name in _LOGS]
        step = max(self.saved_steps(), default=0)
        record = now.claim(
            self.record, self.results(), refusal=refusal, choice=choice, companions=logs, step=step
        )
        if not (spare := self.path / SPARE).exists() or spare.read_bytes() != self.record.read_bytes():
            with staged(spare, durable=True) as partial:
                partial.write_bytes(self.record.read_bytes())
        return record

    def claim(self, recipe: dict[str, Any], now: Provenance) -> None:
        """Take the folder for this process, until it ends or calls `close`."""

        def refuse() -> None:
            raise UserError(f"another process is training in {self.path}")

        self._held.enter_context(locked(self.path / ".lock", refuse))
        if recipe["resume_with_new_code"] and (changed := self.could_resume_with(now)):
            saved, step = self.provenance(now), self.saved_steps()[-1]
            assert saved
            event = {"event": "new code", "changed": ", ".join(changed), "step": step, "before": saved.code}
            engine = saved.engine and (now.engine or {}) | saved.engine  # the new code may import more of it
            self._save(
                replace(saved, code=now.code, engine=engine, loaded={}, history=[*saved.history, event])
            )
            print(
                f"resuming after step {step} with new code in {event['changed']}; {RECORD} records it",
                flush=True,
            )
        self.accept(now, recipe["on_engine_change"])
        if self.final.exists() and (damage := self._damage()):
            again = "written again from the last checkpoint" if self.saved_steps() else "trained again"
            aside = set_aside([self.final])
            print(f"{damage.partition(';')[0]}, so {self.final} is moved to {aside} and {again}", flush=True)
        if self.final.exists():
            return
        for leftover in self.path.glob(".*.partial"):
            discard(leftover)
        write_yaml(self.path / "recipe.yaml", recipe)
        self._record_loaded_files()
        self._held.callback(self._record_loaded_files)

    def _record_loaded_files(self) -> None:
        """A script or a reward can load what its text does not show, and at any time."""
        record = Provenance.load(self.record)
        if (loaded := loaded_files(record.loaded, record.code)) != record.loaded:
            self._save(replace(record, loaded=loaded))

    def close(self) -> None:
        self._held.close()

    def prune(self, keep: int, best: int | None = None) -> None:
        """Leave the newest `keep` checkpoints, and that of step `best` or else an earlier launch's best."""
        link = self.path / BEST
        if best:
            with staged(link) as partial:
                partial.symlink_to(self.checkpoint(best).name)
        elif link.is_symlink() and not link.exists():
            link.unlink()
        for checkpoint in map(self.checkpoint, self.saved_steps()[:-keep]):
            if checkpoint.resolve() != link.resolve():
                remove(checkpoint)

"""Saving and resuming. The plan and the sampling follow from the step, so only the engine has state.

A rank writes its own files with no collective, and the last to finish gives the checkpoint its name. So a run
can save in the background, and also while some of its ranks are stuck, waiting for one that has failed.
"""

import json
import shutil
import threading
import time
import zipfile
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError

from mvstride import private_apis
from mvstride.errors import UserError
from mvstride.files import discard, publish, staging_path, sync
from mvstride.training.engines.base import Engine
from mvstride.training.engines.conversion import NO_ZERO, all_files, saved_weights, to_universal
from mvstride.training.run import origin
from mvstride.training.run.best import Best
from mvstride.training.run.folder import FORMAT, RunFolder

# torch and safetensors report a full disk in errors of their own.
WRITE_ERRORS = (OSError, RuntimeError, SafetensorError)
RESCUE_SECONDS = 900  # how long a failing rank waits for the others' files


def _layout(checkpoint: Path) -> str:
    return json.loads((checkpoint / "checkpoint.json").read_bytes())["layout"]


def _damage(checkpoint: Path, needed: Callable[[str], Iterable[Path]]) -> str | None:
    """What is wrong with the files that are `needed` of its layout. torch's archives hold checksums."""
    path = checkpoint / "checkpoint.json"
    try:
        for path in needed(_layout(checkpoint)):
            with zipfile.ZipFile(path) as archive:
                if archive.testzip():
                    return f"{path} is damaged"
    except FileNotFoundError:
        return f"{path} is missing"
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return f"{path} is cut short or damaged"
    return None


def read_weights(checkpoint: Path) -> dict[str, torch.Tensor]:
    """The trained weights, by their names in the model."""
    if damage := _damage(checkpoint, lambda layout: all_files(checkpoint, layout)):
        raise UserError(damage)
    return saved_weights(checkpoint, _layout(checkpoint))


class Checkpoints:
    """Keeps the newest `keep`, and the `best`. Each gets the text of `origin.FILE`.

    With `background`, files are written from a copy in host memory.
    """

    def __init__(
        self, folder: RunFolder, engine: Engine, keep: int, best: Best, origin_text: str, *, background: bool
    ) -> None:
        self.folder, self.engine, self.ranks = folder, engine, engine.ranks
        self.keep, self.best, self.origin_text, self.background = keep, best, origin_text, background
        self._shared = self.ranks.new_store()
        self._lock, self._writer = threading.RLock(), ThreadPoolExecutor(1)
        # Its priority keeps it apart from DeepSpeed's streams, which come from the same pool.
        self._stream = torch.cuda.Stream(self.ranks.device, -1) if self.ranks.device.type == "cuda" else None
        self._writing: Future[None] | None = None
        self._marked = (0, engine.updates)  # the last finished step, and the engine's updates after it
        self._replies = engine.recent_replies.state_dict()  # after that step
        self._taken = 0  # the last step that this rank has begun to write
        self.saved_at = time.monotonic()

    def resume(self) -> int:
        """Load the newest whole checkpoint, if there is one, and return its step."""
        damaged: dict[Path, str] = {}
        for step in reversed(self.ranks.on_main(self.folder.saved_steps)):
            checkpoint = self.folder.checkpoint(step)
            if damage := next(filter(None, self.ranks.gather(self._damage(checkpoint))), None):
                damaged[checkpoint] = damage
                continue
            self.ranks.on_main(lambda step=step: _set_aside(damaged, step))  # type: ignore[misc]
            if (layout := _layout(checkpoint)) == self.engine.layout:
                self.engine.load(checkpoint)
            else:
                self._load_converted(checkpoint, layout)
            for path in self._saved_replies(checkpoint):
                self.engine.recent_replies.load_state_dict(torch.load(path, weights_only=True))
            self.mark(step)
            self._taken = step
            self._shared.set("published", str(step))
            return step
        if damaged:
            listed = "".join(f"\n  {damage}" for damage in damaged.values())
            raise UserError(
                f"{self.folder.path} has no whole checkpoint. Restore one, or remove them to start anew; "
                f"every node must see the same output_dir.{listed}"
            )
        return 0

    def _replies_file(self, checkpoint: Path) -> Path:
        return checkpoint / f"recent_replies_{self.ranks.index}.pt"

    def _saved_replies(self, checkpoint: Path) -> list[Path]:
        """Only a rank that has sampled has the file. A run goes on without it, with other rounding."""
        return [path for path in [self._replies_file(checkpoint)] if path.exists()]

    def _damage(self, checkpoint: Path) -> str | None:
        """Of the files that this rank loads or, if the checkpoint must be converted, of its share of all."""

        def needed(layout: str) -> list[Path]:
            if layout == self.engine.layout:
                return [*self.engine.files(checkpoint), *self._saved_replies(checkpoint)]
            share = all_files(checkpoint, layout)[self.ranks.index :: self.ranks.count]
            return [*share, *self._saved_replies(checkpoint)]

        return _damage(checkpoint, needed)

    def _load_converted(self, checkpoint: Path, layout: str) -> None:
        """Through a temporary copy. The checkpoint stays as it is, so its own layout can still resume it."""
        scratch = staging_path(self.folder.path / "converted")

        def convert() -> None:
            print(f"converting {checkpoint} from {layout} to {self.engine.layout}", flush=True)
            size = sum(path.stat().st_size for path in all_files(checkpoint, layout))
            size *= 1 if layout == NO_ZERO else 2  # DeepSpeed first cuts it into pieces, and then joins them
            unharmed = f"The checkpoint is unchanged, and still resumes with {layout}"
            if size > (room := shutil.disk_usage(self.folder.path).free):
                raise UserError(
                    f"converting {checkpoint} needs {size / 1e9:.1f} GB for a while, and its disk has "
                    f"{room / 1e9:.1f} free. {unharmed}"
                )
            try:
                to_universal(checkpoint, layout, scratch / "universal", self.engine.groups)
            except (*WRITE_ERRORS, ValueError) as error:
                raise UserError(f"cannot convert {checkpoint}: {error}. {unharmed}") from None

        try:
            self.ranks.on_main(convert)
            self.engine.load_universal(scratch / "universal")
            self.ranks.barrier()
        finally:
            if self.ranks.is_main:
                discard(scratch)

    def prune(self) -> None:
        self.folder.prune(self.keep, self.best.among(self.folder.saved_steps()))

    def mark(self, step: int) -> None:
        """The weights are now those after `step`."""
        with self.engine.lock:
            self._marked, self._replies = (step, self.engine.updates), self.engine.recent_replies.state_dict()

    @property
    def step(self) -> int:
        return self._marked[0]

    def is_whole(self) -> bool:
        """False from the start of a step's first update until that step is marked."""
        return self._marked[1] == self.engine.updates

    def save(self) -> None:
        """Begin to write this rank's part of the marked step, unless it has, or the weights have moved on."""
        with self._lock:
            if not self.is_whole() or self.step <= self._taken:
                return
            self.wait()
            with self.engine.lock:
                step, updates = self._marked
                if updates != self.engine.updates:
                    return
                self._writing = self._writer.submit(self._write, step, self._state(step))
                self._taken, self.saved_at = step, time.monotonic()
                if not self.background:
                    self.wait()

    def _state(self, step: int) -> dict[Path, Any]:
        partial = staging_path(self.folder.checkpoint(step))
        partial.mkdir(exist_ok=True)
        files = self.engine.state(partial)
        if len(self._replies["tokens"]):
            files[self._replies_file(partial)] = self._replies
        if not self.background:
            return files
        with self._own_stream():
            return private_apis.map_tensors(lambda tensor: tensor.detach().to("cpu", copy=True), files)

    def _own_stream(self) -> Any:
        """The usual one may be waiting in a collective that will never end."""
        if self._stream is None:
            return nullcontext()
        torch.cuda.set_device(self._stream.device)  # a new thread would otherwise open a context on GPU 0
        return torch.cuda.stream(self._stream)

    def _write(self, step: int, files: dict[Path, Any]) -> None:
        """Older checkpoints go only once the new one is whole and on the disk."""
        target = self.folder.checkpoint(step)
        try:
            with self._own_stream():
                while files:
                    path, state = files.popitem()
                    torch.save(state, path)
                    sync(path)
            if self._shared.add(f"written {step}", 1) == self.ranks.count:
                description = json.dumps({"format": FORMAT, "layout": self.engine.layout})
                (staging_path(target) / "checkpoint.json").write_text(description)
                (staging_path(target) / origin.FILE).write_text(self.origin_text)
                publish(target, durable=True)
                self.prune()
                self._shared.set("published", str(step))
        except WRITE_ERRORS as error:
            self._shared.set("hopeless", "")
            with suppress(OSError):  # other ranks are removing it too
                discard(staging_path(target))
            raise UserError(
                f"cannot write {target}; is the disk full? Earlier checkpoints are kept. {error}"
            ) from None

    def wait(self, *, block: bool = True) -> None:
        """Until this rank's files are written. Raises the error that writing them met."""
        with self._lock:
            if self._writing and (block or self._writing.done()):
                writing, self._writing = self._writing, None
                writing.result()

    def _number(self, key: str) -> int:
        return int(self._shared.get(key)) if self._shared.check([key]) else 0

    def ask_all(self) -> None:
        """Ask every rank to save the marked step, or a later one."""
        self._shared.set("wanted", str(self.step))

    def answer(self) -> None:
        """Save, if a rank has asked for that."""
        if self._number("wanted") > self._number("published"):
            self.save()

    def rescue(self) -> str:
        """Save the marked step on all ranks, wherever the others are. Returns a sentence for the user."""
        if not self.is_whole():
            self._shared.set("hopeless", "")
        if not self._shared.check(["hopeless"]):
            self.ask_all()
            self.save()
        self.wait()
        deadline = time.monotonic() + RESCUE_SECONDS
        while (newest := max(self.folder.saved_steps(), default=0)) < self.step:
            if self._shared.check(["hopeless"]) or time.monotonic() > deadline:
                break
            time.sleep(0.1)
        if not newest:
            return ""
        return (
            f"{self.folder.checkpoint(newest)} is saved, and the same command resumes from it; "
            "if you mend a reward or a script first, set resume_with_new_code to true"
        )

    def close(self) -> None:
        self._writer.shutdown()


def _set_aside(damaged: dict[Path, str], step: int) -> None:
    for checkpoint, damage in damaged.items():
        aside = checkpoint.with_name(f"damaged-{checkpoint.name}")
        discard(aside)
        checkpoint.replace(aside)
        print(f"{damage}, so the run resumes after step {step}; that checkpoint is now {aside}", flush=True)
